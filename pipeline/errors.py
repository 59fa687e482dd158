"""The error behind exit status 2."""


class RefusalError(Exception):
    """A job will not run on what it was given. The message names the cause and the remedy."""
