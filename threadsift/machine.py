"""The memory and cores that this machine lets us use."""

import os
from pathlib import Path

GIB = 2**30
MEMORY_FOR_CORE = 3 * GIB // 2  # A Python worker at its largest, and its share of Spark's heap.


def usable_cores() -> int:
    """Returns how many workers can run at once, by the cores and the memory that there are."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min(cores, machine_memory() // MEMORY_FOR_CORE))


def machine_memory() -> int:
    """Bytes of memory, or the limit of our container or service if that is less."""
    physical, own = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), Path("/proc/self/cgroup")
    return min([physical, *(cgroup_limits(own.read_text(), Path("/sys/fs/cgroup")) if own.exists() else [])])


def cgroup_limits(memberships: str, root: Path) -> list[int]:
    """The memory limits of a process's control groups and of those above them, in version 2 or 1."""
    files = {"": "./{}/memory.max", "memory": "memory/{}/memory.limit_in_bytes"}
    limits = [
        root / files[controller].format(level)
        for _, controller, group in (line.split(":", 2) for line in memberships.splitlines())
        if controller in files
        for level in (group, *Path(group).parents)
    ]
    return [int(limit) for path in limits if path.exists() and (limit := path.read_text().strip()).isdigit()]
