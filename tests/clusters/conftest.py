"""Deployments of their own, too slow for the main suite. Run them with `pytest tests/clusters`."""

import shutil

import pytest

from tests.integration.harness import Stack


@pytest.fixture
def home(tmp_path):
    """A home whose stack is stopped afterwards. Its logs stay."""
    home = tmp_path / "home"
    yield home
    Stack(home).stop()
    print(Stack(home).log_ends())
    for data in ("kafka", "postgres", "milvus"):
        shutil.rmtree(home / data, ignore_errors=True)


def pytest_itemcollected(item):
    item.add_marker(pytest.mark.timeout(900))
