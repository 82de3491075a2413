"""Photos that releases up to 0.3 knew by their files' digests, under the keys of their subjects.

A frame's first box had the frame's key and id, and each further box a number after "#". A photo whose file is not at
hand keeps its digest, in the run and in the log alike, until the file is met again.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from features.file_digests import DIGEST_LENGTH, has_pairs, pictures_of
from zsl.data.boxes import Box, boxes_of
from zsl.data.decisions import Decision
from zsl.data.labels import Statement
from zsl.data.photo_set import BOX, IN_FRAME, PhotoSet
from zsl.data.subjects import Subject, picture_of

FEATURES = "features"


def has_file_digest(key: str) -> bool:
    """Texts go by such a digest still, so a photo must also have a file."""
    return len(picture_of(key)) == DIGEST_LENGTH


def pictures_by_digest(workspace: Path, files: Mapping[str, Iterable[str | Path]]) -> dict[str, str]:
    """The pictures' keys that can be found. `files` says where each digest's file may be."""
    paths = {digest: [Path(file) for file in own if file] for digest, own in files.items()}
    return pictures_of(workspace / FEATURES, paths) if paths else {}


def present_key(key: str, pictures: Mapping[str, str], box: Box) -> str:
    return Subject(pictures.get(picture_of(key), picture_of(key)), box.detection.area).key


def with_present_keys(photos: PhotoSet, workspace: Path) -> PhotoSet:
    pairs, is_known = zip(photos.keys, photos.files, strict=True), has_pairs(workspace / FEATURES)
    if not (old := {picture_of(key): [file] for key, file in pairs if (file or is_known) and has_file_digest(key)}):
        return photos
    pictures, ids = pictures_by_digest(workspace, old), list(photos.ids)
    if BOX in photos.metadata:
        ids = [frame or id for frame, id in zip(photos.metadata[IN_FRAME], ids, strict=True)]
    keys = [present_key(key, pictures, box) for key, box in zip(photos.keys, boxes_of(photos), strict=True)]
    return photos.having(keys=keys, ids=ids)


def with_present_subjects(statements: list[Statement], workspace: Path) -> list[Statement]:
    """The statements, with the keys of the pictures that have been met since the log was converted."""
    if not has_pairs(workspace / FEATURES):
        return statements
    pictures = pictures_by_digest(
        workspace, {picture_of(e.subject): [] for e in statements if has_file_digest(e.subject)}
    )
    return [
        replace(each, subject=pictures[digest] + each.subject[len(digest) :])
        if (digest := picture_of(each.subject)) in pictures
        else each
        for each in statements
    ]


def with_present_table_keys(decisions: Sequence[Decision], workspace: Path) -> list[Decision]:
    """The rows of an old review, which were all on whole frames."""
    old: dict[str, list[str]] = {each.key: [] for each in decisions if has_file_digest(each.key)}
    pictures = pictures_by_digest(workspace, old)
    return [each._replace(key=pictures.get(each.key, each.key)) for each in decisions]
