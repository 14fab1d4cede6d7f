"""Scores the days of `comments` that are out of date, into `scores`."""

from collections import Counter
from collections.abc import Iterator

import pyarrow as pa

from threadsift.analysis.privacy.people import add_people
from threadsift.connectors.reddit.profiles import without_profile_names
from threadsift.log import log
from threadsift.model import Model
from threadsift.model.distributed import by_thread
from threadsift.progress import progress
from threadsift.schemas import COMMENTS
from threadsift.settings import Days
from threadsift.spark import task_count
from threadsift.tables.delta import Table
from threadsift.tables.layout import DataFile, SourceDay, in_groups, large_days
from threadsift.tables.runs import Run
from threadsift.tables.scores import (
    Scorer,
    commit_scores,
    count_scores,
    drop_days,
    outdated_scores,
    read_for_scoring,
    trim_closed_days,
)
from threadsift.tables.writing import write_files, write_frame

SCORED_ON = pa.schema(column for column in COMMENTS if column.name not in ("url", "observed_at", "text_observed_at"))
ROWS_IN_COMMIT = 25_000_000  # A long backfill that is stopped loses at most this much work.


def scorer_of(model: Model) -> Scorer:
    return Scorer(model.model_id, model.thresholds, model.window.horizon)


def score_days(run: Run, model: Model, days: Days, backfill: bool) -> None:
    """Score the days whose comments have changed. A `backfill` also redoes those of another model or threshold."""
    run.model_id, scorer, counts = model.model_id, scorer_of(model), run.counts
    comments, scores = run.warehouse.table("comments"), run.warehouse.table("scores")
    changes = {day: why for day, why in outdated_scores(comments, scores, scorer).items() if day[1] in days}
    drop_days(run, scores, [day for day, why in changes.items() if why == "gone"])
    trim_closed_days(run, comments, scores)
    due = [day for day, why in changes.items() if why == "inputs" or (backfill and why == "settings")]
    for group in in_groups(comments.rows_by_day(due), ROWS_IN_COMMIT):
        with run.timed("score"):
            done = commit_scores(run, comments, scores, _write_scores(run, model, comments, group), scorer)
        for day in done:
            counts.scored += day.scored
            counts.flagged += day.flagged
            counts.unread.update(day.unread)
            counts.without_text += day.rows - day.scored - sum(day.unread.values())
        counts.days_scored += len(done)
    if not backfill and (left := list(changes.values()).count("settings")):
        log.warning("%d day(s) keep scores from another model or threshold. `threadsift score` redoes them.", left)
        counts.days_of_other_model = left


def _write_scores(run: Run, model: Model, comments: Table, days: set[SourceDay]) -> list[DataFile]:
    spark, rows = run.spark, comments.rows_by_day(days)
    layout, run_id, large = run.warehouse.layout("scores"), run.run_id, large_days(rows)
    # A broadcast is loaded once in each worker, and shows in no query plan.
    shared = spark.sparkContext.broadcast((model, run.warehouse.key()))

    def score_and_write(batches: Iterator[pa.Table]) -> list[DataFile]:
        model, key = shared.value
        scored = (add_people(batch, key) for batch in model.score_batches(batches, of_others=["author", "kind"]))
        stamped = (
            without_profile_names(batch.drop_columns(["text"])).append_column("run_id", pa.repeat(run_id, len(batch)))
            for batch in scored
        )
        return write_files(stamped, layout, count_scores, large)

    wanted = read_for_scoring(spark, comments, days, model.window.horizon, SCORED_ON)
    frame = by_thread(wanted, task_count(spark, rows.total(), run.settings))
    with progress(spark, f"Scoring {rows.total():,} rows on {len(days):,} day(s)"):
        written = write_frame(frame, score_and_write)
    shared.destroy()
    return written


def score_summary(run: Run) -> str:
    counts = run.counts
    if not counts.days_scored:
        return "Nothing to score: the scores are up to date."
    said = f"Scored {counts.scored:,} comments on {counts.days_scored:,} day(s): {counts.flagged:,} flagged."
    if counts.without_text:
        said += f" Another {counts.without_text:,} have no text."
    return f"{said} {unread_summary(counts.unread)}" if counts.unread else said


def unread_summary(unread: Counter[str]) -> str:
    languages = ", ".join(f"{language} {count:,}" for language, count in unread.most_common())
    return f"{unread.total():,} are in a language that the model does not read, and have no score: {languages}."
