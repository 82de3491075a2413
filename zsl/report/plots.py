"""The report's plots, each as the address of an embedded SVG picture."""

import base64
import io
import warnings
from collections import Counter
from typing import Any

import matplotlib
import numpy as np
import pyarrow as pa
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from zsl.storage.tables import vectors_of

SEEN, UNSEEN, INK = "#2a6f97", "#d9730d", "#33383d"
MAX_BARS = 30
MAX_LABELS_TRIED, LONGEST_LABEL = 80, 26


def _axes(x_label: str, y_label: str, size: tuple[float, float] = (4.6, 3.3)) -> Axes:
    axes = Figure(figsize=size, layout="constrained").subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _picture(axes: Axes) -> str:
    """The browser draws the text, so it shows scripts that Matplotlib's own font lacks."""
    file = io.BytesIO()
    figure = axes.get_figure(root=True)
    assert figure
    with (
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "zsl"}),
        warnings.catch_warnings(action="ignore"),
    ):
        figure.savefig(file, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()


def trade_off(curve: dict[str, list[float]], chosen: dict[str, float]) -> str:
    axes = _axes("Accuracy on unseen classes", "Accuracy on seen classes")
    axes.fill_between(curve["unseen"], curve["seen"], color=SEEN, alpha=0.1, linewidth=0)
    axes.plot(curve["unseen"], curve["seen"], color=SEEN)
    axes.plot(chosen["unseen"], chosen["seen"], "o", color=UNSEEN)
    offset = -62 if chosen["unseen"] > 0.75 else 6, -12  # In a legend, the dot would look like a second model.
    axes.annotate("this model", (chosen["unseen"], chosen["seen"]), offset, textcoords="offset points")
    axes.set(xlim=(0, 1.02), ylim=(0, 1.02))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return _picture(axes)


def accuracy_by_class(classes: list[dict[str, Any]]) -> str:
    axes = _axes("Accuracy among all classes", "Classes")
    groups = [[row["accuracy"] for row in classes if (row["n_photos"] > 0) == seen] for seen in (True, False)]
    axes.hist(
        groups, np.linspace(0, 1, 11).tolist(), stacked=True, color=[SEEN, UNSEEN], label=["seen", "unseen"], rwidth=0.9
    )
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    if all(groups):
        axes.legend(frameon=False)
    return _picture(axes)


def reliability(bins: list[dict[str, float]]) -> str:
    axes = _axes("Probability given for the answer", "Share of right answers")
    axes.plot([0, 1], [0, 1], color=INK, linewidth=0.6, linestyle="--")
    counts = np.array([row["n_photos"] for row in bins])
    points = [row["probability"] for row in bins], [row["accuracy"] for row in bins]
    axes.scatter(*points, s=10 + 300 * counts / counts.sum(), color=SEEN, clip_on=False)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return _picture(axes)


def accuracy_against_shots(rows: list[dict[str, Any]]) -> str:
    axes = _axes("Photos per class", f"Accuracy among {rows[0]['n_way']} classes")
    shots = sorted({row["n_shot"] for row in rows})
    for head, label, colour in (
        ("prototype+attributes", "photos and attributes", UNSEEN),
        ("prototype", "photos alone", SEEN),
    ):
        if line := [row for row in rows if row["head"] == head]:
            places, accuracy = [shots.index(row["n_shot"]) for row in line], [row["accuracy"] for row in line]
            axes.errorbar(places, accuracy, [row["ci95"] for row in line], marker="o", color=colour, label=label)
    axes.set_xticks(range(len(shots)), list(map(str, shots)))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(frameon=False, loc="lower right")
    return _picture(axes)


def prototype_map(prototypes: pa.Table) -> str:
    """The two principal components, with as many names as fit, the unseen classes' first."""
    points = vectors_of(prototypes["prototype"])
    points = points - points.mean(axis=0)
    flat = np.pad(points @ np.linalg.eigh(points.T @ points)[1][:, :-3:-1], ((0, 0), (0, 1)))[:, :2]
    seen, names = np.array(prototypes["seen"].to_pylist()), prototypes["class_name"].to_pylist()
    axes = _axes("", "", (4.6, 3.3))
    for group, label, colour in ((seen, "seen", SEEN), (~seen, "unseen", UNSEEN)):
        if group.any():
            axes.scatter(
                flat[group, 0],
                flat[group, 1],
                s=np.clip(2500 / len(flat), 3, 28),
                color=colour,
                label=label,
                alpha=0.8,
                linewidths=0,
            )
    axes.set(xticks=[], yticks=[])
    axes.margins(0.1)
    axes.legend(frameon=False, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2)
    with warnings.catch_warnings(action="ignore"):
        _label(axes, flat, names, np.lexsort((-np.linalg.norm(flat, axis=1), seen))[:MAX_LABELS_TRIED])
    return _picture(axes)


def _label(axes: Axes, flat: np.ndarray, names: list[str], rows: np.ndarray) -> None:
    figure = axes.get_figure(root=True)
    assert figure
    figure.draw_without_rendering()
    taken: list[Any] = []
    for row in rows:
        name = "".join(filter(str.isprintable, names[row]))
        name = name if len(name) <= LONGEST_LABEL else name[: LONGEST_LABEL - 1] + "…"
        side = "right" if flat[row, 0] > np.mean(axes.get_xlim()) else "left"
        label = axes.annotate(
            name,
            flat[row],
            (0, 3),
            textcoords="offset points",
            size=7,
            color=INK,
            ha=side,
            parse_math=False,
            in_layout=False,
        )
        box = label.get_window_extent().padded(2)
        if any(box.overlaps(other) for other in taken):
            label.remove()
        else:
            taken.append(box)


def sightings(names: list[str]) -> str:
    """names: each sighting's class."""
    shown, counts = zip(*Counter(names).most_common(MAX_BARS), strict=True)
    axes = _axes("Sightings", "", (4.6, 0.9 + 0.22 * len(shown)))
    axes.bar_label(axes.barh(range(len(shown)), counts, color=SEEN), padding=2)
    axes.set_yticks(range(len(shown)), [name[:LONGEST_LABEL] for name in shown], parse_math=False)
    axes.set_ylim(len(shown) - 0.4, -0.6)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return _picture(axes)


def sightings_by(names: list[str], values: list[str], columns: list[str], title: str) -> str:
    """A grid of counts. names, values: of each sighting. Of many `columns`, those with the most sightings are shown."""
    shown, totals = [name for name, _ in Counter(names).most_common(MAX_BARS)], Counter(values)
    columns = sorted(sorted(columns, key=lambda each: -totals[each])[:MAX_BARS], key=columns.index)
    counts = Counter(zip(names, values, strict=True))
    grid = np.array([[counts[name, column] or np.nan for column in columns] for name in shown])
    is_long = max(map(len, columns)) > 2
    axes = _axes(title, "", (5.6, 1.1 + 0.8 * is_long + 0.22 * len(shown)))
    cells = axes.imshow(grid, cmap="Blues", aspect="auto", vmin=-0.25 * np.nanmax(grid), interpolation="none")
    axes.figure.colorbar(cells, label="Sightings", ticks=MaxNLocator(integer=True)).ax.set_ylim(0, None)
    axes.set_yticks(range(len(shown)), [name[:LONGEST_LABEL] for name in shown], parse_math=False)
    labels = [each[-LONGEST_LABEL:] for each in columns]
    axes.set_xticks(range(len(columns)), labels, parse_math=False, rotation=90 * is_long, size=7)
    return _picture(axes)
