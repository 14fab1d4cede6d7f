"""Measures models, or cross-validates a recipe or an adaptation, on labelled tables or a warehouse's labels."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import pyarrow as pa
import pyarrow.compute as pc
from typer import Option

from threadsift.cli import options as opt
from threadsift.cli.launch import launch
from threadsift.connectors.tabular.labelled import VOTE_SHARE
from threadsift.errors import UsageError
from threadsift.log import log
from threadsift.model import Model, load_model
from threadsift.model.evaluation.cross_validation import assign_folds, cross_validate, evaluation_of
from threadsift.model.evaluation.plots import save_plots
from threadsift.model.recipes.adapted import fitting as adapted_fit
from threadsift.model.recipes.registry import fitter
from threadsift.model.training import Training
from threadsift.pipeline.labelled_rows import labelled_rows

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


def evaluate(
    files: opt.LabelledFiles = None,
    warehouse: opt.LabelledWarehouse = None,
    model: Annotated[
        list[str] | None, Option(metavar="NAME|DIR", help="A model to measure. Repeat to compare. Default: fast.")
    ] = None,
    threshold: opt.Threshold = None,
    gate: opt.Gate = None,
    recipe: Annotated[str | None, Option(help="Also cross-validate this recipe on the files.")] = None,
    base: Annotated[
        str | None, Option("--from", metavar="NAME|DIR", help="Compare this model with its cross-validated adaptation.")
    ] = None,
    folds: Annotated[int, Option(min=2, help="How many folds.")] = 5,
    fold_by: Annotated[Literal["thread", "random"], Option(help="The papers used random folds.")] = "thread",
    out: Annotated[
        Path | None, Option(metavar="DIR", file_okay=False, help="Write plots and report.json here.")
    ] = None,
    format: Annotated[Literal["table", "json"], Option(help="How to print the report.")] = "table",
    vote_share: opt.VoteShare = VOTE_SHARE,
    column: opt.Columns = None,
    encoding: opt.Encoding = "utf-8",
    date_order: opt.DateOrder = None,
    verbose: opt.Verbose = False,
) -> None:
    """Measure models on labelled comments that they were not trained on. Starts no JVM."""
    if threshold is not None and not 0 <= threshold <= 1:
        raise UsageError("--threshold must be from 0 to 1.")
    names = [*filter(None, [base]), *(model or [])] or ([] if recipe else ["fast"])
    models = {name: load_model(name, threshold, gate) for name in names}
    fits = {recipe: fitter(recipe)} if recipe else {}
    if base:
        fits["adapted"] = partial(adapted_fit.fit, base=models[base])
    looks_ahead = bool(recipe) or any(classifier.window.both_sides for classifier in models.values())
    rows = labelled_rows(
        files, warehouse, opt.table_options(None, column, encoding, date_order), vote_share, looks_ahead
    )
    if warehouse and any(classifier.recipe == "adapted" for classifier in models.values()):
        log.warning("A model that was adapted on these labels looks better here than it is. --from compares fairly.")
    scored = {name: classifier.score_table(rows) for name, classifier in models.items()}
    for name, fit in fits.items():
        assigned = assign_folds(rows, folds, fold_by == "thread")
        scored[f"{name}, {folds} folds by {fold_by}"] = cross_validate(rows, partial(_fitted, fit, threshold), assigned)

    evaluations = {
        name: evaluation_of(_representative(table) if warehouse else table) for name, table in scored.items()
    }
    first = next(iter(evaluations.values()))
    reports = {name: found.report(None if found is first else first) for name, found in evaluations.items()}
    if out:
        save_plots({name: evaluation.in_context for name, evaluation in evaluations.items()}, out)
        (out / "report.json").write_text(json.dumps(reports, indent=2) + "\n")
    print(json.dumps(reports, indent=2) if format == "json" else _as_table(reports))


def _fitted(fit: Callable[[Training], Model], threshold: float | None, rows: pa.Table) -> Model:
    return fit(Training(rows, threshold=threshold))


def _representative(scored: pa.Table) -> pa.Table:
    """Rows with a known chance of being sampled, if there are any. The others have served for training."""
    known = scored.filter(pc.is_valid(scored["weight"]))
    if not len(known):
        log.warning("No stratified batch is labelled, so these figures hold only for the comments that are.")
    return known if len(known) else scored


def _as_table(reports: dict[str, dict[str, Any]]) -> str:
    def line(title: str, cells: list[str]) -> str:
        return f"{title:26}" + "".join(
            cell.ljust(max(28, len(name) + 2)) for name, cell in zip(reports, cells, strict=True)
        )

    first = next(iter(reports.values()))
    lines = ["{rows:,} rows, {attacks:,} attacks, {threads:,} threads. Intervals are 95%, by thread.\n".format(**first)]
    lines.append(line("", list(reports)))
    for key, title in TITLES.items():
        found = [report["metrics"].get(key) for report in reports.values()]
        if any(found):
            lines.append(
                line(title, ["{value:.3f} ({low:.3f} to {high:.3f})".format(**at) if at else "" for at in found])
            )
    return "\n".join(text.rstrip(" ") for text in lines)


if __name__ == "__main__":
    launch(evaluate)
