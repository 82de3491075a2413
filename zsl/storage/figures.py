"""A run's one record of figures, as the terminal, `zsl runs`, the report and the page all show it.

What needs NumPy, SciPy or Arrow imports it when it is called.
"""

from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, Self

from features.errors import ZslError
from zsl.options import PRECISIONS
from zsl.registry import WHOLE
from zsl.storage.run import PROTOTYPES, Run

if TYPE_CHECKING:
    from zsl.zero_shot.acceptance import Trials

AUDIT, TEST_PHOTOS, FOLDS = "audit", "test photos", "folds"
USUAL_PRECISION = 0.95
ANSWERS_FOR_HEADLINE = 30  # A smaller audit says less than most folds do.
ANSWERS_TO_OUTRANK_FOLDS = 100
BOXED = "boxed."  # before a fit's name, for boxes that are answered by a run which has met none


@dataclass(frozen=True)
class Accuracy:
    """An audit counts each photo alike, and the other sources each class."""

    value: float
    interval: list[float] | None  # 95%
    source: str
    n_photos: int | None  # None in runs of older releases
    run_id: str  # the run that it describes


@dataclass(frozen=True)
class Acceptance:
    """With 90% confidence, `precision` of the answers whose probability reaches `threshold` are right."""

    precision: float
    threshold: float | None = None  # None accepts nothing.
    share: float = 0.0  # of the photos, that is expected to be accepted
    source: str | None = None
    n_photos: int = 0  # the checked answers that it rests on
    # Without a threshold, about what it takes: answers in an audit, or else labels that nobody chose.
    more_answers: int | None = None
    more_labels: int | None = None
    errs_too_often: bool = False  # whether even the surest answers do, so that the model must learn first


@dataclass(frozen=True)
class Figures:
    run_id: str
    n_seen: int
    n_unseen: int
    tested: Accuracy | None  # among all classes, on the test photos or the folds
    audited: Accuracy | None  # on a random sample of the inbox
    earlier: Accuracy | None  # of the run that drew that sample, before it had the answers
    is_outdated: bool  # whether an older release gave the run another's figures
    n_chosen: int = 0  # of the tested photos, those that came through the review
    copies: list[str] = field(default_factory=list)  # the test photos that repeat a training photo
    lacking: dict[str, int] = field(default_factory=dict)  # by class, the photos that it needs to be measured
    trials: dict[str, dict[str, Any]] = field(default_factory=dict, repr=False)  # by fit, then by source
    precision: float = USUAL_PRECISION  # that is reported unasked: the one that the audit was drawn for

    @classmethod
    def of(cls, run: Run) -> Self:
        stored, record = run.metrics(), run.record
        seen, tested = run.table(PROTOTYPES)["seen"].to_pylist(), stored.get("tested", {})
        counts = {"seen": seen.count(True), "unseen": seen.count(False)}
        is_outdated = not tested and record.has_photos and record.entries != record.fitted_entries
        among_all = _among_all(stored["generalized"], tested.get("n_classes", counts))
        source = TEST_PHOTOS if record.has_test_split else FOLDS
        audited, earlier = (Accuracy(**stored[key]) if stored.get(key) else None for key in ("audit", "earlier_audit"))
        return cls(
            run.id,
            counts["seen"],
            counts["unseen"],
            Accuracy(*among_all, source, tested.get("n_photos"), run.id) if among_all and not is_outdated else None,
            audited,
            earlier,
            is_outdated,
            **{key: tested[key] for key in ("n_chosen", "copies", "lacking") if key in tested},
            trials=stored["details"].get("trials", {}),
            precision=stored.get("audited_precision") or USUAL_PRECISION,
        )

    @property
    def headline(self) -> Accuracy | None:
        """How often a new photo is named rightly, by the best evidence that there is."""
        is_enough = self.audited and (self.audited.n_photos or 0) >= ANSWERS_FOR_HEADLINE
        return self.audited if is_enough else self.tested or self.audited

    def shown(self) -> dict[str, Any]:
        """The keys that `--json` prints."""
        parts = {"headline": self.headline, "audit": self.audited, "earlier_audit": self.earlier}
        return {key: each and asdict(each) for key, each in parts.items()} | {
            "n_unseen": self.n_unseen,
            "is_outdated": self.is_outdated,
            "accept": asdict(self.acceptance(self.precision)),
        }

    def acceptance(self, precision: float, fit: str = WHOLE) -> Acceptance:
        source, trials = self._evidence(precision, fit)
        if (threshold := trials.threshold(precision)) is not None:
            return Acceptance(precision, threshold, trials.share_from(threshold), source, trials.n_checked())
        needed, promising = trials.n_needed(precision), trials.n_promising(precision)
        lacking = max(needed - trials.n_checked(promising), needed / 4)
        return Acceptance(
            precision,
            source=source if len(trials) else None,
            n_photos=trials.n_checked(),
            more_answers=_in_tens(lacking if source == AUDIT else needed),
            more_labels=_in_tens(lacking * len(trials) / promising) if source == FOLDS and promising else None,
            errs_too_often=trials.err_too_often(precision),
        )

    def for_scripts(self, accept: float | None, fit: str) -> dict[str, Any]:
        """What a program without zsl needs: the default precision, and by precision the threshold or None."""
        precisions = sorted({*PRECISIONS, accept or USUAL_PRECISION})
        return {"accept": accept, "thresholds": {f"{p:g}": self.acceptance(p, fit).threshold for p in precisions}}

    def _evidence(self, precision: float, fit: str) -> "tuple[str, Trials]":
        """One source is tested, since two would have two chances to pass. The audit is of the user's own photos."""
        from zsl.zero_shot.acceptance import Trials

        nothing = {"probabilities": [], "verdicts": ""}
        audit, folds = (Trials.parse(self.trials.get(fit, {}).get(source, nothing)) for source in (AUDIT, FOLDS))
        n_audited, n_in_folds = (each.n_checked(each.n_promising(precision)) for each in (audit, folds))
        if len(audit) and n_audited >= min(ANSWERS_TO_OUTRANK_FOLDS, n_in_folds):
            return AUDIT, audit
        threshold = folds.threshold(precision)
        return (AUDIT, audit) if threshold and audit.contradict(threshold, precision) else (FOLDS, folds)


def headline_of(run: Run) -> dict[str, Any] | None:
    """For a list of runs, which a damaged one must not stop."""
    with suppress(ZslError):
        return asdict(headline) if (headline := Figures.of(run).headline) else None
    return None


def _among_all(generalized: dict[str, Any], n_classes: dict[str, int]) -> tuple[float, list[float] | None] | None:
    """The mean over the seen and the unseen classes, with its interval. None if a group that counts has no figure."""
    shares = {group: count / sum(n_classes.values()) for group, count in n_classes.items() if count}
    if not shares or any(generalized[group] is None for group in shares):
        return None
    value = sum(share * generalized[group] for group, share in shares.items())
    if not all(intervals := [interval_of(generalized, group) or [] for group in shares]):
        return value, None
    return value, [sum(s * each[end] for s, each in zip(shares.values(), intervals, strict=True)) for end in (0, 1)]


def interval_of(generalized: dict[str, Any], figure: str) -> list[float] | None:
    return generalized.get(f"{figure}_interval") or around(generalized[figure], generalized[f"{figure}_ci95"])


def around(value: float | None, ci95: float | None) -> list[float] | None:
    return None if value is None or ci95 is None else [max(0, value - ci95), min(1, value + ci95)]


def _in_tens(count: float) -> int:
    return int(-(-count // 10) * 10)
