"""Says why the pinned wheels cannot be installed here, before pip fails on one. Any Python 3 runs it."""

import platform
import sys


def refusal(python, system, machine, macos, libc):
    if python < (3, 11):
        return "mnemolog needs Python 3.11 or newer: name one, as in make PYTHON=python3.12"
    if system == "Darwin" and machine == "arm64" and int(macos.split(".")[0]) >= 15:
        return None
    if system == "Linux" and machine in ("x86_64", "aarch64") and libc[0] == "glibc":
        return None if tuple(map(int, libc[1].split(".")[:2])) >= (2, 28) else _UNSUPPORTED
    return _UNSUPPORTED


_UNSUPPORTED = (
    "mnemolog's server needs Linux with glibc 2.28 or newer, or macOS 15 or newer with a Python for Apple "
    "silicon. Elsewhere use WSL or Docker Compose. The SDK alone is `pip install .`"
)

if __name__ == "__main__":
    found = platform.system(), platform.machine(), platform.mac_ver()[0], platform.libc_ver()
    sys.exit(refusal(sys.version_info, *found))
