"""What a run says of its unlabelled photos and its small model."""

from typing import Any

from zsl.storage.record import Record


def unlabelled_notes(record: Record) -> list[str]:
    """A run without a pile says nothing of either."""
    if not record.unlabelled.get("n_found"):
        return []
    return [_pile_note(record.unlabelled), *([comparison_note(record.small)] if record.small else [])]


def _pile_note(pile: dict[str, Any]) -> str:
    reasons = {"n_unknown": "of none of the classes", "n_repeated": "repeats within a burst or an event"}
    left_out = " and ".join(f"{pile[key]:,} {reason}" for key, reason in reasons.items() if pile.get(key))
    note = f"It used {pile['n_used']:,} of {pile['n_found']:,} unlabelled photos."
    note += f" It left out {left_out}." if left_out else ""
    if pile.get("trust") == 0:
        note += " They did not help on the labelled photos, so only the small model learnt from them."
    return note


def comparison_note(small: dict[str, Any]) -> str:
    if small.get("accuracy") is not None and small.get("full_accuracy") is not None:
        return (
            f"The small model is right for {small['accuracy']:.1%} of labelled photos that it was not fitted on, and "
            f"the full model for {small['full_accuracy']:.1%}."
        )
    if small.get("agreement") is not None:
        return f"The small model agrees with the full one on {small['agreement']:.1%} of the unlabelled photos."
    return "The small model has too few photos to be compared with the full one."
