"""Whether a run's estimates, sets and advice hold: the tables and the plot of docs/evidence/estimates.md.

python -m benchmarks.estimates DATA [--catalogues grocery dogs cub] [--cuts 15] [--plot docs/pictures/estimates.png]

DATA is as for benchmarks.names. Each cut is a random catalogue, trained with names and without.
"""

import argparse
import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure

import zsl
from benchmarks.names import CATALOGUES, quick_trainings, read_catalogue, show
from zsl.report import findings

SEEN, UNSEEN, PHOTOS = (8, 100), (5, 150), (3, 20)
N_ASKED, N_ADDED, N_ADVISED, N_RANDOM = 15, 5, 5, 10
FIRST_SEED = 1000  # The constants were chosen on other cuts.


def trials(data: Path, name: str, n_cut: int, workspace: Path) -> Iterator[dict[str, object]]:
    features, sheet, _ = read_catalogue(data, name)
    for seed in range(FIRST_SEED, FIRST_SEED + n_cut):
        chance = np.random.default_rng([seed, CATALOGUES.index(name)])
        classes = chance.permutation(sorted(set(features.label)))
        n_seen = _log_uniform(chance, SEEN[0], min(SEEN[1], len(classes) - UNSEEN[0]))
        n_unseen = _log_uniform(chance, UNSEEN[0], min(UNSEEN[1], len(classes) - n_seen))
        n_photo = int(chance.integers(PHOTOS[0], PHOTOS[1], endpoint=True))
        seen, unseen = classes[:n_seen], classes[n_seen : n_seen + n_unseen]
        photos = features[features.label.isin([*seen, *unseen])].sample(frac=1, random_state=seed)
        place = photos.groupby("label").cumcount()
        is_taught = photos.label.isin(seen) & (place < n_photo)
        spare = photos[~is_taught & (place < N_ADDED)]
        asked = photos[~is_taught & (place >= N_ADDED)].groupby("label").head(N_ASKED)
        for vlm in ("auto", "none"):
            rows = sheet.loc[[*seen, *unseen]]
            model = zsl.train(photos[is_taught], attributes=rows, workspace=workspace, vlm=vlm)
            row = {"catalogue": name, "names": vlm == "auto", "n_seen": n_seen, "n_unseen": n_unseen}
            zsl.prune(keep=1, workspace=workspace)
            yield row | _estimates(model, asked[asked.label.isin(unseen)]) | _advice(model, spare, asked, chance)


def _log_uniform(chance: np.random.Generator, low: int, high: int) -> int:
    return round(np.exp(chance.uniform(np.log(low), np.log(high))))


def _estimates(model: zsl.Model, asked: pd.DataFrame) -> dict[str, float]:
    figures, label_of = model.metrics, asked.set_index("id").label
    found = {"estimate": figures["zero_shot"]["accuracy"], "estimate among all": figures["generalized"]["unseen"]}
    found["low"], found["high"] = figures["zero_shot"]["interval"]
    for among in ("unseen", "all"):
        sets = model.classify(asked, among=among, confidence=0.9, unknown=0).to_pandas()
        is_right = sets.class_name == sets.id.map(label_of)
        found[f"true among {among}"] = is_right[sets["rank"] == 1].groupby(sets.id.map(label_of)).mean().mean()
        found[f"held among {among}"], found[f"size among {among}"] = is_right.sum() / len(asked), len(sets) / len(asked)
    return found


def _advice(
    model: zsl.Model, spare: pd.DataFrame, asked: pd.DataFrame, chance: np.random.Generator
) -> dict[str, float]:
    """The accuracy over all classes that five photos each of the advised classes gain, and of random unseen ones."""
    unseen = model.prototypes(unseen=True)["class_name"].to_pylist()
    if len(unseen) < 2 * N_ADVISED:
        return {}
    run = model._run
    classes = findings.class_rows(model.prototypes(), findings.firm_scores(run))
    advised = [row["class_name"] for row in findings.most_in_need(classes, model.metrics["generalized"]["unseen"])]
    names, classifier = run.record.classes, run.classifier(torch.device("cpu"))

    def tensors(photos: pd.DataFrame) -> tuple[dict[str, torch.Tensor], torch.Tensor]:
        views = {view: torch.tensor(np.stack(photos[view])).float() for view in run.record.widths}
        return views, torch.tensor(list(map(names.index, photos.label)))

    features, labels = tensors(asked)
    embeddings = classifier.embed(features)

    def accuracy_with(chosen: list[str]) -> float:
        """With the fit kept, as `zsl add --photos` keeps it for a few photos."""
        added = spare[spare.label.isin(chosen)]
        grown = classifier.extended(*tensors(added)) if len(added) else classifier
        return pd.Series(grown.scores(embeddings).argmax(1) == labels).groupby(labels.numpy()).mean().mean()

    before = accuracy_with([])
    at_random = [accuracy_with(list(chance.choice(unseen, N_ADVISED, replace=False))) for _ in range(N_RANDOM)]
    return {"advised gain": accuracy_with(advised) - before, "random gain": np.mean(at_random) - before}


def print_tables(results: pd.DataFrame) -> None:
    results = results.assign(
        inside=results["true among unseen"].between(results.low, results.high),
        error=(results.estimate - results["true among unseen"]).abs(),
        error_among_all=(results["estimate among all"] - results["true among all"]).abs(),
        width=results.high - results.low,
    )
    groups = [*results.groupby("catalogue", sort=False), ("with names", results[results.names])]
    groups += [("without names", results[~results.names]), ("all", results)]
    show("catalogues", "number", "truth inside the interval", "median error", "median width", "error among all classes")
    for name, rows in groups:
        medians = 100 * rows[rows.n_seen >= 20][["error", "width", "error_among_all"]].median()
        show(name, len(rows), f"{rows.inside.mean():.0%}", *(f"{each:.1f}" for each in medians))
    show("catalogues", "`--among unseen`: holds the truth", "classes per set", "`--among all`", "classes per set")
    for name, rows in groups:
        means = [(rows[f"held among {a}"].mean(), rows[f"size among {a}"].mean()) for a in ("unseen", "all")]
        show(name, *(cell for held, size in means for cell in (f"{held:.1%}", f"{size:.1f}")))
    show("catalogues", "advised classes", "random classes", "difference")
    for name, rows in groups:
        advised, at_random = 100 * rows["advised gain"].dropna(), 100 * rows["random gain"].dropna()
        gap = advised - at_random
        show(name, f"{advised.mean():+.1f}", f"{at_random.mean():+.1f}", f"{gap.mean():+.1f} ± {gap.sem():.1f}")


def plot(results: pd.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    groups = results.groupby("catalogue", sort=False)
    for axes, (name, rows) in zip(figure.subplots(1, len(groups), sharey=True, squeeze=False)[0], groups, strict=True):
        axes.plot([0, 100], [0, 100], color="grey", linewidth=0.6)
        for names, label, colour in ((True, "with names", "#d9730d"), (False, "without", "#2a6f97")):
            true, value, low, high = (
                100 * rows[rows.names == names][["true among unseen", "estimate", "low", "high"]].T.values
            )
            axes.errorbar(true, value, [value - low, high - value], fmt="o", ms=4, lw=0.8, color=colour, label=label)
        axes.set(title=name, xlabel="True zero-shot accuracy, %", xlim=(0, 102), ylim=(0, 102))
    figure.axes[0].set_ylabel("Estimate and its 95% interval, %")
    figure.axes[0].legend(frameon=False, loc="lower right")
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--catalogues", nargs="+", choices=CATALOGUES, default=CATALOGUES)
    parser.add_argument("--cuts", type=int, default=15)
    parser.add_argument("--plot", type=Path)
    parser.add_argument("--rows", type=Path, help="a CSV file for each catalogue's figures")
    parser.add_argument("--workspace", type=Path, help="where the runs go; by default a temporary folder")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    rows = []
    with quick_trainings(arguments.workspace) as workspace:
        for name in arguments.catalogues:
            for row in trials(arguments.data, name, arguments.cuts, workspace):
                rows.append(row)
                if arguments.rows:
                    pd.DataFrame(rows).to_csv(arguments.rows, index=False)
    print_tables(pd.DataFrame(rows))
    if arguments.plot:
        plot(pd.DataFrame(rows), arguments.plot)


if __name__ == "__main__":
    main()
