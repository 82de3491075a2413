"""A survey's table of what was seen, where and when: a row for each event and class."""

from collections import Counter, defaultdict
from datetime import datetime
from typing import Any

import pyarrow as pa

from zsl.data.events import folder_of
from zsl.data.photo_set import EVENT, TAKEN, PhotoSet

COLUMNS = {
    "event": pa.string(),
    "class_name": pa.string(),
    "probability": pa.float32(),
    "count": pa.int64(),
    "n_photos": pa.int64(),
    "start": pa.timestamp("s"),
    "end": pa.timestamp("s"),
    "checked": pa.bool_(),
    "folder": pa.string(),
}


def first_answers(answers: pa.Table, frames: PhotoSet) -> list[tuple[int, dict[str, Any]]]:
    """The rows of rank 1, each with the row of its photo or video among the frames."""
    row_of = {id: row for row, id in enumerate(frames.ids)}
    firsts = answers.filter(answers["rank"].to_numpy() == 1).to_pylist()
    return [(row_of[each["id"] if each["id"] in row_of else each["id"].rpartition("#")[0]], each) for each in firsts]


def sightings(answers: pa.Table, frames: PhotoSet, nothing: set[str]) -> pa.Table:
    """An event has a row for one of the classes in `nothing`, such as "empty", only if it has no other."""
    events = defaultdict[str, dict[str, list[tuple[int, dict[str, Any]]]]](lambda: defaultdict(list))
    for row, answer in first_answers(answers, frames):
        events[frames.metadata[EVENT][row]][answer["class_name"]].append((row, answer))
    # Without zsl's own metadata, and without what differs in every frame, such as its file's name.
    columns: dict[str, Any] = {"folder": list(map(folder_of, frames.ids))} | {
        title: cells
        for title, cells in frames.metadata.items()
        if title == title.lower() and title not in COLUMNS.keys() - {"folder"}
        if len(set(cells)) < len(frames) or len(events) == len(frames)
    }
    rows = []
    taken = frames.metadata.get(TAKEN, [""] * len(frames))
    for event, classes in events.items():
        for name in sorted(classes.keys() - nothing or classes):
            own, counts = [row for row, _ in classes[name]], Counter(each["id"] for _, each in classes[name])
            times = sorted(datetime.fromisoformat(taken[row][:19]) for row in own if taken[row])
            rows.append(
                {
                    title: "; ".join(dict.fromkeys(filter(None, (cells[row] for row in own)))) or None
                    for title, cells in columns.items()
                }
                | {
                    "event": event,
                    "class_name": name,
                    "probability": max(each["probability"] for _, each in classes[name]),
                    "count": 0 if name in nothing else max(counts.values()),
                    "n_photos": len(counts),
                    "start": times[0] if times else None,
                    "end": times[-1] if times else None,
                    "checked": (all if name in nothing else any)(each["checked"] for _, each in classes[name]),
                }
            )
    return pa.Table.from_pylist(rows, pa.schema(COLUMNS | dict.fromkeys(sorted(columns), pa.string())))
