"""Errors whose message is written for the user."""


class ZslError(Exception):
    """A problem that the user can mend. The message names the file, the place and the remedy."""


class TransientError(ZslError):
    """A problem that may be gone on the next try, such as a dropped connection."""
