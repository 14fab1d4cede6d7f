"""Formats evaluations as a table for the terminal, with a column for each model."""

from collections.abc import Iterator
from typing import Any

from threadsift.model_output import CATEGORIES

TITLES = {
    "attack_precision": "Attacks: precision",
    "attack_recall": "Attacks: recall",
    "attack_f1": "Attacks: F1",
    "harmless_precision": "Harmless: precision",
    "harmless_recall": "Harmless: recall",
    "harmless_f1": "Harmless: F1",
    "roc_auc": "ROC AUC",
    "average_precision": "Average precision",
    "context_gain": "  of which from context",
    "gain_over_first": "  gain over the first",
    "brier": "Brier score",
    "calibration_error": "Calibration error",
}
CATEGORY_TITLES = {"average_precision": "  average precision", "precision": "  precision", "recall": "  recall"}


def as_table(reports: dict[str, dict[str, Any]]) -> str:
    """Returns the table. `reports` maps each model's name to what `Evaluation.report` gave for it."""
    widths = [max(28, len(model_name) + 2) for model_name in reports]
    first = next(iter(reports.values()))
    lines = ["{rows:,} rows, {attacks:,} attacks, {threads:,} threads. Intervals are 95%, by thread.\n".format(**first)]
    for title, cells in _table_rows(reports):
        padded = [cell.ljust(width) for cell, width in zip(cells, widths, strict=True)]
        line = f"{title:26}" + "".join(padded)
        lines.append(line.rstrip(" "))
    return "\n".join(lines)


def _table_rows(reports: dict[str, dict[str, Any]]) -> Iterator[tuple[str, list[str]]]:
    """Yields each row's title, and its cell for each model."""
    yield "", list(reports)
    yield from _metric_rows(TITLES, [report["metrics"] for report in reports.values()])
    for name in CATEGORIES:
        of_models = [report["categories"].get(name, {}) for report in reports.values()]
        if any(of_models):
            yield name, [f"{category['examples']:,} labelled" if category else "" for category in of_models]
            yield from _metric_rows(CATEGORY_TITLES, of_models)
    if any(report["unread"] for report in reports.values()):
        yield "Left out, language unread", [f"{report['unread']:,}" for report in reports.values()]
    if any(report.get("no_opinion") for report in reports.values()):
        yield "No opinion, so harmless", [str(report.get("no_opinion", "")) for report in reports.values()]


def _metric_rows(titles: dict[str, str], of_models: list[dict[str, Any]]) -> Iterator[tuple[str, list[str]]]:
    """Yields a row for each metric in `titles` that any of the models has."""
    for key, title in titles.items():
        if any(key in metrics for metrics in of_models):
            yield title, [_estimate_cell(metrics, key) for metrics in of_models]


def _estimate_cell(metrics: dict[str, Any], key: str) -> str:
    """Returns a metric with its interval, such as "0.812 (0.790 to 0.835)", or "" if the model lacks it."""
    if key not in metrics:
        return ""
    return "{value:.3f} ({low:.3f} to {high:.3f})".format(**metrics[key])
