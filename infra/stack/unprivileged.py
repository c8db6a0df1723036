"""Runs a program as another user: `python unprivileged.py UID GID PROGRAM [ARGUMENT...]`.

Postgres refuses to run as root, yet its data and programs may lie under folders that only root can
enter, and that are not ours to open up. So on Linux the program keeps one of root's capabilities, the
one to pass such folders. This file runs as a script, and imports only the standard library.
"""

import ctypes
import os
import sys

_CAP_DAC_OVERRIDE, _CAP_DAC_READ_SEARCH = 1, 2
_PR_SET_SECUREBITS, _PR_SET_NO_NEW_PRIVS, _PR_CAP_AMBIENT = 28, 38, 47
_AMBIENT_RAISE = 2
# Keeps capabilities through setuid(), and makes access(), which Postgres uses, respect them.
_SECBIT_NO_SETUID_FIXUP = 4
_CAPABILITY_VERSION_3 = 0x20080522


def _become(uid: int, gid: int) -> None:
    os.setgroups([])
    os.setgid(gid)
    os.setuid(uid)


def _become_keeping_passage(uid: int, gid: int) -> None:
    libc = ctypes.CDLL(None, use_errno=True)

    def prctl(option: int, *values: int) -> bool:
        return bool(libc.prctl(option, *map(ctypes.c_ulong, (*values, 0, 0, 0)[:4])) == 0)

    header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0)
    sets = (ctypes.c_uint32 * 6)()  # Effective, permitted and inheritable; then their high words.
    libc.capget(header, sets)
    # Containers withhold the narrower capability by default.
    held = [each for each in (_CAP_DAC_READ_SEARCH, _CAP_DAC_OVERRIDE) if sets[1] >> each & 1]
    keeping = bool(held) and prctl(_PR_SET_SECUREBITS, _SECBIT_NO_SETUID_FIXUP)
    _become(uid, gid)
    if keeping:
        only = 1 << held[0]
        if libc.capset(header, (ctypes.c_uint32 * 6)(only, only, only)) != 0:
            raise OSError(ctypes.get_errno(), "cannot drop root's capabilities")
        prctl(_PR_CAP_AMBIENT, _AMBIENT_RAISE, held[0])
    prctl(_PR_SET_NO_NEW_PRIVS, 1)


def main(uid: int, gid: int, command: list[str]) -> None:
    paths = (command[0], os.getcwd())  # noqa: PTH109
    try:
        (_become_keeping_passage if sys.platform == "linux" else _become)(uid, gid)
    except OSError as error:
        sys.exit(f"Postgres refuses root, and root cannot become user {uid} ({error}). Run as a plain user.")
    for path in paths:
        if not os.access(path, os.X_OK):
            sys.exit(
                f"Postgres refuses root, and user {uid} cannot reach {path}. Run as a plain user, or put "
                "MNEMOLOG_HOME and MNEMOLOG_CACHE in folders that others may enter (mode 711)."
            )
    os.execv(command[0], command)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
