"""What the user says about a sheet that its cells cannot: `--column`, `--missing` and `--encoding`."""

from dataclasses import dataclass
from typing import Self

from zsl.options import SheetOptions, split_role


@dataclass(frozen=True)
class Hints:
    roles: tuple[tuple[str, str], ...] = ()  # each a column's title, as typed, and its role
    missing: tuple[str, ...] = ()
    encoding: str | None = None

    @classmethod
    def of(cls, options: SheetOptions) -> Self:
        return cls(tuple(map(split_role, options.column or ())), tuple(options.missing or ()), options.encoding)


NO_HINTS = Hints()
