import psutil
import pytest

from mnemolog.sinks.cores import cpu_quota, usable_cores

V1 = "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n"


def machine(root, listed, files):
    for name, text in {
        "proc/self/cgroup": listed,
        **{f"sys/fs/cgroup/{k}": v for k, v in files.items()},
    }.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


@pytest.mark.parametrize(
    ("listed", "files", "cores"),
    [
        ("0::/\n", {"cpu.max": "200000 100000\n"}, 2),
        ("0::/\n", {"cpu.max": "50000 100000\n"}, 1),
        ("0::/\n", {"cpu.max": "250000 100000\n"}, 3),
        ("0::/\n", {"cpu.max": "max 100000\n"}, 64),
        ("0::/\n", {"cpu.max": "9900000 100000\n"}, 64),
        ("0::/pod/app\n", {"pod/cpu.max": "300000 100000\n", "pod/app/cpu.max": "800000 100000\n"}, 3),
        (V1, {"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 4),
        (V1, {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
        ("", {}, 64),
    ],
)
def test_the_quota_counts_and_not_the_hosts_cores(tmp_path, monkeypatch, listed, files, cores):
    monkeypatch.setattr(psutil, "cpu_count", lambda: 64)
    monkeypatch.setattr(psutil.Process, "cpu_affinity", lambda _: range(64), raising=False)
    assert usable_cores(machine(tmp_path, listed, files)) == cores


def test_a_quota_knows_what_was_used_of_it(tmp_path):
    files = {"cpu.max": "200000 100000\n", "cpu.stat": "usage_usec 2500000\nuser_usec 2000000\n"}
    assert cpu_quota(machine(tmp_path, "0::/\n", files)).used_seconds() == 2.5
