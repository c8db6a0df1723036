"""Schemathesis on the OpenAPI document: no 500, no crash, no hang, and answers that fit their schemas."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.integration.conftest import stack  # noqa: F401


@pytest.mark.timeout(1200)
def test_no_request_breaks_the_service(stack, tmp_path):  # noqa: F811
    restarts = {name: part.restarts for name, part in stack.state.parts.items()}
    command = [
        Path(sys.executable).with_name("schemathesis"),
        *("run", f"{stack.url}/openapi.json", "--seed", "1", "--max-examples", "25", "--no-shrink"),
        *("--header", f"Authorization: Bearer {stack.key('fuzzed', 'fuzzer', 'admin')}"),
        *("--phases", "coverage,fuzzing", "--checks", "not_a_server_error,response_schema_conformance"),
        # A request may ask to wait for 60 seconds.
        *("--request-timeout", "70", "--suppress-health-check", "all", "--generation-database", "none"),
        # These would revoke the key, and register sinks whose receipts never come.
        *("--exclude-name-regex", r"^(DELETE /v1/keys|POST /v1/keys/.*/rotate|PUT /v1/sinks)"),
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-15_000:] + done.stderr
    stack.settle()
    assert {name: part.restarts for name, part in stack.state.parts.items()} == restarts
    assert (
        '"failed"'
        not in stack.cli(
            "dead-letters", "--json", env={"MNEMOLOG_API_KEY": stack.key("fuzzed", role="admin")}
        ).stdout
    )
