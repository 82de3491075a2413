"""The names that every camera gives to its folders and files, and which therefore tell no camera from another."""

import re

CARD_FOLDER = re.compile(r"dcim|[1-9]\d\d[a-z_ ][\w ]{4}", re.IGNORECASE)  # such as 100RECNX, and then 101RECNX
CARD_FILE = re.compile(r"[a-z_]{3}\w\d{4}\.\w+", re.IGNORECASE)  # such as RCNX0501.JPG
# The folders that people make for any camera: for its pictures, a drive, or a date.
USUAL_FOLDER = re.compile(
    r"(raw )?(images?|photos?|pictures?|videos?|media|files|raw)|[a-z]:|(19|20)\d\d([-. ]?\d\d){0,2}"
)


def card_of(id: str) -> str:
    """Return a frame's folder, without those that a camera makes on its card."""
    return "/".join(part for part in id.split("/")[:-1] if not CARD_FOLDER.fullmatch(part))


def is_telling(folder_key: str) -> bool:
    """Whether a folder's name tells one camera from another."""
    return not (CARD_FOLDER.fullmatch(folder_key) or USUAL_FOLDER.fullmatch(folder_key))
