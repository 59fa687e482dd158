"""Time the first commands that a user tries, from a cold start, beside merely importing MONAI.

Usage: python benchmarks/prediction.py SCAN...
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS = 3


def seconds(*arguments: str) -> float:
    """Run Python in an empty folder."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True, cwd=folder)
        return time.perf_counter() - start


if __name__ == "__main__":
    scans = [str(Path(scan).absolute()) for scan in sys.argv[1:]]
    commands = [["--help"], ["cohort", scans[0]], *(["predict", "starter", scan, "out"] for scan in scans)]
    rounds = [
        [seconds("-c", "import monai"), *(seconds("-m", "lne", *command) for command in commands)]
        for _ in range(ROUNDS)
    ]
    importing, *others = map(statistics.median, zip(*rounds, strict=True))
    print(f"importing MONAI: {importing:.1f} s")
    for command, taken in zip(commands, others, strict=True):
        name = " ".join(Path(word).name for word in command)
        print(f"lne {name}: {taken:.1f} s, {taken / importing:.2f}× as long")
