"""A release's own code, taken from the repository's history."""

import re
import subprocess
import sys
from importlib.metadata import distributions
from pathlib import Path

import pytest

RELEASE = "cf73730"
ROOT = Path(__file__).parents[2]


def check_out(folder):
    """Gives the PYTHONPATH that runs it: its source, and the packages it pins that this Python lacks."""
    if subprocess.run(["git", "cat-file", "-e", RELEASE], cwd=ROOT, capture_output=True).returncode:
        pytest.skip(f"This copy of the repository has no history back to {RELEASE}.")
    folder.mkdir()
    archive = subprocess.check_output(["git", "archive", RELEASE, ":!tests", ":!benchmarks"], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    installed = {f"{re.sub(r'[-_.]+', '-', each.name).lower()}=={each.version}" for each in distributions()}
    pins = re.split(r"\n(?=\w)", (folder / "requirements/server.txt").read_text())
    (folder / "lacking.txt").write_text("\n".join(pin for pin in pins if pin.split()[0] not in installed))
    options = ("--quiet", "--no-deps", "--require-hashes", "--target", "packages", "-r", "lacking.txt")
    subprocess.run([sys.executable, "-m", "pip", "install", *options], cwd=folder, check=True)
    return f"{folder / 'src'}:{folder / 'packages'}"
