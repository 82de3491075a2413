"""A survey's answers in the MegaDetector format."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from features.files import write_json
from features.video import clip_of, is_video
from zsl.data.boxes import kind_by_name
from zsl.data.catalogue import Catalogue
from zsl.data.detections import Detected, Detections
from zsl.data.frames import Answer, Frame, State
from zsl.names import name_key

WHOLE_FRAME = [0.0, 0.0, 1.0, 1.0]
ANIMAL = "animal"
DESCRIPTIONS = "classification_category_descriptions"
# SpeciesNet's descriptions, which Timelapse shows as a taxonomy, have an id, these ranks and a name.
RANKS = ("class", "order", "family", "genus", "species")

Json = dict[str, Any]


def write_classifications(
    path: Path,
    frames: Sequence[Frame],
    detections: Detections | None,
    detected: Mapping[str, Detected],
    catalogue: Catalogue,
    run_id: str,
    has_events: bool,
) -> None:
    """Into the detector's own content, which this changes. Without any, each frame with a class is one detection."""
    content: Json = detections.content if detections else {"detection_categories": {"1": ANIMAL}, "images": []}
    content["info"] = {"format_version": "1.4"} | (content.get("info") or {})
    content["info"] |= {"earlier_classifier": earlier} if (earlier := content["info"].get("classifier")) else {}
    content["info"]["classifier"] = f"zsl, run {run_id}"
    results = Results(content, catalogue)
    for frame in frames:
        if frame.id in detected:
            image = content["images"][detected[frame.id].place]
        elif detections:
            continue
        else:
            content["images"].append(image := {"file": frame.id, "detections": []})
        results.fill(image, frame)
        image |= {"zsl_event": frame.event} if has_events else {}
    write_json(path, content)


class Results:
    def __init__(self, content: Json, catalogue: Catalogue) -> None:
        self._content, self._catalogue = content, catalogue
        self._classes = content["classification_categories"] = content.get("classification_categories") or {}
        self._key_of = {name: key for key, name in self._classes.items()}

    def fill(self, image: Json, frame: Frame) -> None:
        """A frame that is blank, rejected or failed gains no detection."""
        for answer in frame.answers:
            if answer.box.detection.area:
                image["detections"][answer.box.detection.place] |= self._classified(answer, image)
            elif answer.state.is_sighting:
                image["detections"].append(self._whole(answer, frame) | self._classified(answer, {}))
            elif answer.checked:
                image |= {"zsl_finding": answer.state.value, "zsl_checked": True}
        image |= {"zsl_counts": dict(frame.counts)} if frame.counts else {}
        if frame.state is State.FAILED:
            image |= {"earlier_detections": image["detections"]} if image["detections"] else {}
            image |= {"failure": f"zsl: {frame.failure}", "detections": None}  # The format allows no others.
        if is_video(frame.file):
            _describe_video(image, frame)

    def _whole(self, answer: Answer, frame: Frame) -> Json:
        kinds = self._content["detection_categories"]
        kind = answer.state.value if answer.state in (State.PERSON, State.VEHICLE) else ""
        key = next((key for key, name in kinds.items() if kind_by_name(str(name)) == kind), None)
        found = {"category": key or _added(kinds, kind or ANIMAL), "conf": 1.0, "bbox": WHOLE_FRAME}
        found |= {"zsl_count": answer.n_missed} if answer.n_missed else {}
        return found | ({"frame_number": answer.box.detection.frame or 0} if is_video(frame.file) else {})

    def _classified(self, answer: Answer, image: Json) -> Json:
        earlier = image and image["detections"][answer.box.detection.place].get("classifications")
        pairs = [[self._key(each["class_name"]), round(each["probability"], 4)] for each in answer.ranks]
        own = {"classifications": pairs, "zsl_checked": answer.checked}
        return own | ({"earlier_classifications": earlier} if earlier else {})

    def _key(self, name: str) -> str:
        if name not in self._key_of:
            self._key_of[name] = _added(self._classes, name)
            if isinstance(descriptions := self._content.get(DESCRIPTIONS), dict):
                descriptions[self._key_of[name]] = self._described(name, descriptions)
        return self._key_of[name]

    def _described(self, name: str, others: Json) -> str:
        if not any(str(each).count(";") == len(RANKS) + 1 for each in others.values()):
            return name
        row = self._catalogue.classes.get(name)
        cells = {name_key(title): cell for title, cell in row.cells.items()} if row else {}
        parts = ["", *(cells.get(rank, "").lower() for rank in RANKS), name]
        return ";".join(part.replace(";", ",") for part in parts)


def _added(categories: Json, name: str) -> str:
    """Return the key under which the name has joined the categories."""
    key = str(1 + max((int(key) for key in categories if key.isdecimal()), default=-1))
    categories[key] = name
    return key


def _describe_video(image: Json, frame: Frame) -> None:
    """Timelapse drops a video that lacks these two."""
    from features.decode import BrokenPhoto

    try:
        image["frame_rate"] = image.get("frame_rate") or clip_of(Path(frame.file)).rate
    except BrokenPhoto:
        image["frame_rate"] = -1.0  # as the format has it for a video that failed
    numbers = {each["frame_number"] for each in image["detections"] or ()}
    numbers |= {number for each in frame.answers if (number := each.box.detection.frame) is not None}
    image["frames_processed"] = sorted(numbers.union(image.get("frames_processed") or ()))
