"""Errors whose message is written for the user."""

import re

# A message writes an option as "`--among all`", or "`--among`" without a value.
OPTION = re.compile(r"`--([a-z][a-z-]*)(?: ([^`]+))?`")


class ZslError(Exception):
    """A problem that the user can mend. The message names the file, the place and the remedy."""

    def __str__(self) -> str:
        return OPTION.sub(_as_keyword, super().__str__())

    def with_flags(self) -> str:
        """The message for the command line, which names flags in place of Python's keywords."""
        return OPTION.sub(lambda option: option[0].strip("`"), super().__str__())


class TransientError(ZslError):
    """A problem that may be gone on the next try, such as a dropped connection."""


def _as_keyword(option: re.Match[str]) -> str:
    keyword, value = option[1].replace("-", "_"), option[2]
    if value is None:
        return f"`{keyword}`"
    is_bare = re.fullmatch(r"[A-Z]+|[\d.]+", value)  # a placeholder or a number
    return f"{keyword}={value}" if is_bare else f'{keyword}="{value}"'
