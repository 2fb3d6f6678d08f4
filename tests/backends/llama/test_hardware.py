import os

import pytest

from streamkit.backends.llama.hardware import usable_cores, usable_memory

SIBLINGS = "sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"


def machine(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
    return root


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 8),
        ({SIBLINGS.format(cpu): f"{cpu % 4},{cpu % 4 + 4}" for cpu in range(8)}, 4),
        ({"sys/fs/cgroup/cpu.max": "max 100000"}, 8),
        ({"sys/fs/cgroup/cpu.max": "250000 100000"}, 2),
        ({"sys/fs/cgroup/cpu.max": "50000 100000"}, 1),
        ({"proc/self/cgroup": "0::/a/b", "sys/fs/cgroup/a/cpu.max": "300000 100000"}, 3),
        ({"sys/fs/cgroup/cpu/cpu.cfs_quota_us": "500", "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100"}, 5),
        ({"sys/fs/cgroup/cpu/cpu.cfs_quota_us": "-1", "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100"}, 8),
    ],
)
def test_cores_follow_affinity_topology_and_quota(tmp_path, monkeypatch, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    assert usable_cores(machine(tmp_path, files)) == cores


def test_memory_follows_the_container(tmp_path):
    assert usable_memory(machine(tmp_path, {"sys/fs/cgroup/memory.max": "1000000"})) == 1000000
    assert usable_memory(machine(tmp_path, {"sys/fs/cgroup/memory.max": "max"})) > 1000000
