"""What single cells say: numbers, ranges, yes or no, and categories."""

from typing import Literal

Kind = Literal["number", "yes/no", "category", "range"]
# Yes is 1 and no is 0. A class may have several categories. A range has "min", "max" or both.
Value = float | list[str] | dict[str, float]
