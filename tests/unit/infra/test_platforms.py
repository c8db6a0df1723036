import runpy
from pathlib import Path

import pytest

refusal = runpy.run_path(Path(__file__).parents[3] / "requirements/check_platform.py")["refusal"]


@pytest.mark.parametrize(
    ("system", "machine", "macos", "libc", "supported"),
    [
        ("Linux", "x86_64", "", ("glibc", "2.28"), True),
        ("Linux", "aarch64", "", ("glibc", "2.41"), True),
        ("Linux", "x86_64", "", ("glibc", "2.17"), False),
        ("Linux", "x86_64", "", ("", ""), False),
        ("Darwin", "arm64", "26.0", ("", ""), True),
        ("Darwin", "arm64", "14.7.1", ("", ""), False),
        ("Darwin", "x86_64", "15.2", ("", ""), False),
        ("Windows", "AMD64", "", ("", ""), False),
    ],
)
def test_a_platform_with_no_wheels_is_refused(system, machine, macos, libc, supported):
    assert (refusal((3, 12), system, machine, macos, libc) is None) == supported
    assert "Python 3.11" in refusal((3, 10), system, machine, macos, libc)
