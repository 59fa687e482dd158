"""Time a training step alone, and beside as many busy processes as there are cores.

Usage: python benchmarks/shared_machine.py

lne's way of waiting for a thread takes turns with OpenMP's default. Run it on an otherwise idle machine.
"""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import loky
from timing import HEADER, in_turn, show

PAIRS = 8
STEP_ON_REQUEST = f"""
import sys, lne
from training import our_step
step = our_step({PAIRS})
for _ in sys.stdin:
    step()
    print(flush=True)
"""
WAITING = ("OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "KMP_BLOCKTIME")
DEFAULTS = {"GOMP_SPINCOUNT": "300000", "KMP_BLOCKTIME": "200"}


@contextmanager
def python(code: str, settings: dict[str, str]) -> Iterator[Callable[[], None]]:
    """Start a program on the CPU. Give a function that sends it a line and waits for one back."""
    env = {name: value for name, value in os.environ.items() if name not in WAITING}
    env |= settings | {"CUDA_VISIBLE_DEVICES": ""}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([sys.executable, "-c", code], cwd=Path(__file__).parent, env=env, **pipes) as child:

        def ask() -> None:
            child.stdin.write(b"\n")
            assert child.stdout.readline()

        try:
            yield ask
        finally:
            child.kill()


def main() -> None:
    print(HEADER)
    with ExitStack() as stack:
        steps = [stack.enter_context(python(STEP_ON_REQUEST, settings)) for settings in ({}, DEFAULTS)]
        alone = [PAIRS / seconds for seconds in in_turn(steps, 9)]
        for _ in range(loky.cpu_count()):
            stack.enter_context(python("while True: pass", {}))
        shared = [PAIRS / seconds for seconds in in_turn(steps, 3)]
    for work, (ours, default) in {"alone": alone, "beside busy processes": shared}.items():
        show(f"A step {work}, pairs", ours, {"OpenMP's default": default})
    print(f"lne keeps {shared[0] / alone[0]:.0%} of its speed, and the default {shared[1] / alone[1]:.0%}.")


if __name__ == "__main__":
    main()
