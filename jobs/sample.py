"""Draws a batch of comments for people to label, and records it in the tables `samples` and `batches`.

There are two methods. `stratified` draws at random from each stratum, or range of scores, so that the labels can
estimate how common harassment is, and the model's precision and recall. `uncertainty` takes the comments that score
nearest to the flagging threshold. Those are useful for training, but would bias any estimate.

`samples` has a row for each drawn comment. `batches` has a row for each stratum of a batch. The "population" is all
the scored comments that a batch is drawn from.
"""

import codecs
import secrets
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from typer import Option

from threadsift.analysis.labelling.batch import as_sheet, batch_items
from threadsift.analysis.labelling.sampling import KEY, STRATA, Population, stratified, survey, without
from threadsift.analysis.review.display import StoredComment
from threadsift.analysis.voting_page.context import WINDOW, conversations
from threadsift.analysis.voting_page.page import PageItem, render_page
from threadsift.cli import options as opt
from threadsift.cli.launch import launch
from threadsift.errors import ThreadsiftError
from threadsift.pipeline.review.names import stored_names
from threadsift.pipeline.writing import writing
from threadsift.settings import load_settings
from threadsift.tables.queries.csv_output import write_csv
from threadsift.tables.queries.labelling import flagging_threshold, read_threads, read_whole, replace_whole, scan_scores
from threadsift.tables.warehouse import Warehouse

# A draw by uncertainty reads this many times the rows that it needs, because a bot's copies of one text all score
# alike and only one of them is kept.
OVERSAMPLING = 3


def sample(
    size: Annotated[int, Option(min=1, max=20_000, help="How many comments.")] = 300,
    method: Annotated[
        Literal["stratified", "uncertainty"],
        Option(
            help="stratified: at random from each range of scores, to estimate prevalence, precision and recall. "
            "uncertainty: the comments that score nearest the threshold, for training only."
        ),
    ] = "stratified",
    out: Annotated[Path, Option(metavar="DIR", file_okay=False, help="Where the CSV and the page go.")] = Path(),
    source: Annotated[str | None, Option(metavar="NAME", help="Only from this source.")] = None,
    community: Annotated[str | None, Option(metavar="NAME", help="Only from this community.")] = None,
    seed: Annotated[int | None, Option(min=0, help="Makes the draw repeatable.")] = None,
    conf: opt.Conf = None,
    warehouse: opt.WarehouseDir = None,
    day: opt.Day = None,
    first: opt.From = None,
    last: opt.To = None,
    verbose: opt.Verbose = False,
) -> None:
    """Draw comments to label, as a CSV and as a labelling page. Starts no JVM."""
    days = opt.days(day, first, last)
    rng = np.random.default_rng(seed)
    with writing("sample", load_settings(conf, warehouse=warehouse)) as run:
        batches_table = run.warehouse.table("batches")
        samples_table = run.warehouse.table("samples")
        batches = read_whole(batches_table)
        samples = read_whole(samples_table)
        scores = scan_scores(run.warehouse, days, source, community, need_text=True)
        if method == "stratified":
            population, drawn = _draw_stratified(scores, size, batches, samples, rng)
        else:
            threshold = flagging_threshold(run.warehouse)
            population, drawn = _draw_near_threshold(scores, OVERSAMPLING * size, samples, threshold)

        threads = read_threads(run.warehouse, drawn.itertuples(), WINDOW.horizon)
        # The merge drops any comment whose text has been deleted since it was scored.
        texts = threads.select([*KEY, "text"]).drop_null().to_pandas()
        drawn = drawn.merge(texts, on=KEY)
        if method == "uncertainty":
            drawn = drawn.drop_duplicates("text").head(size)
        if drawn.empty:
            raise ThreadsiftError("Every one of those comments is in an earlier batch. Choose other days.")

        batch_id = f"b{secrets.token_hex(3)}"
        item_names = [f"{batch_id}-{number + 1}" for number in range(len(drawn))]
        shuffled = drawn.iloc[rng.permutation(len(drawn))]
        drawn = shuffled.assign(batch_id=batch_id, item=item_names)
        strata = _stratum_rows(population, drawn).assign(
            batch_id=batch_id, method=method, drawn_at=run.started_at, source=source, community=community
        )

        _write_files(out, batch_id, _page_items(run.warehouse, drawn, threads))
        # `batches` is written last, because rows of `samples` are ignored until their batch is stored.
        replace_whole(samples_table, _appended(samples, drawn))
        replace_whole(batches_table, _appended(batches, strata))
        run.counts.drawn = len(drawn)
    print(f"Drew {len(drawn):,} of {population.comments.sum():,} comments. Give each rater either file:")
    print(f"{out / batch_id}.html\n{out / batch_id}.csv")


def _draw_stratified(
    scores: Iterable[pa.Table], size: int, batches: pd.DataFrame, samples: pd.DataFrame, rng: np.random.Generator
) -> tuple[Population, pd.DataFrame]:
    """Returns a summary of the population, and up to `size` comments drawn at random from its strata.

    Stratified batches from the same population are later combined into one sample, so a comment that is in one of them
    is not drawn again. Comments of other batches can be, because leaving them out would bias the sample.
    """

    def random_sort_keys(score_values: np.ndarray) -> np.ndarray:
        return rng.random(len(score_values))

    # `survey` counts each stratum's comments, and keeps those with the lowest sort keys as candidates.
    candidates_per_stratum = size + len(samples)  # Enough even if every comment of the earlier batches is among them.
    population = survey(scores, random_sort_keys, candidates_per_stratum)
    _check_not_empty(population)
    has_same_population = batches.population_id == population.population_id
    earlier_batch_ids = batches.batch_id[has_same_population & (batches.method == "stratified")]
    already_drawn = samples[samples.batch_id.isin(earlier_batch_ids)]
    return population, stratified(population, size, already_drawn)


def _draw_near_threshold(
    scores: Iterable[pa.Table], size: int, samples: pd.DataFrame, threshold: float
) -> tuple[Population, pd.DataFrame]:
    """Returns a summary of the population, and the `size` comments nearest the threshold that no earlier batch has."""

    def distances_from_threshold(score_values: np.ndarray) -> np.ndarray:
        return np.asarray(np.abs(score_values - threshold))

    # `survey` counts each stratum's comments, and keeps those with the lowest distances as candidates, nearest first.
    candidates_per_stratum = size + len(samples)  # Enough even if every comment of the earlier batches is among them.
    population = survey(scores, distances_from_threshold, candidates_per_stratum)
    _check_not_empty(population)
    drawn = without(population.candidates, samples).head(size)
    # `chance` is a comment's probability of being drawn. This draw is not random, so it has none: NaN is saved as NULL.
    return population, drawn.assign(chance=np.nan)


def _check_not_empty(population: Population) -> None:
    if not population.comments.any():
        raise ThreadsiftError("No scored comment with text is in that range. `threadsift status` lists the days.")


def _stratum_rows(population: Population, drawn: pd.DataFrame) -> pd.DataFrame:
    """Returns a row for each stratum that has comments, with how many it has and how many were drawn."""
    drawn_counts = np.bincount(drawn.stratum, minlength=STRATA)
    strata = pd.DataFrame({"stratum": range(STRATA), "comments": population.comments, "drawn": drawn_counts})
    return strata[population.comments > 0].assign(
        population_id=population.population_id, first_day=population.days[0], last_day=population.days[-1]
    )


def _page_items(warehouse: Warehouse, drawn: pd.DataFrame, threads: pa.Table) -> list[PageItem]:
    """Returns each drawn comment as raters see it: in its conversation, and with people's names hidden."""
    keys = list(zip(drawn.source, drawn.comment_id, strict=True))
    conversation_by_key = conversations(keys, threads)
    shown_comments: list[StoredComment] = []
    for conversation in conversation_by_key.values():
        shown_comments.extend(comment for _, comment in conversation)
    names = stored_names(warehouse, shown_comments)
    conversation_by_item = {item: conversation_by_key[key] for item, key in zip(drawn["item"], keys, strict=True)}
    return list(batch_items(conversation_by_item, threads, names))


def _appended(stored: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([stored, new]) if len(stored) else new


def _write_files(out: Path, batch_id: str, items: list[PageItem]) -> None:
    """Writes the batch into the folder `out`, both as a labelling page and as a CSV file."""
    out.mkdir(parents=True, exist_ok=True)
    (out / f"{batch_id}.html").write_text(render_page(batch_id, items), encoding="utf-8")
    with (out / f"{batch_id}.csv").open("wb") as sink:
        sink.write(codecs.BOM_UTF8)  # Without it, Excel reads the file in a legacy encoding.
        write_csv(as_sheet(items).to_reader(), sink)


if __name__ == "__main__":
    launch(sample)
