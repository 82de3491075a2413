"""The options of the commands that use a published run: inbox, review, find and export."""

from dataclasses import dataclass

from features.errors import ZslError
from zsl.options import (
    AcceptOptions,
    ClassifyOptions,
    DeviceOptions,
    EventOptions,
    HardwareOptions,
    SmallOptions,
    UnknownOptions,
    WorkspaceOptions,
    option,
)

INBOX_HELP = "The folder of photos to classify. Default: the workspace's last inbox."
UNKNOWN, LABEL, DUPLICATE, UNCERTAIN, NO_BOX = REASONS = ("unknown", "label", "duplicate", "uncertain", "empty")
AUDIT, ACCEPTED = "audit", "accepted"
TEXT_HELP = 'What the photos show, such as "a yellow bird on a feeder".'
CLASS_HELP = "Rank by the probability of this class."
ZSL, ONNX = "zsl", "onnx"


@dataclass(frozen=True, kw_only=True)
class InboxOptions(AcceptOptions, EventOptions, UnknownOptions, WorkspaceOptions, HardwareOptions):
    inbox: str | None = option(None, INBOX_HELP)
    top: int = option(ClassifyOptions.top, "Classes to list per photo.", least=1)


@dataclass(frozen=True, kw_only=True)
class ReviewOptions(AcceptOptions, UnknownOptions, DeviceOptions):
    reason: str | None = option(
        None, "Only the rows with this reason. audit draws a random sample of the inbox.", (*REASONS, AUDIT)
    )
    top: int | None = option(None, "The most rows to give. Default: all, or enough for an audit.", least=1)


@dataclass(frozen=True, kw_only=True)
class FindOptions(HardwareOptions):
    text: str | None = option(None, TEXT_HELP)
    like: str | None = option(None, "Rank by likeness to this photo: a file, or the id of a stored one.")
    class_: str | None = option(None, CLASS_HELP)
    top: int = option(20, "The most photos to give.", least=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        given = [each for each in (self.text, self.like, self.class_) if each is not None]
        if len(given) != 1 or not isinstance(given[0], str) or not given[0].strip():
            raise ZslError("Give one thing to find photos by: a text, `--like PHOTO` or `--class NAME`.")


@dataclass(frozen=True, kw_only=True)
class ExportOptions(SmallOptions, AcceptOptions):
    format: str = option(ZSL, "zsl is for `zsl.load` on any machine, and onnx for programs without torch.", [ZSL, ONNX])
