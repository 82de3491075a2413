"""What `--accept` can vouch for, in words."""

import re
from typing import Any

SOURCES = {"audit": "answers in an audit", "folds": "labelled photos that the fit did not see"}


def acceptance_note(acceptance: dict[str, Any]) -> str:
    """acceptance: the fields of `Acceptance`. The sentences that name no command make sense alone, for the page."""
    precision = acceptance["precision"]
    right, audit = f"{100 * precision:.4g}% right", f"zsl review --reason audit --accept {precision:g}"
    if acceptance["threshold"] is not None:
        return (
            f"About {acceptance['share']:.0%} of the answers need no person: with 90% confidence, those with a "
            f"probability of {acceptance['threshold']:.4f} or more are at least {right}. That rests on "
            f"{acceptance['n_photos']:,} {SOURCES[acceptance['source']]}."
        )
    n_answers = acceptance["more_answers"]
    if acceptance["errs_too_often"]:
        return (
            f"No answer is accepted, as even the surest are less than {right}. Teach the model more through the "
            f"review, or ask for less. It then takes about {n_answers:,} more answers on a random sample of the inbox."
        )
    in_data = f", or about {count:,} more labelled photos in DATA" if (count := acceptance["more_labels"]) else ""
    return (
        f"No answer is accepted, as too few photos show which answers are {right}. It takes about {n_answers:,} more "
        f"answers on a random sample of the inbox{in_data}. To draw it: `{audit} --top {n_answers}`."
    )


def without_commands(note: str) -> str:
    """For the page: without the sentences that name a command or an option."""
    return " ".join(each for each in re.split(r"(?<=\.) ", note) if not re.search("`|--", each))
