"""Time `lne predict starter` on raw heads from a cold start, beside merely importing MONAI.

Usage: python benchmarks/prediction.py SCAN...
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path


def seconds(*command: str | Path) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start


if __name__ == "__main__":
    importing = seconds(sys.executable, "-c", "import monai")
    for scan in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as out:
            taken = seconds(Path(sys.executable).with_name("lne"), "predict", "starter", scan, out)
        print(f"{Path(scan).name}: {taken:.0f} s, {taken / importing:.1f}× as long as importing MONAI")
