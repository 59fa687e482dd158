"""Messages for the user. They go through the logger `lne`, which writes to stderr unless it is given other
handlers. In Python, `logging.getLogger("lne").setLevel("WARNING")` leaves only failures."""

import logging

from rich.console import Console

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
"""Progress bars and messages share it, so that neither writes over the other."""


class _ConsoleHandler(logging.Handler):
    """Write each message as it is. rich's own handler would wrap and pad the paths that users copy."""

    def emit(self, record: logging.LogRecord) -> None:
        console.out(self.format(record))


# MONAI's runner resets the root logger to warnings only, so this one has a handler and a level of its own.
logger = logging.getLogger("lne")
if not logger.handlers:
    logger.addHandler(_ConsoleHandler())
    logger.setLevel(logger.level or logging.INFO)
    logger.propagate = False
