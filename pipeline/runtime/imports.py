"""Importing torch and MONAI with the garbage collector paused.

They make a million objects that live as long as the process. Searching those for garbage takes a quarter of
the import's time, and as long again at each full collection and at the exit.
"""

import gc
import sys
from importlib import import_module


def pause_collector() -> None:
    """Collect no garbage until `resume_collector`."""
    gc.disable()


def resume_collector() -> None:
    """If the collector is paused, let it go on with the objects that are made from now on."""
    if not gc.isenabled():
        gc.freeze()
        gc.enable()


def preload(module: str) -> None:
    """Import a large module quickly."""
    if module not in sys.modules:
        pause_collector()
        try:
            import_module(module)
        finally:
            resume_collector()
