"""A survey's frames with what each one shows. Every output of a survey is made from these."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import Enum
from typing import Any

from zsl.data.boxes import Box
from zsl.data.photo_set import EVENT, TAKEN, PhotoSet
from zsl.names import name_key

# Of a survey's metadata, beside those of `photo_set`.
CAMERA, SITE = "Camera", "Site"
ZONE = "Zone"  # the clock's offset from UTC, if the file or the table says
LENGTH = "Length"  # of a video, in seconds
SET_BACK = "Set back"  # for the first frame after a clock was set back, the time of the frame before it
FAILURE = "Failure"  # why the frame, or a part of a video, has no answer
DOUBT = "Doubt"  # the detector's highest confidence in a box that does not count


class State(Enum):
    """What an answer says, apart from any class's name."""

    NAMED = "named"  # a class of the catalogue
    UNKNOWN = "unknown"  # something that fits no class
    PERSON = "person"
    VEHICLE = "vehicle"
    FAILED = "failed"
    REJECTED = "rejected"
    EMPTY = "empty"

    @property
    def is_sighting(self) -> bool:
        return self not in (State.FAILED, State.REJECTED, State.EMPTY)


@dataclass(frozen=True, slots=True)
class Answer:
    """What one box shows, or a whole frame."""

    id: str  # of its frame. A video's frame has its number after "#".
    key: str  # of its subject. It is "" unless someone has labelled anything, or the survey is the inbox's.
    box: Box
    state: State
    label: str  # the likeliest class, which `--by` and `--fall-back` may answer with its group
    ranks: Sequence[Mapping[str, Any]]  # its rows in the table of answers, the likeliest first
    checked: bool = False
    n_missed: int = 0  # if it is a person's word on animals that have no box, how many they are
    is_guess: bool = True  # False where the detector has only found no box, so that nobody need check it

    @property
    def name(self) -> str:
        return self.ranks[0]["class_name"]

    @property
    def probability(self) -> float:
        return self.ranks[0]["probability"]


@dataclass(frozen=True, slots=True)
class Frame:
    """A photo or a video."""

    id: str
    file: str
    about: Mapping[str, str]  # its metadata, with the columns of the table that names it
    picture: str = ""  # its file's key, where its answers have keys
    answers: Sequence[Answer] = ()  # none if it failed
    counts: Mapping[str, int] = field(default_factory=dict)  # by class, a person's count for its whole event

    @property
    def event(self) -> str:
        return self.about[EVENT]

    @property
    def camera(self) -> str:
        return self.about.get(CAMERA, "")

    @property
    def site(self) -> str:
        return self.about.get(SITE, "")

    @property
    def failure(self) -> str:
        return self.about.get(FAILURE, "")

    @property
    def start(self) -> datetime | None:
        return time_of(self.about.get(TAKEN, ""))

    @property
    def end(self) -> datetime | None:
        return (start := self.start) and start + timedelta(seconds=int(self.about.get(LENGTH, 0)))

    @property
    def state(self) -> State:
        """The weightiest of its answers' states. A video that is cut short is not empty unless a person says so."""
        states = {each.state for each in self.answers}
        if self.failure and not any(each.checked for each in self.answers):
            states.add(State.FAILED)
        return next((state for state in State if state in states), State.FAILED)


def time_of(taken: str) -> datetime | None:
    """Return the time in a cell of the metadata `TAKEN`, which also names the camera."""
    return datetime.fromisoformat(taken[:19]) if taken else None


def column(frames: PhotoSet, title: str) -> list[str]:
    """Return a column of the metadata, which is blank if the frames lack it."""
    return list(frames.metadata[title]) if title in frames.metadata else [""] * len(frames)


def in_one_spelling(frames: PhotoSet, title: str) -> list[str]:
    """Return a column of the metadata, with each value as it is first spelt."""
    spelling = dict[str, str]()
    return [spelling.setdefault(name_key(cell), cell) for cell in column(frames, title)]


def file_id(id: str, box: Box) -> str:
    """Return the id of the photo or video that a row is of."""
    return id if box.detection.frame is None else id.rpartition("#")[0]
