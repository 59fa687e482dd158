"""Longitudinal Neighbourhood Embedding of brain MRI: `pipeline`, `preprocessing` and `models`.

Import it before torch and NumPy, as the commands do, and their threads share the cores with other programs.
"""

import os
from importlib.metadata import version

__version__ = version("lne-mri")

# By default a thread that waits for another spins for milliseconds. On a busy machine it so keeps that other
# from running, at each of a step's thousands of operations. GNU's OpenMP, LLVM's and OpenBLAS read these when
# they load.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    os.environ.setdefault("KMP_BLOCKTIME", "0")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
