"""A command whose one job, and that job's child, write for ever. A line on stdin makes the command fail."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from lne.pipeline.runtime import workers_at
from lne.pipeline.store import claimed, replacing


def job(out):
    child = subprocess.Popen(["sleep", "300"])
    with replacing(out / "pids") as partial:
        partial.write_text(f"{os.getpid()} {child.pid}")
    for _ in range(6000):
        (out / "latest").write_text(str(time.time()))
        time.sleep(0.05)


# A shell starts its background jobs with Ctrl-C ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
out, scheduler = Path(sys.argv[1]), sys.argv[2] or None
with workers_at(scheduler, out, None) as pool, claimed(out, "a test", {}):
    pool.submit(job, out)
    raise RuntimeError(input())
