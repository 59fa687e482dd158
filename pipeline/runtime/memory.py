"""How much memory this process may still take, and what to say when it runs out."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from ..errors import RefusalError

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")
# By controller, for cgroup v2 and v1: the limit's file, and the line of memory.stat that cannot be evicted.
_LAYOUTS = {"": ("memory.max", "anon"), "memory": ("memory.limit_in_bytes", "total_rss")}
# torch tells a failed allocation by the text of a RuntimeError alone, but for its own CUDA allocator's.
_GPU_IS_FULL = re.compile(r"out of memory|_STATUS_\w*ALLOC(ATION)?_FAILED")
# Another process has it to itself, or it is too old for this build of torch.
_GPU_IS_BARRED = re.compile(r"busy or unavailable|no kernel image|ARCH_MISMATCH")
# Libraries that find no room for their own tables or workspace do not always say so.
_GPU_CANNOT_START = re.compile(
    r"_STATUS_(NOT_INITIALIZED|INTERNAL_ERROR)|CUFFT_(ALLOC|INTERNAL)|find an engine"
)
_HOST_IS_FULL = re.compile(r"DefaultCPUAllocator|std::bad_alloc")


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


def is_gpu_unavailable(error: RuntimeError) -> bool:
    """Tell whether torch failed because the GPU is full or cannot be used, so that the CPU may succeed."""
    return any(sign.search(str(error)) for sign in (_GPU_IS_FULL, _GPU_IS_BARRED, _GPU_CANNOT_START))


@contextmanager
def refusing_out_of_memory(remedy: str) -> Iterator[None]:
    """Turn a failed allocation, even one that MONAI has wrapped, into a refusal that gives the `remedy`."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        cause: BaseException | None = error
        while isinstance(cause, MemoryError | RuntimeError):
            on_host = isinstance(cause, MemoryError) or _HOST_IS_FULL.search(str(cause))
            if on_host or _GPU_IS_FULL.search(str(cause)):
                place = "machine" if on_host else "GPU"
                raise RefusalError(
                    f"The {place} ran out of memory. Finished work is kept. {remedy}"
                ) from error
            cause = cause.__cause__
        raise
