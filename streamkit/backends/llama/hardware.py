"""How much of the machine this process may use. Inside a container that is less than it can see."""

import os
from pathlib import Path

_ASSUMED_MEMORY = 8 * 2**30


def usable_cores(root: Path = Path("/")) -> int:
    """Threads wait for each other by spinning, so one too many is far slower than one too few."""
    cpus = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1)
    topology = "sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    limits = [len({_read(root / topology.format(cpu)) or cpu for cpu in cpus})]
    for group in _control_groups(root):
        version_1 = [_read(group / "cpu" / name) for name in ("cpu.cfs_quota_us", "cpu.cfs_period_us")]
        quota, period = _read(group / "cpu.max").split() or version_1
        if quota.isdigit():
            limits.append(int(quota) // int(period))
    return max(1, min(limits))


def usable_memory(root: Path = Path("/")) -> int:
    """In bytes."""
    if not hasattr(os, "sysconf"):
        return _ASSUMED_MEMORY
    names = ("memory.max", "memory/memory.limit_in_bytes")
    limits = [_read(group / name) for group in _control_groups(root) for name in names]
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([installed, *(int(limit) for limit in limits if limit.isdigit())])


def _control_groups(root: Path) -> list[Path]:
    """The folders of this process's cgroup and of those above it, whose limits bind it too."""
    own = Path(_read(root / "proc/self/cgroup").partition("0::/")[2])
    return [root / "sys/fs/cgroup" / group for group in (own, *own.parents)]


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
