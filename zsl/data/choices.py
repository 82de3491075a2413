"""What a user says of DATA that its files cannot, and the refusal that asks for it."""

import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from features.errors import ZslError
from zsl.names import listing, name_key, suggestion
from zsl.options import ANNOTATIONS, FOLDERS, AddOptions, LabelOptions, absolute, split_data_role

FILES_IN_DATA = ("attributes", "split", "boxes", "inbox_boxes", "labels")  # options whose files may lie among photos


class Remedy(NamedTuple):
    """One way to settle a doubt: the options to add, and perhaps other DATA."""

    when: str  # 'the classes are in "species"'
    data_column: tuple[str, ...] = ()
    labels_from: str | None = None
    column: tuple[str, ...] = ()  # of the sheet
    data: Path | None = None
    is_usual: bool = False  # whether it gives the reading that the doubt has stopped

    def flags(self) -> list[str]:
        pairs = [*(("--data-column", each) for each in self.data_column), *(("--column", each) for each in self.column)]
        pairs += [("--labels-from", self.labels_from)] if self.labels_from else []
        return [word for pair in pairs for word in pair]

    def keywords(self) -> str:
        roles = (("data_column", self.data_column), ("column", self.column))
        given = {name: dict(each.rsplit("=", 1) for each in own) for name, own in roles if own}
        others = {"data": self.data and str(self.data), "labels_from": self.labels_from}
        return ", ".join(f"{name}={each!r}" for name, each in (others | given).items() if each)


FOR_FOLDERS = Remedy("the folders are the classes", labels_from=FOLDERS)
FOR_ANNOTATIONS = Remedy("the annotations give the classes", labels_from=ANNOTATIONS)


class Doubt(ZslError):
    """DATA or the sheet can be read in several ways. The message ends with a command for each."""

    def __init__(
        self, problem: str, remedies: Sequence[Remedy] = (), is_plainly_wrong: bool = False, data: object = None
    ) -> None:
        super().__init__(problem)
        self.remedies = list(dict.fromkeys(remedies))
        self.is_plainly_wrong = is_plainly_wrong  # so that not even a schedule goes on
        self.data = data if isinstance(data, Path) else None  # the DATA that is in doubt

    def __str__(self) -> str:
        return "\n".join([super().__str__(), *(f"If {each.when}, give {each.keywords()}" for each in self.remedies)])

    def with_flags(self, command: Sequence[str] = ()) -> str:
        """Return the message with each remedy as a whole command: `command` amended, by default `zsl check DATA`."""
        command = command or (["zsl", "check", str(self.data)] if self.data else [])
        lines = (f"If {each.when}:\n  {shlex.join(self._amended(command, each))}" for each in self.remedies)
        return "\n".join([super().with_flags(), *lines])

    def _amended(self, command: Sequence[str], remedy: Remedy) -> list[str]:
        words = list(command)
        if remedy.data:
            paths = [word.partition("=")[2] if word.startswith("--") else word for word in words]
            at = next((at for at, path in enumerate(paths) if at > 1 and self._is_data(path)), None)
            if at is None:
                words.append(str(remedy.data))
            else:
                words[at] = words[at].removesuffix(paths[at]) + str(remedy.data)
        return words + remedy.flags()

    def _is_data(self, word: str) -> bool:
        return bool(word) and Path(word).expanduser().resolve() == self.data


@dataclass(frozen=True)
class Choices:
    encoding: str | None = None
    data_column: tuple[str, ...] = ()  # each "TITLE=ROLE"
    labels_from: str | None = None
    used: frozenset[Path] = frozenset()  # files that other options name, such as the sheet
    takes_one_class: bool = False  # whether a folder of loose photos is a class
    takes_videos: bool = False  # whether a table or a package may name videos too
    are_inherited: bool = False  # from a run, so that DATA need not have the columns
    in_doubt: "Choices | None" = None  # a run's choices, for DATA that is refused without them
    classes: frozenset[str] = frozenset()  # the keys of a run's classes: a doubt is settled so as to give them again

    @staticmethod
    def of(options: object, run: Mapping[str, Any] | None = None) -> "Choices":
        """Return the choices among any options. Where they make none, the settings of a `run` stand in."""
        paths = (each for name in FILES_IN_DATA if isinstance(each := getattr(options, name, None), str) and each)
        plain = Choices(
            getattr(options, "encoding", None),
            used=frozenset(map(absolute, paths)),
            takes_one_class=isinstance(options, AddOptions),
        )
        if isinstance(options, LabelOptions) and (options.data_column or options.labels_from):
            return replace(plain, data_column=tuple(options.data_column or ()), labels_from=options.labels_from)
        kept = plain.remembering(run or {})
        return replace(kept, labels_from=None, in_doubt=kept if kept.labels_from else None)

    def remembering(self, settings: Mapping[str, Any]) -> "Choices":
        """Return these choices with the roles and `labels_from` of a run's settings."""
        roles, labels_from = tuple(settings.get("data_column") or ()), settings.get("labels_from")
        return replace(self, data_column=roles, labels_from=labels_from, are_inherited=True)

    def as_trained(self, settings: Mapping[str, Any], classes: Collection[str]) -> "Choices":
        """Return these choices, with any doubt settled as the run of these settings and classes had it."""
        return replace(self, in_doubt=self.remembering(settings), classes=frozenset(map(name_key, classes)))

    def following(self, remedy: Remedy) -> "Choices":
        roles, labels_from = self.data_column + remedy.data_column, remedy.labels_from or self.labels_from
        return replace(self, data_column=roles, labels_from=labels_from)

    def titles(self, *roles: str) -> list[str]:
        """Return the keys of the columns that have one of these roles. Of two roles for one column, the last holds."""
        last = {name_key(title): role for title, role in map(split_data_role, self.data_column)}
        return [title for title, role in last.items() if role in roles]

    def label_among(self, keys: Collection[str]) -> str:
        """Return the key of the column of labels in a table of features or texts."""
        return next((key for key in self.titles("label") if key in keys or not self.are_inherited), "label")

    def check_titles(self, place: object, titles: Collection[str]) -> None:
        """Refuse a role for a column that is not among `titles`."""
        keys = set(map(name_key, titles))
        for title, _ in map(split_data_role, () if self.are_inherited else self.data_column):
            if name_key(title) not in keys:
                has = f" It has {listing(titles, 12)}.{suggestion(title, titles)}" if titles else ""
                raise ZslError(f'`--data-column`: {place} has no table with a column "{title}".{has}')


NO_CHOICES = Choices()
