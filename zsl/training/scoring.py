"""A new run's figures on episodes."""

from zsl.answering.loaded_run import LoadedRun
from zsl.answering.pools import pool_of
from zsl.few_shot.scoring import few_shot_rows, shots_curve
from zsl.options import EvaluateOptions
from zsl.storage.run import Run


def score_run(draft: Run, device: str) -> None:
    """At the default settings. Episodes test the fit's space, so a run that keeps a fit keeps them too."""
    if draft.record.fitted_by != draft.id:
        return
    options = EvaluateOptions(device=device, seed=draft.record.settings["seed"])
    pool, figures = pool_of(LoadedRun(draft), options), draft.metrics()
    figures["details"]["shots"] = shots_curve(pool, options.seed)
    # Whoever adds a label has not asked about episodes, and is not told which classes are too small for them.
    rows = few_shot_rows(pool, options, not draft.record.is_disposable) if draft.record.has_photos else []
    draft.write_metrics(figures | {"few_shot": rows})
