"""Finds how much memory and how many cores this process may use."""

import os
from pathlib import Path

GIB = 2**30
MEMORY_FOR_CORE = 3 * GIB // 2  # The peak memory of one Python worker, plus its share of Spark's heap.
# The file with a control group's memory limit, by controller. `{}` stands for the group's path. Version 2 of cgroups
# names no controller, so its key is "".
_LIMIT_FILES = {"": "./{}/memory.max", "memory": "memory/{}/memory.limit_in_bytes"}


def usable_cores() -> int:
    """Returns how many workers can run at once: one for each core, or fewer if memory is short."""
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    else:
        cores = os.cpu_count() or 1
    return max(1, min(cores, machine_memory() // MEMORY_FOR_CORE))


def machine_memory() -> int:
    """Returns the machine's memory in bytes, or the limit of our container or service if that is less."""
    physical_memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    memberships = Path("/proc/self/cgroup")
    if not memberships.exists():
        return physical_memory
    limits = cgroup_limits(memberships.read_text(), Path("/sys/fs/cgroup"))
    return min([physical_memory, *limits])


def cgroup_limits(memberships: str, root: Path) -> list[int]:
    """Returns the memory limits of a process's control groups and of their ancestors, in bytes.

    `memberships` is the content of /proc/self/cgroup, and `root` is where the control groups are mounted.
    """
    limits = []
    for line in memberships.splitlines():
        _, controller, group = line.split(":", 2)
        if controller not in _LIMIT_FILES:
            continue
        for level in (group, *Path(group).parents):
            path = root / _LIMIT_FILES[controller].format(level)
            limit = path.read_text().strip() if path.exists() else ""
            if limit.isdigit():
                limits.append(int(limit))
    return limits
