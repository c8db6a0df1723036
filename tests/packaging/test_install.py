"""The package builds from a plain copy of the checkout, and runs once it is installed."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

from tests.integration.harness import Stack

ROOT = Path(__file__).parents[2]
FOLDERS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"]
LISTED = subprocess.check_output(["git", "ls-files", "-zco", "--exclude-standard"], cwd=ROOT, text=True)
FILES = [name for name in LISTED.split("\0") if (ROOT / name).is_file() or (ROOT / name).is_symlink()]
# Each file of a code folder, by its path once it is installed.
PACKAGED = {
    package.replace(".", "/") + name.removeprefix(folder)
    for package, folder in FOLDERS.items()
    for name in FILES
    if name.startswith(f"{folder}/")
}


def run(*command, **options):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def copy(names, folder):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    return folder


def contents(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name for name in archive.namelist() if ".dist-info/" not in name}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the sdist, which is built from the checkout."""
    checkout = copy(FILES, tmp_path_factory.mktemp("checkout"))
    run(sys.executable, "-m", "build", cwd=checkout)
    [built] = checkout.glob("dist/*.whl")
    return built


def test_the_wheel_of_the_sdist_has_every_file_and_the_checkout_has_no_link(wheel):
    assert [name for name in FILES if (ROOT / name).is_symlink()] == []
    assert "mnemolog/infra/stack/data/lock.json" in PACKAGED
    assert contents(wheel) == PACKAGED


def test_dockers_context_builds_the_same_wheel_and_a_stale_build_adds_nothing(tmp_path):
    ignored = (ROOT / ".dockerignore").read_text().split()
    context = copy([name for name in FILES if name.split("/")[0] not in ignored], tmp_path)
    dockerfile = (ROOT / "Dockerfile").read_text()
    copied = [
        name for line in re.findall(r"^COPY (?!--)(.+) \S+$", dockerfile, re.M) for name in line.split()
    ]
    assert copied and all((context / name).exists() for name in copied)
    (context / "build/lib/mnemolog").mkdir(parents=True)
    (context / "build/lib/mnemolog/removed_long_ago.py").touch()
    run(sys.executable, "-m", "build", "--wheel", cwd=context)
    assert contents(next(context.glob("dist/*.whl"))) == PACKAGED


def test_the_sdk_installs_from_a_git_url_into_an_empty_python(tmp_path):
    repository, python = copy(FILES, tmp_path / "repository"), tmp_path / "venv/bin/python"
    author = ("-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    for command in (("init",), ("add", "."), (*author, "commit", "-m", "all")):
        run("git", *command, cwd=repository)
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    pins = re.findall(r"^\S+==[^\\\n]+", (ROOT / "requirements/server.txt").read_text(), re.M)
    (tmp_path / "pins.txt").write_text("\n".join(pins))
    run(python, "-m", "pip", "install", "-c", tmp_path / "pins.txt", f"git+{repository.as_uri()}")
    [packages] = tmp_path.glob("venv/lib/*/site-packages")
    assert all((packages / name).is_file() for name in PACKAGED)
    program = (
        "from mnemolog import *; Client(), Producer().close(); print(Event(user_id='u', text='hi').text)"
    )
    assert run(python, "-c", program, cwd=tmp_path) == "hi\n"
    refused = subprocess.run([python.with_name("mnemolog")], capture_output=True, text=True, env={})
    assert "mnemolog[server]" in refused.stderr


def test_the_stack_and_the_demo_run_from_the_wheel(wheel, tmp_path):
    """The wheel's files come first on the path. Its dependencies are this Python's."""
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", tmp_path / "packages", wheel)
    stack = Stack(tmp_path / "home", {"PYTHONPATH": str(tmp_path / "packages")})
    where = [sys.executable, "-P", "-c", "import mnemolog.infra as infra; print(infra.__file__)"]
    assert subprocess.check_output(where, env=stack.env, text=True).startswith(str(tmp_path))
    try:
        stack.start()
        shown = stack.cli("demo").stdout
    finally:
        stack.stop()
    assert "Berlin" in shown and "purged" in shown
