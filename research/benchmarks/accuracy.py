"""The bundled models' accuracy on held-out rows: python -m research.benchmarks.accuracy LABELLED_DIR DUMP CHART.png

DUMP holds the student forums' comments. No model was trained on any of these rows, and no setting was chosen on them.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from research.benchmarks.held_out import category_sets, college_rows, language_sets, scored_in_threads
from research.splits import SETS, reported_rows
from threadsift.model import Model, load_model
from threadsift.model.evaluation.metrics import Ranking, bootstrap

BANDS = [0, 0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 1]


def figures(model: Model, rows: pd.DataFrame, output: str = "score", label: str = "label") -> str:
    """Average precision with its 95% interval, and precision and recall at the default threshold.

    The scores are from the text alone, unless `rows` has a column named as the model.
    """
    scores = (
        (rows[model.recipe] if model.recipe in rows else model.predict(rows.text)[output]).fillna(0).to_numpy(float)
    )
    weights = rows.get("weight", pd.Series(1.0, rows.index)).fillna(1).to_numpy(float)
    ranking = Ranking(rows[label].to_numpy(float) >= 0.5, scores, scores >= model.thresholds[output], weights)
    found = bootstrap(
        lambda drawn: {"": ranking.average_precision(drawn * weights)}, rows.get("thread_id", rows.index)
    )[""]
    at = ranking.metrics(weights)
    interval = f"{found.value:.3f} ({found.low:.2f} to {found.high:.2f})"
    return f"{interval} | {at['attack_precision']:.2f} | {at['attack_recall']:.2f}"


def show(title: str, rows: pd.DataFrame, models: list[Model], output: str = "score", label: str = "label") -> None:
    cells = " | ".join(figures(model, rows, output, label) for model in models)
    print(f"| {title} ({len(rows):,}; {(rows[label] >= 0.5).sum():,}) | {cells} |", flush=True)


def draw_reliability(models: list[Model], rows: pd.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(5.5, 5), layout="constrained")
    axes = figure.subplots()
    for model in models:
        scored = rows.assign(score=model.score_texts(rows.text)).dropna(subset="score")
        bands = scored.groupby(pd.cut(scored.score, BANDS), observed=True)
        points = np.array([np.average(band[["score", "label"]], axis=0, weights=band.weight) for _, band in bands])
        print(f"{model.recipe}: attacks in each band", points[:, 1].round(3), "of", bands.size().to_numpy(), "rows")
        axes.plot(*points.T, "o-", label=model.recipe)
    axes.plot([0, 1], [0, 1], ":", color="grey", label="Perfect")
    axes.set(title="Reliability on student forums", xlabel="Mean score in the band", ylabel="Share that are attacks")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=90)


def main(data: Path, dump: str, chart: Path) -> None:
    models, college = [load_model("fast"), load_model("careful")], college_rows(dump, "college_dev.csv")
    print("| Set (rows; positive) | fast: AP | Precision | Recall | careful: AP | Precision | Recall |")
    show("Student forums", college, models)
    in_threads = {model.recipe: scored_in_threads(model, dump, college) for model in models}
    show("The same, in their threads", college.assign(**in_threads), models)
    draw_reliability(models, college, chart)
    for name in SETS:
        show(name, reported_rows(data, name).to_pandas().dropna(subset="text"), models)
    for title, category, rows in category_sets(data):
        show(f"{category}, {title}", rows, models, category, category)
    for title, rows in language_sets(data):
        show(title, rows, models[:1])


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]))
