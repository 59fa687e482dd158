"""Run every GPU test and benchmark within ten minutes, and write a table that you can send us.

Usage: python benchmarks/gpu.py OUT [--small] [--only PART ...]

It needs lne and pytest, and no data: all scans are simulated. OUT gets `gpu.md` and a log for each part.
A part that fails or runs out of time does not stop the others. Without a GPU it runs on the CPU.
"""

import argparse
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
import torch
from timing import DEVICE, HEADER

import lne

ROOT = Path(__file__).resolve().parent.parent
TOTAL_SECONDS = 540


class Part(NamedTuple):
    """Python's arguments, the most seconds that they may take, and what `--small` adds to them."""

    arguments: list[str]
    seconds: float
    small: str = ""


def parts(scratch: Path) -> dict[str, Part]:
    tests = [str(path.relative_to(ROOT)) for path in sorted(ROOT.glob("tests/*/test_gpu*.py"))]
    return {
        "tests": Part(["-m", "pytest", "-vs", "--tb=short", "-p", "no:cacheprovider", *tests], 210),
        "preprocessing": Part(["benchmarks/devices.py"], 150, "--spacing 3 --workers 1"),
        "training": Part(["benchmarks/training.py"], 120, "--subjects 4 --pairs 4"),
        "embedding": Part(["benchmarks/embedding.py"], 90, "--scans 16"),
        "demo": Part(["-m", "lne", "demo", str(scratch / "demo")], 240),
    }


def machine() -> str:
    gpu = "No GPU"
    if DEVICE == "cuda":
        card = torch.cuda.get_device_properties(0)
        gpu = f"{card.name} ({card.total_memory / 2**30:.0f} GiB, CUDA {torch.version.cuda})"
    return (
        f"{gpu}; {os.cpu_count()} {platform.machine()} processors; {platform.system()}; "
        f"Python {platform.python_version()}; torch {torch.__version__}; lne {lne.__version__}"
    )


def run(arguments: list[str], seconds: float, log: Path) -> str:
    """Run Python with its output in `log`, and return how it ended."""
    with log.open("wb") as file:
        command, env = [sys.executable, "-u", *arguments], os.environ | {"PYTHONUTF8": "1"}
        process = psutil.Popen(command, cwd=ROOT, env=env, stdout=file, stderr=subprocess.STDOUT)
        try:
            return "passed" if process.wait(max(seconds, 0)) == 0 else f"FAILED: see {log.name}"
        except psutil.TimeoutExpired:
            for each in [*process.children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
            return f"STOPPED: out of time, see {log.name}"


def main() -> None:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        every = parts(Path(scratch))
        parser = argparse.ArgumentParser(description=__doc__)
        parser.add_argument("out", type=Path)
        parser.add_argument("--small", action="store_true", help="a dry run, whose figures mean little")
        parser.add_argument("--only", nargs="+", choices=every, default=[*every])
        out, small, names = vars(parser.parse_args()).values()
        out.mkdir(parents=True, exist_ok=True)
        deadline, outcomes, rows, notes = time.monotonic() + TOTAL_SECONDS, [], [], []
        for name in names:
            part, log, start = every[name], out / f"{name}.log", time.monotonic()
            arguments = part.arguments + (part.small.split() if small else [])
            outcome = run(arguments, min(part.seconds, deadline - start), log)
            text = log.read_text(encoding="utf-8", errors="replace")
            counts = "".join(f" ({each})" for each in re.findall(r"^=+ (\d.*) in \d.*=$", text, re.MULTILINE))
            outcomes.append(f"| {name} | {outcome}{counts} | {time.monotonic() - start:.0f} |")
            print(outcomes[-1], flush=True)
            rows += re.findall(r"^\| .*× \|$", text, re.MULTILINE)
            notes += [
                f"- On simulated heads: {note}." for note in re.findall(r"Note: ([^{\n]+)$", text, re.M)
            ]
            # After every part, so that a run which is killed leaves its table.
            lines = [machine(), "", "| Part | Outcome | Seconds |\n|---|---|---|", *outcomes, ""]
            report = "\n".join([*lines, HEADER, *rows, "", *notes, ""])
            (out / "gpu.md").write_text(report, encoding="utf-8")
    print(f"\n{report}\nWrote {out / 'gpu.md'}")
    sys.exit(0 if all("| passed" in each for each in outcomes) else 1)


if __name__ == "__main__":
    main()
