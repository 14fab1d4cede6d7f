"""Draws the precision-recall and calibration plots of an evaluation.

A `Ranking` holds one model's scores of labelled rows. Its `stands_for` is each row's sampling weight.
"""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from threadsift.model.evaluation.metrics import Ranking, by_class


def save_plots(rankings: dict[str, Ranking], folder: Path) -> None:
    """Writes `precision-recall.png` and `calibration.png` to `folder`, with a line for each named model."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, draw in ("precision-recall", _draw_precision_recall), ("calibration", _draw_calibration):
        figure = Figure(figsize=(6, 5), layout="constrained")
        axes = figure.subplots()
        draw(axes, rankings)
        axes.set(xlim=(0, 1.02), ylim=(0, 1.02))
        axes.grid(alpha=0.3)
        axes.legend()
        figure.savefig(folder / f"{name}.png", dpi=120)


def _draw_precision_recall(axes: Axes, rankings: dict[str, Ranking]) -> None:
    """Draws each model's precision-recall curve with a dot at its threshold, and a line for guessing."""
    for name, ranking in rankings.items():
        attacks, others = ranking.curve(ranking.stands_for)
        label = f"{name} (AP {ranking.average_precision(ranking.stands_for):.3f})"
        recall = attacks / attacks[-1]
        precision = attacks / (attacks + others)
        (line,) = axes.step(recall, precision, label=label)
        at_threshold = by_class(ranking.labels, ranking.flagged, ranking.stands_for)
        axes.plot(at_threshold["attack_recall"], at_threshold["attack_precision"], "o", color=line.get_color())
    # Guessing has a precision equal to the rate of attacks, which is taken from the last model's rows.
    attack_rate = np.average(ranking.labels, weights=ranking.stands_for)
    axes.axhline(attack_rate, color="grey", linestyle=":", label="Chance")
    axes.set(title="Precision and recall (a dot marks the threshold)", xlabel="Recall", ylabel="Precision")


def _draw_calibration(axes: Axes, rankings: dict[str, Ranking]) -> None:
    """Draws each model's share of attacks against its mean score, with a dot for each score bin of width 0.1."""
    for name, ranking in rankings.items():
        bins = ranking.reliability()
        rows = np.array([tenth["rows"] for tenth in bins], float)
        scores = np.array([tenth["mean_score"] for tenth in bins])
        shares = np.array([tenth["attack_share"] for tenth in bins])
        (line,) = axes.plot(scores, shares, label=name)
        axes.scatter(scores, shares, s=10 * np.log2(1 + rows), color=line.get_color())
    axes.plot([0, 1], [0, 1], color="grey", linestyle=":", label="Perfect")
    axes.set(title="Calibration (a larger dot holds more rows)", xlabel="Mean score", ylabel="Share that are attacks")
