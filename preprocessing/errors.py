"""The error that preprocessing raises for a scan, as opposed to a fault in the program."""


class UnusableScanError(ValueError):
    """A scan cannot give a trustworthy volume. The message names the cause."""
