"""Runs Postgres with few rights: `python confine.py UID GID PROGRAM [ARGUMENT...]`.

Postgres refuses to run as root, yet its data and programs may lie under folders that only root can
enter, and that are not ours to open up. So under root it becomes the given user, and on Linux keeps one of
root's capabilities, the one to pass such folders. Landlock then limits it, under any user, to its working
folder, its own installation and the system's libraries, which keeps the keyring out of its reach.

This file runs as a script, and imports only the standard library.
"""

import ctypes
import os
import struct
import sys
from pathlib import Path

_CAP_DAC_OVERRIDE, _CAP_DAC_READ_SEARCH = 1, 2
_PR_SET_SECUREBITS, _PR_SET_NO_NEW_PRIVS, _PR_CAP_AMBIENT = 28, 38, 47
_AMBIENT_RAISE = 2
# Keeps capabilities through setuid(), and makes access(), which Postgres uses, respect them.
_SECBIT_NO_SETUID_FIXUP = 4
_CAPABILITY_VERSION_3 = 0x20080522

# Landlock's system calls have the same numbers on every architecture.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_SYSTEM = (
    *("/bin", "/lib", "/lib64", "/usr/bin", "/usr/lib", "/usr/lib64", "/usr/share", "/dev/urandom"),
    *(f"/etc/{name}" for name in ("ld.so.cache", "passwd", "nsswitch.conf", "hosts", "localtime")),
)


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


def _limit_files(installation: Path) -> None:
    """Does nothing on a kernel without Landlock."""
    libc = ctypes.CDLL(None, use_errno=True)

    def call(*arguments: int | bytes | None) -> int:
        return int(libc.syscall(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments)))

    if (version := call(_CREATE_RULESET, None, 0, 1)) < 1:
        return
    # The second version knows one more right, to move files, and the third another, to truncate them.
    everything, reading = (1 << 12 + min(version, 3)) - 1, _EXECUTE | _READ_FILE | _READ_DIR
    allowed = dict.fromkeys((installation, *map(Path, _SYSTEM)), reading)
    allowed |= dict.fromkeys((Path.cwd(), Path("/dev/shm"), Path("/dev/null")), everything)
    ruleset = call(_CREATE_RULESET, struct.pack("=Q", everything), 8, 0)
    for path, rights in allowed.items():
        if path.exists():
            rights &= everything if path.is_dir() else _EXECUTE | _WRITE_FILE | _READ_FILE
            call(_ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, os.open(path, os.O_PATH)), 0)
    libc.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    if call(_RESTRICT_SELF, ruleset, 0) != 0:
        sys.exit(f"Cannot limit Postgres to its own files: {os.strerror(ctypes.get_errno())}.")


def main(uid: int, gid: int, command: list[str]) -> None:
    paths = (command[0], Path.cwd())
    try:
        if os.geteuid() == 0:
            (_become_keeping_passage if sys.platform == "linux" else _become)(uid, gid)
    except OSError as error:
        sys.exit(f"Postgres refuses root, and root cannot become user {uid} ({error}). Run as a plain user.")
    for path in paths:
        if not os.access(path, os.X_OK):
            sys.exit(
                f"Postgres refuses root, and user {uid} cannot reach {path}. Run as a plain user, or put "
                "MNEMOLOG_HOME and MNEMOLOG_CACHE in folders that others may enter (mode 711)."
            )
    if sys.platform == "linux":
        _limit_files(Path(command[0]).parents[1])
    os.execv(command[0], command)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
