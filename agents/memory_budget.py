"""How much memory this process may use, and the share of it for each thing that grows with the input.

Only fixed limits are read, never what is free, so that a restarted worker makes the same decisions.
"""

import os
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

MIB = 1 << 20
_BASE = 450 * MIB  # measured: a worker with no series, and the fetches of a backlog
_LEAST = 32 * MIB


def series_memory() -> int:
    """Bytes for the state of series. The rest is for the base, the two below and writing checkpoints."""
    return max(memory_limit() * 7 // 10 - _BASE, _LEAST)


def aggregation_memory() -> int:
    """Bytes for the sources of derived metrics and groups."""
    return max(series_memory() // 4, _LEAST)


def catalog_memory() -> int:
    """Bytes for the ingest agent's cache of series names."""
    return max(memory_limit() // 16, _LEAST)


@cache
def memory_limit(root: Path = Path("/")) -> int:
    """The least of the machine's memory, the limits of the process's control groups, and its `ulimit`."""
    if sys.platform == "win32":  # it has none of the interfaces below
        return 16_384 * MIB
    import resource

    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *_cgroup_limits(root)]
    for kind in resource.RLIMIT_AS, resource.RLIMIT_DATA:
        if (soft := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            limits.append(soft // 2)  # these count address space, and arrays reserve twice what they use
    return min(limits)


def _cgroup_limits(root: Path) -> Iterator[int]:
    """The memory limits of the process's cgroup and its parents, under cgroup v1 and v2."""
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers:
            mount, name = root / "sys/fs/cgroup", "memory.max"
        elif "memory" in controllers.split(","):
            mount, name = root / "sys/fs/cgroup/memory", "memory.limit_in_bytes"
        else:
            continue
        own = Path(group.lstrip("/"))
        for folder in own, *own.parents:  # a container may see its own group at the top of the mount
            if (text := _read(mount / folder / name).strip()).isdigit():  # v2 writes `max` for no limit
                yield int(text)


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""
