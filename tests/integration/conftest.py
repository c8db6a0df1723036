"""One real stack for the whole folder. With MNEMOLOG_TEST_HOME, that home's is used and left running."""

import os
import shutil
import signal
import uuid

import pytest

from tests.integration import harness

# Settings of the shared stack, as environment variables. Tests wait for the sinks hundreds of times.
STACK_ENVIRONMENT = {"MNEMOLOG_CONNECT_POLL_SECONDS": "0.05", "MNEMOLOG_SERVICE_PROCESSES": "2"}


@pytest.fixture(scope="session")
def stack(tmp_path_factory):
    kept = os.environ.get("MNEMOLOG_TEST_HOME")
    stack = harness.Stack(kept or tmp_path_factory.mktemp("stack") / "a home 家", STACK_ENVIRONMENT)
    # As an interrupt, SIGTERM lets pytest tear its fixtures down.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        stack.start()
        yield stack
    finally:
        if not kept:
            stack.stop()
            for data in ("kafka", "postgres", "milvus"):
                shutil.rmtree(stack.home / data, ignore_errors=True)
        signal.signal(signal.SIGTERM, previous)


@pytest.fixture
def user():
    return f"user-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def scratch(stack):
    from tests.integration.scratch import empty_database

    with empty_database(stack.superuser_url) as database:
        yield database


@pytest.fixture(scope="session")
def eventually():
    return harness.eventually


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and (stack := getattr(item, "funcargs", {}).get("stack")):
        report.sections.append(("The ends of the stack's logs", stack.log_ends()))
    return report
