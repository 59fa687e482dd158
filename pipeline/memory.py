"""How much memory this process may still take."""

from pathlib import Path

import psutil

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")
# By controller, for cgroup v2 and v1: the limit's file, and the line of memory.stat that cannot be evicted.
_LAYOUTS = {"": ("memory.max", "anon"), "memory": ("memory.limit_in_bytes", "total_rss")}


def available_bytes() -> int:
    """Return the machine's free memory, or less where a scheduler or a container sets a limit."""
    room = [psutil.virtual_memory().available]
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else []:
        _, controller, group = line.split(":", 2)
        if controller not in _LAYOUTS:
            continue
        limit_file, used = _LAYOUTS[controller]
        for level in (Path(group), *Path(group).parents):
            folder = _CGROUPS / controller / level.relative_to("/")
            if (folder / limit_file).exists() and (
                limit := (folder / limit_file).read_text().strip()
            ) != "max":
                statistics = dict(row.split() for row in (folder / "memory.stat").read_text().splitlines())
                room.append(int(limit) - int(statistics[used]))
    return min(room)
