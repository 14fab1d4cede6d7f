"""The bundled models' accuracy on held-out rows: python -m research.benchmarks.accuracy DATA CHART.png

DATA holds the folders `labelled`, `platforms` and `reddit`. No model was trained on any of these rows.
"""

import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from research.benchmarks.held_out import category_sets, college_rows, language_sets, scored_in_threads
from research.labels import CODES
from research.platforms import platform_rows, threat_rows
from research.splits import SETS, reported_rows
from threadsift.model import Model, load_model
from threadsift.model.evaluation.metrics import Ranking, bootstrap
from threadsift.model.store import BUNDLED
from threadsift.model_output import OUTPUTS

FEWEST_POSITIVES = 30
BANDS = [0, 0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 1]


@cache
def predicted(name: str, texts: tuple[str, ...]) -> pd.DataFrame:
    return load_model(name).predict(texts)


def figures(model: Model, rows: pd.DataFrame, output: str = "score", label: str = "label") -> str:
    """Average precision, and precision and recall at the default threshold, each with its 95% interval.

    The scores are from the text alone, unless `rows` has a column named as the model.
    """
    found = rows[model.recipe] if model.recipe in rows else predicted(model.recipe, tuple(rows.text))[output]
    scores = found.fillna(0).to_numpy(float)
    weights = rows.get("weight", pd.Series(1.0, rows.index)).fillna(1).to_numpy(float)
    ranking = Ranking(rows[label].to_numpy(float) >= 0.5, scores, scores >= model.thresholds[output], weights)

    def measured(drawn: np.ndarray) -> dict[str, float]:
        at_threshold = ranking.metrics(drawn * weights)
        return {
            "AP": ranking.average_precision(drawn * weights),
            "precision": at_threshold["attack_precision"],
            "recall": at_threshold["attack_recall"],
        }

    estimates = bootstrap(measured, rows.get("thread_id", rows.index)).values()
    return " | ".join(f"{one.value:.3f} ({one.low:.2f} to {one.high:.2f})" for one in estimates)


def show(title: str, rows: pd.DataFrame, models: list[Model], output: str = "score", label: str = "label") -> None:
    cells = " | ".join(figures(model, rows, output, label) for model in models)
    print(f"| {title} ({len(rows):,}; {(rows[label] >= 0.5).sum():,}) | {cells} |", flush=True)


def draw_reliability(models: list[Model], rows: pd.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(5.5, 5), layout="constrained")
    axes = figure.subplots()
    for model in models:
        scored = rows.assign(score=predicted(model.recipe, tuple(rows.text)).score.to_numpy()).dropna(subset="score")
        bands = scored.groupby(pd.cut(scored.score, BANDS), observed=True)
        points = np.array([np.average(band[["score", "label"]], axis=0, weights=band.weight) for _, band in bands])
        print(f"{model.recipe}: attacks in each band", points[:, 1].round(3), "of", bands.size().to_numpy(), "rows")
        axes.plot(*points.T, "o-", label=model.recipe)
    axes.plot([0, 1], [0, 1], ":", color="grey", label="Perfect")
    axes.set(title="Reliability on student forums", xlabel="Mean score in the band", ylabel="Share that are attacks")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=90)


def platforms(folder: Path, models: list[Model]) -> None:
    rows = platform_rows(folder, "report")
    for output, target in zip(OUTPUTS, CODES, strict=True):
        if rows[target].sum() >= FEWEST_POSITIVES:
            show(f"Platforms, {output}", rows, models, output, target)
    show("Platforms, further threats", threat_rows(folder), models, "threat", "threat")


def main(folder: Path, chart: Path) -> None:
    data, dump = folder / "labelled", str(folder / "reddit")
    models, college = [load_model(name) for name in BUNDLED], college_rows(dump, "college_dev.csv")
    print("| Set (rows; positive) |", *(f"{name}: AP | Precision | Recall |" for name in BUNDLED))
    platforms(folder / "platforms", models)
    show("Student forums", college, models)
    in_threads = {model.recipe: scored_in_threads(model, dump, college) for model in models}
    show("The same, in their threads", college.assign(**in_threads), models)
    draw_reliability(models, college, chart)
    for name in SETS:
        show(name, reported_rows(data, name).to_pandas().dropna(subset="text"), models)
    for title, category, rows in category_sets(data):
        show(f"{category}, {title}", rows, models, category, category)
    for title, rows in language_sets(data):
        show(title, rows, [load_model()])


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
