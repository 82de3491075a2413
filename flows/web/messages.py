"""The JSON that the interface takes and gives. The OpenAPI description is made from these."""

from typing import Any

from pydantic import BaseModel, Field


class Health(BaseModel):
    run_id: str


class Overview(Health):
    title: str
    n_classes: int
    n_without_photos: int
    n_photos: dict[str, int] = Field(description="By origin: training, test, added or inbox.")
    n_events: int | None = Field(description="If the inbox is a survey.")
    n_frames: int | None
    finds_text: bool = Field(description="Whether the run can find photos by a text.")


class Prediction(BaseModel):
    id: str = Field(description="The file's name.")
    rank: int
    class_name: str = Field(description='"unknown" for a photo of none of the classes.')
    probability: float
    familiarity: float = Field(description="The share of known photos that fit worse.")
    nearest_class: str | None = Field(description="Of an unknown photo, and else null.")
    accepted: bool | None = Field(None, description="With `accept`: whether this answer needs no person.")
    level: str | None = Field(None, description='With `fall_back`: "class" or that column.')


class Group(BaseModel):
    id: str
    level: str = Field(description="A column of the sheet.")
    name: str = Field(description="The likeliest class's value in it.")
    probability: float


class Classified(Health):
    predictions: list[Prediction]
    groups: list[Group] = Field(description="For photos whose class is in doubt, a coarser answer that is sure.")
    labels: dict[str, str] = Field({}, description="By name, if asked for.")
    keys: dict[str, str] = Field({}, description="The photos' keys by name, along with `labels`.")
    skipped: list[str] = Field(description="The names of the files that are no readable photos.")


class ClassCard(BaseModel):
    class_name: str
    n_photos: int
    examples: list[str] = Field(description="The ids of typical photos.")


class ClassRow(ClassCard):
    sheet: list[tuple[str, str]] = Field(description="Each column's title and value.")
    prose: str


class FoundClass(ClassCard):
    found_in: str | None = Field(description="Where it has the words of the search, if its name does not.")


class Classes(BaseModel):
    total: int
    classes: list[FoundClass]


class Shown(BaseModel):
    id: str
    box: int | None = Field(None, description="Its number in the answers. Default: the boxes that were asked about.")
    key: str | None = Field(None, description="The subject's. If another photo has that id by now, the status is 409.")


class Photo(Shown):
    score: float | None
    origin: str
    label: str | None = Field(description="A waiting decision counts.")
    predicted: str
    event: str | None
    is_unknown: bool = Field(description="Whether it fits none of the classes. `predicted` is then the nearest.")


class Photos(BaseModel):
    total: int
    photos: list[Photo]
    fits_badly: bool = Field(description="Whether even the best photo is unlikely to show what the text says.")


class Choice(ClassCard):
    probability: float | None


class Question(Shown):
    reason: str
    label: str | None
    suggested: str | None
    alike: int | None = Field(description="The same for unknown photos that look alike.")
    duplicate_of: str | None
    others: list[str] = Field(description="The other frames of its event that seem to show the same.")
    subjects: list[Shown] = Field(description="Each photo or box that is asked about, in this frame and the others.")
    event: str | None
    stills: list[dict[str, Any]] = Field([], description="With boxes or events: every frame of it, with its boxes.")
    choices: list[Choice] = Field(description="The suggested class, the label and other likely classes.")


class OneDecision(Shown):
    label: str | None = Field(description='A class, "reject" to drop the photo, or null to return it to the inbox.')
    was: str | None = Field(
        None, description="The label that was shown, or null. If a third label stands by now, that is a conflict."
    )
    is_new: bool = Field(False, description="Whether the label may be a new class.")
    undecided: bool = Field(False, description="With `was`: a decision to keep that label is a conflict too.")
    n_animals: int | None = Field(
        None, ge=1, le=100_000, description="With `key`: this frame's event has so many of the class."
    )
    is_missed: bool | None = Field(None, description="With `n_animals`: whether they are animals that have no box.")


class Decision(OneDecision):
    others: list[Shown | str] = Field([], description="Further photos, or their ids, for which all of this holds.")


class Refused(Shown):
    problem: str
    may_overrule: bool = Field(description="Whether it would be kept if it were sent again with `label` as `was`.")
    label: str | None = Field(description="The label that someone else has given.")


class Kept(BaseModel):
    batches: list[str]
    conflicts: list[Refused]


class TakingBack(BaseModel):
    batch: str = Field(description="As a decision gave it, or a `time` of the history.")
    key: str | None = Field(None, description="Only its decision on this subject.")


class TakenBack(BaseModel):
    batch: str | None = Field(description="Of the undo. Null if nothing was left to undo.")
    redo: list[OneDecision] = Field(description="The decisions that would take the undo back.")
    n_overruled: int = Field(description="The photos on which a newer decision stays.")


class Holding(BaseModel):
    reviewer: str = Field(max_length=100)
    keys: list[str]


class Decided(BaseModel):
    id: str
    label: str | None
    batch: str = Field(description="The same for the decisions that one request made.")


class Undoing(BaseModel):
    id: str | None = Field(None, description="Take back the last decision on this photo.")
    batch: str | None = Field(None, description="Take back the decisions of this batch.")
    key: str | None = Field(None, description="With `time`: take back that decision of the history, published or not.")
    time: int | None = None


class Pending(BaseModel):
    n_pending: int = Field(description="The photos whose decisions are not yet published.")
    last: Decided | None = Field(description="The one that an undo would take back.")
    rejection: str = Field(description='The label that drops a photo: "reject", unless a class has that name.')
    version: str = Field(description="It changes whenever a label does.")


class Queue(Health, Pending):
    counts: dict[str, int] = Field(description="The undecided photos, by reason.")
    n_open: int = Field(description="The inbox's questions that still need a person.")
    accuracy: str = Field(description="The run's headline figure, in words.")
    accepting: str | None = Field(description="With `zsl web --accept`: what is accepted, or what that takes.")
    is_whole: bool = Field(description="If not, some reasons have no count yet.")
    reason: str
    offset: int
    questions: list[Question]


class Suggested(BaseModel):
    class_name: str
    n_photos: int = Field(description="The undecided ones that the model gives to it.")


class Alike(BaseModel):
    suggested: ClassCard | None
    rivals: list[ClassCard] = Field(description="The classes that these photos are likeliest to be otherwise.")
    total: int
    photos: list[Shown]


class Grid(Health):
    classes: list[Suggested] = Field(description="All that have such photos, those to ask about first.")
    groups: list[Alike]
    n_held: int = Field(description="The photos that are left out, as other reviewers are looking at them.")
    limit: int
    most_classes: int


class Past(Shown):
    name: str = Field(description="The photo's id at the time.")
    event: str | None = Field(description="That of the inbox which it is in.")
    count: int = Field(description="The number of a count or of missed animals, and else 0.")
    time: int = Field(description="In microseconds since 1970.")
    label: str | None
    before: str | None
    batch: str | None = Field(description="Null once it is published.")
    stands: bool = Field(description="Whether it is the last decision on its photo.")


class History(BaseModel):
    total: int
    decisions: list[Past]


class Renaming(BaseModel):
    old: str
    new: str = Field(description="If another class has this name, the two are merged.")


class NewClass(BaseModel):
    name: str


class Addition(BaseModel):
    addition: str = Field(description="The `run_id` that the change gave.")
    stands: bool = Field(description="False takes it back, and true restores it.")


class Names(BaseModel):
    text: str = Field(description="A name on each line, or one line with commas between the names.")


class Publication(Health):
    n_published: int
    n_dropped: int = Field(description="Decisions on photos that `zsl add` has given a label since.")
    gained: dict[str, int] = Field(description="How many photos each class has gained.")
    lost: dict[str, int] = Field(description="How many photos each class has lost.")
    new_classes: list[str]
    estimate_before: float | None = Field(description="The accuracy on new photos.")
    estimate: float | None
    is_refitted: bool = Field(description="If not, so little has changed that the fit was kept.")


class Job(BaseModel):
    number: int
    id: str = Field(description="Unlike `number`, it is not used again after a restart.")
    title: str
    step: str = "Waiting for other work on this workspace"
    share: float = 0
    is_done: bool = False
    problem: str | None = None
    result: Publication | None = None


class State(BaseModel):
    run_id: str | None
    job: Job | None
