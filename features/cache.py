"""The folder for what all of a user's workspaces share. Everything in it can be made again."""

import os
from pathlib import Path


def user_cache() -> Path:
    import pooch

    return Path(os.environ.get("ZSL_CACHE") or pooch.os_cache("zsl")).expanduser().resolve()
