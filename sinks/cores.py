"""The cores that this process may use. In a container, `os.cpu_count` gives the host's."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

_ROOT = Path("/")


class Quota(NamedTuple):
    cores: float
    folder: Path  # of the control group that sets it

    def used_seconds(self) -> float:
        """The CPU time of all processes under the quota."""
        if (self.folder / "cpu.max").exists():
            counts = dict(line.split() for line in (self.folder / "cpu.stat").read_text().splitlines())
            return int(counts["usage_usec"]) / 1e6
        return int((self.folder / "cpuacct.usage").read_text()) / 1e9


def usable_cores(root: Path = _ROOT) -> int:
    """Those that it may run on, or its CPU quota rounded up if that is less."""
    process = psutil.Process()
    allowed = len(process.cpu_affinity()) if psutil.LINUX else psutil.cpu_count() or 1
    quota = cpu_quota(root)
    return min(allowed, math.ceil(quota.cores)) if quota else allowed


def cpu_quota(root: Path = _ROOT) -> Quota | None:
    """The tightest among this process's control group and those above it."""
    quotas = []
    for folder in _groups(root):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # versions 2 and 1
            with suppress(OSError):
                limit, period = " ".join((folder / name).read_text() for name in names).split()
                if limit not in ("max", "-1"):
                    quotas.append(Quota(int(limit) / int(period), folder))
    return min(quotas, default=None)


def _groups(root: Path) -> Iterator[Path]:
    """A container may see its own group as the top one, whatever path is listed for it."""
    try:
        listed = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for _, controllers, path in (line.split(":", 2) for line in listed):
        if not controllers or "cpu" in controllers.split(","):
            own = Path(path.lstrip("/"))
            top = root / "sys/fs/cgroup" / ("cpu" if controllers else "")
            yield from (top / group for group in (own, *own.parents))
