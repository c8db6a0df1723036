"""The package is described in pyproject.toml. This only keeps an earlier build's files out of a wheel."""

import shutil

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildAfresh(build_py):
    def run(self) -> None:
        shutil.rmtree(f"{self.build_lib}/mnemolog", ignore_errors=True)
        super().run()


setup(cmdclass={"build_py": BuildAfresh})
