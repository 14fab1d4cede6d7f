"""Measures models on labelled tables or on a warehouse's labels.

It can also cross-validate a recipe, which is a way to train a new model, or an adaptation, which corrects an existing
model with a few labels. If the settings name a judge, which is a language model asked for a second opinion, it is
measured too.
"""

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
from threadsift.model.evaluation.cross_validation import (
    FOLDS,
    Evaluation,
    assign_folds,
    cross_validate,
    evaluation_of,
    representative,
    scored_with_labels,
    with_sampling,
)
from threadsift.model.evaluation.plots import save_plots
from threadsift.model.evaluation.text_report import as_table
from threadsift.model.recipes.adapted import fitting as adapted_fit
from threadsift.model.recipes.adapted.correction import AdaptedPlace
from threadsift.model.recipes.registry import fitter
from threadsift.model.training import Training
from threadsift.model_output import DEFAULT_MODEL
from threadsift.pipeline.judging.labelled import judged_with_labels, within_budget
from threadsift.pipeline.judging.settings import JudgeSettings, choose_judge
from threadsift.pipeline.labelled_rows import labelled_rows
from threadsift.rules import RuleBook
from threadsift.settings import load_settings

_PER_CLASS_PREFIXES = ("attack_", "harmless_")  # Metrics with these prefixes need only a yes or a no for each row.


def evaluate(
    files: opt.LabelledFiles = None,
    warehouse: opt.LabelledWarehouse = None,
    conf: Annotated[
        Path | None, Option(metavar="FILE", help="Settings. If they have a judge, it is measured beside the models.")
    ] = None,
    model: Annotated[
        list[str] | None, Option(metavar="NAME|DIR", help="A model to measure. Repeat to compare. Default: standard.")
    ] = None,
    threshold: opt.Threshold = None,
    gate: opt.Gate = None,
    recipe: Annotated[str | None, Option(help="Also cross-validate this recipe on the files.")] = None,
    base: Annotated[
        str | None, Option("--from", metavar="NAME|DIR", help="Compare this model with its cross-validated adaptation.")
    ] = None,
    folds: Annotated[int, Option(min=2, help="How many folds.")] = FOLDS,
    fold_by: Annotated[Literal["thread", "random"], Option(help="The papers used random folds.")] = "thread",
    out: Annotated[
        Path | None, Option(metavar="DIR", file_okay=False, help="Write plots and report.json here.")
    ] = None,
    format: Annotated[Literal["table", "json"], Option(help="How to print the report.")] = "table",
    source: opt.OnlySource = None,
    community: opt.OnlyCommunity = None,
    everywhere: opt.Everywhere = False,
    vote_share: opt.VoteShare = VOTE_SHARE,
    column: opt.ColumnNames = None,
    sql: opt.Sql = None,
    encoding: opt.Encoding = None,
    date_order: opt.DateOrderName = None,
    verbose: opt.Verbose = False,
) -> None:
    """Measure models on labelled comments that they were not trained on. Starts no JVM."""
    if threshold is not None and not 0 <= threshold <= 1:
        raise UsageError("--threshold must be from 0 to 1.")
    settings = load_settings(conf)
    judge = choose_judge(settings) if conf and settings.judge else None
    if conf and not files:
        warehouse = warehouse or settings.warehouse

    model_names = [base] if base else []
    model_names += model or []
    if not model_names and not recipe:
        model_names = [settings.model if conf else DEFAULT_MODEL]
    models = {name: load_model(name, threshold, gate) for name in model_names}
    fitters = {recipe: fitter(recipe)} if recipe else {}
    if base:
        fitters["adapted"] = partial(adapted_fit.fit, base=models[base])

    # Some models also take the comments after a comment as its context, and a recipe may fit such a model.
    needs_later_comments = bool(recipe) or any(classifier.window.both_sides for classifier in models.values())
    options = opt.table_options(None, column, sql, encoding, date_order)
    place = AdaptedPlace.chosen(source, community, everywhere)  # The source and community that the labels are for.
    # A judge is measured against people's labels only, and not against those of a language model.
    rows = labelled_rows(files, warehouse, options, vote_share, needs_later_comments, place, people_only=bool(judge))
    if judge:
        rows = within_budget(rows, judge)
    if warehouse:
        rows = with_sampling(rows)  # Adds the column `natural`: whether a row was sampled at random.
        _warn_of_bias(rows, models)

    scored = {name: scored_with_labels(classifier, rows) for name, classifier in models.items()}
    for name, fit in fitters.items():
        row_folds = assign_folds(rows, folds, by_thread=fold_by == "thread")
        fit_on_rows = partial(_fit_model, fit, threshold)
        scored[f"{name}, {folds} folds by {fold_by}"] = cross_validate(rows, fit_on_rows, row_folds)
    scored = _without_models_of_other_languages(scored)

    # `representative` keeps only the rows that were sampled at random, if there are any.
    evaluations = {name: evaluation_of(representative(table)) for name, table in scored.items()}
    reports = _model_reports(evaluations)
    if judge:
        reports[f"judge {judge.model}"] = _judge_report(rows, judge, RuleBook(settings.rules))
    if out:
        save_plots({name: evaluation.in_context for name, evaluation in evaluations.items()}, out)
        (out / "report.json").write_text(json.dumps(reports, indent=2) + "\n")
    print(json.dumps(reports, indent=2) if format == "json" else as_table(reports))


def _warn_of_bias(rows: pa.Table, models: dict[str, Model]) -> None:
    """Logs a warning for each reason why a warehouse's labels may make the models look better than they are."""
    if not pc.any(rows["natural"]).as_py():
        log.warning(
            "No sample is labelled, so these figures hold only for the comments that are. Recall will look too high."
        )
    if any(classifier.recipe == "adapted" for classifier in models.values()):
        log.warning("A model that was adapted on these labels looks better here than it is. --from compares fairly.")


def _model_reports(evaluations: dict[str, Evaluation]) -> dict[str, dict[str, Any]]:
    """Returns each model's report. A model is compared with the first one if both scored the same rows."""
    baseline = next(iter(evaluations.values()))
    reports = {}
    for name, evaluation in evaluations.items():
        is_comparable = evaluation is not baseline and evaluation.has_rows_of(baseline)
        reports[name] = evaluation.report(baseline if is_comparable else None)
    return reports


def _judge_report(rows: pa.Table, judge: JudgeSettings, rules: RuleBook) -> dict[str, Any]:
    """Asks the judge, a language model, about the labelled rows and returns its report.

    The judge says only yes or no, so the report has no figures that depend on a ranking.
    """
    judged, counts = judged_with_labels(rows, judge, rules)
    report = evaluation_of(representative(judged)).report()
    report["metrics"] = {
        name: metric for name, metric in report["metrics"].items() if name.startswith(_PER_CLASS_PREFIXES)
    }
    for category_metrics in report["categories"].values():
        del category_metrics["average_precision"]
    no_opinion = len(judged) - counts["confirmed"] - counts["rejected"]
    return report | {"calibration": [], "no_opinion": no_opinion}


def _without_models_of_other_languages(scored: dict[str, pa.Table]) -> dict[str, pa.Table]:
    """Drops each model that left at least 90% of the rows unscored, unless that would drop them all.

    This happens to the base model when an adaptation adds a language to it.
    """
    kept = {name: table for name, table in scored.items() if table["score"].null_count < 0.9 * len(table)}
    if not kept:
        return scored
    for name in scored.keys() - kept.keys():
        log.warning("%s does not read the language of these rows, and is left out.", name)
    return kept


def _fit_model(fit: Callable[[Training], Model], threshold: float | None, rows: pa.Table) -> Model:
    return fit(Training(rows, threshold=threshold))


if __name__ == "__main__":
    launch(evaluate)
