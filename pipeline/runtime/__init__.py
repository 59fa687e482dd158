"""Where work runs and how it reports: workers, Dask, memory, progress and logging."""

from .cluster import Cluster, workers_at
from .extras import require_extra
from .imports import preload
from .log import console, logger
from .memory import available_bytes, is_gpu_unavailable, refusing_out_of_memory
from .progress import SECONDS_BETWEEN_LINES, time_left, tracked
from .workers import WorkerLostError, Workers, run_all, warm_up

__all__ = [
    "SECONDS_BETWEEN_LINES",
    "Cluster",
    "WorkerLostError",
    "Workers",
    "available_bytes",
    "console",
    "is_gpu_unavailable",
    "logger",
    "preload",
    "refusing_out_of_memory",
    "require_extra",
    "run_all",
    "time_left",
    "tracked",
    "warm_up",
    "workers_at",
]
