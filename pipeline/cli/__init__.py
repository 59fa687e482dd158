"""The `lne` command: options in, one call, a message out."""

from .commands import main

__all__ = ["main"]
