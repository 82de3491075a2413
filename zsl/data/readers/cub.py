"""Caltech-UCSD Birds-200-2011, by Wah, Branson, Welinder, Perona and Belongie."""

import tarfile
import tempfile
from pathlib import Path

import numpy as np

from features.cache import user_cache
from features.errors import TransientError, ZslError
from features.files import locked
from zsl.data.choices import NO_CHOICES, Choices
from zsl.data.sheets.grid import read_utf8
from zsl.data.sheets.sheet import Sheet
from zsl.data.source import Source

URL = "https://data.caltech.edu/records/65de6-vp158/files/CUB_200_2011.tgz"
MD5 = "97eceeb196236b17998738112f37df78"
FOLDER = "CUB_200_2011"
ATTRIBUTES = "attributes/class_attribute_labels_continuous.txt"


def read_source(given: Path, choices: Choices = NO_CHOICES) -> Source | None:
    if not (folder := next((each for each in (given, given / FOLDER) if (each / ATTRIBUTES).is_file()), None)):
        return None
    try:
        names = _numbered_names(folder / "classes.txt")
        values = np.loadtxt(folder / ATTRIBUTES, ndmin=2)
        # The archive puts the attributes' names beside the folder, where they are easily left behind.
        lists = [folder.parent / "attributes.txt", folder / "attributes.txt", folder / "attributes/attributes.txt"]
        found = next(filter(Path.is_file, lists), None)
        columns = _numbered_names(found) if found else None
        sheet = Sheet.of_numbers(str(folder / ATTRIBUTES), names, values, columns)
    except (OSError, ValueError) as error:
        raise ZslError(f"{folder} is not a whole CUB folder ({error}). Unpack the archive again.") from error
    return Source(
        folder, photos=(folder / "images").resolve(), sheet=sheet, is_cub=True, origin="the folders in images/"
    )


def _numbered_names(path: Path) -> list[str]:
    pairs = (line.strip().split(maxsplit=1) for line in read_utf8(path).splitlines() if line.strip())
    return [name for _, name in sorted((int(number), name) for number, name in pairs)]


def download() -> Path:
    """Download, check and unpack the official archive, unless that is done. Returns its folder."""
    import pooch

    cache = user_cache()
    unpacked = cache / "cub"
    with locked(cache / "cub.lock"):
        if not unpacked.exists():
            remedy = "Try again, or unpack the archive yourself and give its folder as DATA."
            try:
                archive = Path(pooch.retrieve(URL, f"md5:{MD5}", f"{FOLDER}.tgz", cache, progressbar=True))
                with tempfile.TemporaryDirectory(dir=cache) as scratch, tarfile.open(archive) as tar:
                    # The MD5 vouches for the archive where there is no filter, as in Debian 12's Python.
                    tar.extraction_filter = getattr(tarfile, "data_filter", None)
                    tar.extractall(Path(scratch, "cub"))
                    Path(scratch, "cub").rename(unpacked)
            except ValueError as error:
                raise ZslError(f"The download of {URL} does not have the MD5 {MD5}. {remedy}") from error
            except OSError as error:
                raise TransientError(
                    f"{URL} cannot be downloaded to {cache} ({type(error).__name__}). {remedy}"
                ) from error
            archive.unlink()
    return unpacked / FOLDER
