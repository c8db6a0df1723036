"""A file system in memory that can be filled up. Only this process and its children see it."""

import ctypes
import os
import shutil
import subprocess
import threading
from contextlib import contextmanager, suppress

_CLONE_NEWNS = 0x20000
_SIZE, _ROOM = "75%", 200 * 2**20


class SmallDisk:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        if ctypes.CDLL(None).unshare(_CLONE_NEWNS):
            raise PermissionError("The fault `full disk` mounts a tmpfs: run as root, or set CHAOS_EXCEPT.")
        subprocess.run(["mount", "--make-rprivate", "/"], check=True)
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={_SIZE}", "chaos", folder], check=True)

    def close(self):
        subprocess.run(["umount", "--lazy", self.folder], check=True)

    @contextmanager
    def full(self):
        """Whatever is freed meanwhile is taken again."""
        assert self.folder.is_mount()
        self._resize(shutil.disk_usage(self.folder).used + _ROOM)
        filler, over = self.folder / "filler", threading.Event()

        def fill(file):
            with suppress(OSError):
                while True:
                    os.write(file.fileno(), bytes(2**20))

        def keep_full(file):
            while not over.wait(0.05):
                fill(file)

        with filler.open("wb") as file:
            fill(file)
            (thread := threading.Thread(target=keep_full, args=(file,))).start()
            try:
                yield
            finally:
                over.set()
                thread.join()
                filler.unlink()
                self._resize(_SIZE)

    def _resize(self, size):
        subprocess.run(["mount", "-o", f"remount,size={size}", self.folder], check=True)
