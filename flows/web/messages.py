"""The JSON that the interface takes and gives. The OpenAPI description is made from these."""

from pydantic import BaseModel, Field


class Health(BaseModel):
    run_id: str


class Overview(Health):
    title: str
    n_classes: int
    n_photos: dict[str, int] = Field(description="By origin: training, test, added or inbox.")
    finds_text: bool = Field(description="Whether the run can find photos by a text.")


class Prediction(BaseModel):
    id: str = Field(description="The file's name.")
    rank: int
    class_name: str = Field(description='"unknown" for a photo of none of the classes.')
    probability: float
    familiarity: float = Field(description="The share of known photos that fit worse.")
    nearest_class: str | None = Field(description="Of an unknown photo, and else null.")
    level: str | None = Field(None, description='With `fall_back`: "class" or that column.')


class Group(BaseModel):
    id: str
    level: str = Field(description="A column of the sheet.")
    name: str = Field(description="The likeliest class's value in it.")
    probability: float


class Classified(Health):
    predictions: list[Prediction]
    groups: list[Group] = Field(description="For photos whose class is in doubt, a coarser answer that is sure.")
    skipped: list[str] = Field(description="The names of the files that are no readable photos.")


class ClassCard(BaseModel):
    class_name: str
    n_photos: int
    examples: list[str] = Field(description="The ids of typical photos.")


class ClassRow(ClassCard):
    sheet: list[tuple[str, str]] = Field(description="Each column's title and value.")
    prose: str


class Classes(BaseModel):
    total: int
    classes: list[ClassCard]


class Photo(BaseModel):
    id: str
    score: float | None
    origin: str
    label: str | None
    predicted: str


class Photos(BaseModel):
    total: int
    photos: list[Photo]


class Choice(ClassCard):
    probability: float | None


class Question(BaseModel):
    id: str
    key: str = Field(description="The photo's content.")
    reason: str
    label: str | None
    suggested: str | None
    alike: int | None = Field(description="The same for unknown photos that look alike.")
    duplicate_of: str | None
    others: list[str] = Field(description="The other frames of its event that seem to show the same.")
    choices: list[Choice] = Field(description="The suggested class, the label and other likely classes.")


class Decided(BaseModel):
    id: str
    label: str = Field(description='A class, or "reject" to drop the photo.')


class Decision(Decided):
    key: str | None = Field(None, description="The question's. If another photo has that id by now, the status is 409.")
    others: list[str] = Field([], description="Further photos that get this label, and lose it with the same undo.")


class Queue(Health):
    counts: dict[str, int] = Field(description="The undecided photos, by reason.")
    n_pending: int = Field(description="The decisions that are not yet published.")
    last: Decided | None = Field(description="The one that an undo would take back.")
    rejection: str = Field(description='The label that drops a photo: "reject", unless a class has that name.')
    reason: str
    offset: int
    questions: list[Question]


class Publication(Health):
    n_published: int
    n_dropped: int = Field(description="Decisions on photos that `zsl add` has given a label since.")
