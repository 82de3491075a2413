"""A detector's results in the MegaDetector format, and which photo each entry is about."""

import logging
import math
import os
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from features.cuts import Area
from features.errors import ZslError
from features.pictures import picture_key
from features.video import is_video
from zsl.data.cards import is_telling
from zsl.data.documents import check_writable, parse_json
from zsl.data.sheets.grid import read_text
from zsl.names import name_key

log = logging.getLogger("zsl")

MAX_BYTES = 10**9
MAX_SHARE = 1.5  # A box may reach a little beyond its picture. Beyond this it is in pixels.
FORMAT = 'The MegaDetector format has "images", each with "file" and "detections", and "detection_categories".'

Parts = tuple[str, ...]


class Detection(NamedTuple):
    area: Area | None  # None for a whole frame
    kind: str = ""  # the key of the detector's category, such as "animal"
    confidence: float = 1.0
    place: int = 0  # among its entry's detections
    frame: int | None = None  # of a video


class Detected(NamedTuple):
    place: int  # among the file's images
    boxes: list[Detection]  # those above the threshold, the largest first
    doubt: float  # the highest confidence among the others


@dataclass(frozen=True)
class Detections:
    path: Path
    content: dict[str, Any]
    threshold: float

    @staticmethod
    def read(path: Path, threshold: float) -> "Detections":
        if not path.is_file():
            raise ZslError(f"{path}: no such file. `--boxes` takes a detector's results in the MegaDetector format.")
        if path.stat().st_size > MAX_BYTES:
            raise ZslError(f"{path} has more than {MAX_BYTES:,} bytes, the limit for boxes. Split the survey.")
        remedy = "Export the detector's results again."
        content = parse_json(path, read_text(path, None), remedy)
        check_writable(path, content, remedy)  # Answers are written into a copy of it.
        if isinstance(content, dict) and "images" not in content and isinstance(content.get("predictions"), list):
            content = _of_speciesnet(path, content["predictions"])
        for key, kind in (("images", list), ("detection_categories", dict)):
            if not (isinstance(content, dict) and isinstance(content.get(key), kind)):
                raise ZslError(f'{path} has no "{key}". {FORMAT} Export the results in that format.')
        for key in ("info", "classification_categories"):
            if not isinstance(content.get(key) or {}, dict):
                raise ZslError(f'{path}: "{key}" is no object, as the MegaDetector format has it. {remedy}')
        return Detections(path, content, threshold)

    def of(self, files: Mapping[str, str]) -> tuple[dict[str, Detected], dict[str, str]]:
        """By id, for the photos that have these files. Also the reason for each of which nothing is known."""
        try:
            places = self._matched(files)
            found = {id: self._detected(places[id]) if id in places else f"{self.path.name} lacks it" for id in files}
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            problem = f"an entry lacks {error}" if isinstance(error, KeyError) else error
            raise ZslError(f"{self.path} is not whole ({problem}). {FORMAT} Export it again.") from error
        if files and not places:
            named = next((f'names "{each["file"]}"' for each in self.content["images"]), "names no photo")
            raise ZslError(
                f"{self.path} {named}, and none of its paths fits a photo such as {next(iter(files.values()))}. Give "
                "the results of these photos, with their folders as the detector saw them."
            )
        reasons = {id: each for id, each in found.items() if isinstance(each, str)}
        return {id: each for id, each in found.items() if not isinstance(each, str)}, reasons

    def _matched(self, files: Mapping[str, str]) -> dict[str, int]:
        """A photo's path must end as an entry's does below the entries' common folder, so a survey may be moved."""
        paths = [_parts(image["file"]) for image in self.content["images"]]
        depth = _n_shared([each[:-1] for each in paths])
        places = defaultdict[Parts, list[int]](list)
        for place, path in enumerate(paths):
            places[path[depth:]].append(place)
        claims = defaultdict[int, list[tuple[int, str]]](list)
        for id, file in files.items():
            own = _parts(file)
            if not (tail := next((own[start:] for start in range(len(own)) if own[start:] in places), None)):
                continue
            first, *others = places[tail]
            if any(self.content["images"][each] != self.content["images"][first] for each in others):
                raise ZslError(f'{self.path} has two entries for "{self.content["images"][first]["file"]}". Keep one.')
            claims[first].append((_n_shared([own[::-1], paths[first][::-1]]), id))
        fits = {}
        for place, claimants in claims.items():
            (most, id), *rivals = sorted(claimants, reverse=True)
            if rivals and rivals[0][0] == most:
                raise ZslError(
                    f'{self.path}: "{self.content["images"][place]["file"]}" may be {files[id]} or '
                    f"{files[rivals[0][1]]}. Give only the folder that the detector saw, or run it on both."
                )
            fits[id] = place, most - (len(paths[place]) - depth)
        # A photo that shares less of the common folder than others do is another camera's, with the same name.
        n_kept = max((n_shared for _, n_shared in fits.values()), default=0)
        matched = {id: place for id, (place, n_shared) in fits.items() if n_shared == n_kept}
        n_folders = sum(map(is_telling, {each[depth] for each in paths if len(each) > depth + 1}))
        for id, place in list(matched.items())[:: max(1, len(matched) - 1)]:
            kept, lost = paths[place][depth - n_kept : -1], paths[place][: depth - n_kept]
            self._check_folder(self.content["images"][place]["file"], files[id], kept, lost, n_folders)
        return matched

    def _check_folder(self, entry: str, file: str, kept: Parts, lost: Parts, n_folders: int) -> None:
        """Refuse an entry that is of another camera's photo, since cameras name their files and folders alike.

        The two paths end in the folders `kept`, and the entry has the folders `lost` above those. `n_folders` counts
        the folders into which the entries part. Only the root of a survey may have had another name.
        """
        spelt = [part for part in entry.replace("\\", "/").split("/") if part not in ("", ".", "..")]
        beside = Path(*Path(file).parts[: -len(kept) - 2], *spelt[-len(kept) - 2 :]) if lost else ""
        # Unlike pathlib, this takes a name that is too long for one that is not there.
        own = next(filter(os.path.isfile, [self.path.parent / entry.replace("\\", "/"), beside]), None)
        if own and Path(file).is_file():
            is_same = Path(own).samefile(file) or picture_key(Path(own)) == picture_key(Path(file))
            reason = "" if is_same else f"it is {own}, which is another picture"
        elif not any(map(is_telling, lost)):
            reason = ""
        elif any(map(is_telling, kept)) and (n_folders > 1 or PureWindowsPath(entry).anchor):
            reason = ""
            log.info('%s: "%s" is taken to be %s.', self.path, entry, file)
        else:
            reason = "their cameras' folders differ"
        if reason:
            raise ZslError(
                f'{self.path} names "{entry}", and none of its paths fits a photo such as {file}: {reason}. Give the '
                "results of these photos or, if their folder was renamed, write its new name in that file."
            )

    def _detected(self, place: int) -> Detected | str:
        image, kinds = self.content["images"][place], self.content["detection_categories"]
        if image.get("failure") or image.get("detections") is None:
            return f"the detector failed on it ({image.get('failure') or 'no detections'})"
        found = []
        for number, each in enumerate(image["detections"]):
            left, top, width, height = area = tuple(map(float, each["bbox"]))
            confidence, where = float(each["conf"]), f'{self.path}, "{image["file"]}"'
            if max(area) > MAX_SHARE or confidence > 1:
                raise ZslError(
                    f"{where}: the box is in pixels, or its confidence above 1. Export boxes as shares of the "
                    "picture: left, top, width and height, from 0 to 1."
                )
            if not math.isfinite(sum(area) + confidence) or min(width, height) < 0:
                raise ZslError(f"{where}: {each['bbox']} is no box. Export the detector's results again.")
            frame = int(each["frame_number"]) if is_video(image["file"]) else None
            found.append(
                Detection((left, top, width, height), name_key(kinds[str(each["category"])]), confidence, number, frame)
            )
        boxes = sorted(
            (each for each in found if each.confidence > self.threshold),
            key=lambda each: -math.prod((each.area or ())[2:]),
        )
        return Detected(
            place, boxes, max([0, *(each.confidence for each in found if each.confidence <= self.threshold)])
        )


def _of_speciesnet(path: Path, predictions: list[Any]) -> dict[str, Any]:
    """Return SpeciesNet's results in the MegaDetector format, whose detector it runs. Its own classes are left out."""
    images = []
    for each in predictions:
        if not (isinstance(each, dict) and "filepath" in each):
            raise ZslError(f'{path}: a prediction has no "filepath". Export SpeciesNet\'s results again.')
        has_failed = "DETECTOR" in str(each.get("failures")) or "detections" not in each
        result = {"failure": "SpeciesNet has no boxes"} if has_failed else {"detections": each["detections"]}
        images.append({"file": each["filepath"]} | result)
    return {"images": images, "detection_categories": {"1": "animal", "2": "person", "3": "vehicle"}}


def _n_shared(paths: list[Parts]) -> int:
    """How many parts all start with."""
    return sum(1 for _ in takewhile(lambda parts: len(set(parts)) == 1, zip(*paths, strict=False)))


def _parts(path: str) -> Parts:
    """Letter case is left out, since Windows ignores it."""
    return tuple(name_key(part) for part in path.replace("\\", "/").split("/") if part not in ("", ".", ".."))
