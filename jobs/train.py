"""Trains a new model, or adapts an existing one, on labelled tables or on a warehouse's labels."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import pyarrow as pa
from typer import Option

from threadsift.cli import options as opt
from threadsift.cli.launch import launch
from threadsift.connectors.tabular.labelled import VOTE_SHARE
from threadsift.errors import UsageError
from threadsift.model import load_model
from threadsift.model.distributed import document_frequencies
from threadsift.model.evaluation.cross_validation import adaptation_gain, with_sampling
from threadsift.model.recipes.adapted import fitting as adapted_fit
from threadsift.model.recipes.adapted.correction import AdaptedPlace
from threadsift.model.recipes.registry import RECIPES, fitter
from threadsift.model.store import save_model
from threadsift.model.training import Training, count_here
from threadsift.pipeline.labelled_rows import labelled_rows
from threadsift.progress import progress
from threadsift.settings import load_settings
from threadsift.spark import session


def train(
    out: Annotated[Path, Option(metavar="DIR", file_okay=False, help="The folder to write the model to.")],
    files: opt.LabelledFiles = None,
    warehouse: opt.LabelledWarehouse = None,
    recipe: Annotated[str | None, Option(metavar="|".join(RECIPES), help="The kind of model. Default: fast.")] = None,
    base: Annotated[
        str | None, Option("--from", metavar="NAME|DIR", help="Adapt this model. A few hundred labels are enough.")
    ] = None,
    window: Annotated[int, Option(min=1, max=20, help="How many neighbouring comments give context.")] = 3,
    calibrate_on: Annotated[
        str | None, Option(metavar="SOURCE", help="The source whose share of attacks is realistic. Default: all rows.")
    ] = None,
    base_rate: Annotated[
        float | None, Option(min=1e-6, max=0.99, help="The share of attacks where it will run. Default: as labelled.")
    ] = None,
    threshold: Annotated[float | None, Option(min=0, max=1, help="Default: the best F1 on held-out rows.")] = None,
    encoder: Annotated[
        str | None,
        Option(metavar="NAME|DIR", help="The BERT that an encoder starts from. Default: all-MiniLM-L6-v2."),
    ] = None,
    profanity: Annotated[
        Path | None, Option(metavar="FILE", exists=True, help="For yin2009: your own list, one word on each line.")
    ] = None,
    source: opt.OnlySource = None,
    community: opt.OnlyCommunity = None,
    everywhere: opt.Everywhere = False,
    vote_share: opt.VoteShare = VOTE_SHARE,
    conf: opt.Conf = None,
    column: opt.ColumnNames = None,
    sql: opt.Sql = None,
    encoding: opt.Encoding = None,
    date_order: opt.DateOrderName = None,
    verbose: opt.Verbose = False,
) -> None:
    """Fit or adapt a model on labelled comments, and write it to a folder that --model takes."""
    if base and recipe not in (None, "adapted"):
        raise UsageError("Give either --from, to adapt a model, or --recipe, to fit a new one.")
    if not recipe:
        recipe = "adapted" if base else "fast"
    base_model = load_model(base) if base else None
    settings = load_settings(conf)
    fit = partial(adapted_fit.fit, base=base_model) if base_model else fitter(recipe)
    if out.is_dir() and any(out.iterdir()) and not (out / "arrays.npz").exists():
        raise UsageError(f"{out} holds something other than a model. Give --out a new folder.")

    if conf and not files:
        warehouse = warehouse or settings.warehouse
    options = opt.table_options(None, column, sql, encoding, date_order)
    # Some models also take the comments after a comment as its context, and a new model may be one of them.
    needs_later_comments = not base_model or base_model.window.both_sides
    place = AdaptedPlace.chosen(source, community, everywhere)  # The source and community that the labels are for.
    rows = labelled_rows(files, warehouse, options, vote_share, needs_later_comments, place)
    profane_words = tuple(profanity.read_text(encoding="utf-8-sig").split()) if profanity else None
    if warehouse:
        rows = with_sampling(rows)  # Adds the column `natural`: whether a row was sampled at random.

    def count_in_spark(texts: pa.Array, terms_of: Callable[[pa.Array], pa.Array]) -> pa.Table:
        spark = session(settings)
        with progress(f"Counting document frequencies in {len(texts):,} texts"):
            return document_frequencies(spark, texts, terms_of)

    # An adaptation has only a few hundred texts, which are not worth starting a JVM.
    count_documents = count_here if recipe == "adapted" else count_in_spark
    model = fit(Training(rows, count_documents, window, calibrate_on, base_rate, threshold, profane_words, encoder))
    if base_model:
        average_precision_before_and_after = adaptation_gain(rows, base_model, fit)
        model = replace(model, notes=model.notes | {"held_out": average_precision_before_and_after})
    save_model(model, out)
    summary = {
        "model_id": model.model_id,
        "languages": model.languages,
        "threshold": model.threshold,
        "thresholds": model.thresholds,
    }
    print(json.dumps(summary | model.notes, indent=2))


if __name__ == "__main__":
    launch(train)
