"""A survey's answers in the MegaDetector format."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import pyarrow as pa

from features.files import write_json
from zsl.data.boxes import frame_id, numbered
from zsl.data.detections import Detected, Detections
from zsl.data.photo_set import EVENT, PhotoSet

WHOLE_FRAME = {"category": "1", "conf": 1.0, "bbox": [0.0, 0.0, 1.0, 1.0]}


def write_classifications(
    path: Path,
    answers: pa.Table,
    frames: PhotoSet,
    detections: Detections | None,
    detected: dict[str, Detected],
    run_id: str,
) -> None:
    """Into the detector's own content, which this changes. Without any, each frame is one detection."""
    content: dict[str, Any] = (
        detections.content if detections else {"detection_categories": {"1": "animal"}, "images": []}
    )
    content["info"] = {"format_version": "1.4"} | (content.get("info") or {})
    content["info"] |= {"earlier_classifier": earlier} if (earlier := content["info"].get("classifier")) else {}
    content["info"]["classifier"] = f"zsl, run {run_id}"
    categories = content["classification_categories"] = content.get("classification_categories") or {}
    key_of = {name: key for key, name in categories.items()}
    by_box, by_file = defaultdict[Any, list[dict[str, Any]]](list), defaultdict[str, dict[str, None]](dict)
    for answer in answers.to_pylist():
        by_box[answer["id"], answer.get("box")].append(answer)
        by_file[answer["id"].rpartition("#")[0]][answer["id"]] = None

    def classify(detection: dict[str, Any], own: list[dict[str, Any]]) -> dict[str, Any]:
        for name in (each["class_name"] for each in own if each["class_name"] not in key_of):
            key_of[name] = str(1 + max((int(key) for key in categories if key.isdecimal()), default=-1))
            categories[key_of[name]] = name
        if detection.get("classifications"):
            detection["earlier_classifications"] = detection["classifications"]
        pairs = [[key_of[each["class_name"]], round(each["probability"], 4)] for each in own]
        detection.update(classifications=pairs, zsl_checked=own[0]["checked"])
        return detection

    for id, event in zip(frames.ids, frames.metadata[EVENT], strict=True):
        whole = by_box.get((id, None))
        if detections and id in detected:
            image = content["images"][detected[id].place]
            for number, box in numbered(detected[id].boxes):
                if own := by_box.get((frame_id(id, box), number)):
                    classify(image["detections"][box.place], own)
            if whole and whole[0]["checked"]:  # Someone has labelled a frame in which the detector found nothing.
                category = next(iter(content["detection_categories"]))
                image["detections"].append(classify(WHOLE_FRAME | {"category": category}, whole))
        elif not detections:
            clips = [
                classify(WHOLE_FRAME | {"frame_number": int(each.rpartition("#")[2])}, by_box[each, None])
                for each in by_file.get(id, ())
            ]
            found = [classify(dict(WHOLE_FRAME), whole)] if whole else clips
            content["images"].append(
                image := {"file": id} | ({"detections": found} if found else {"failure": "zsl cannot read it"})
            )
        else:
            continue
        if "event" in answers.column_names:
            image["zsl_event"] = event
    write_json(path, content)
