"""Scores the days of `comments` that are out of date, into `scores`."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from threadsift.analysis.privacy.people import add_people
from threadsift.connectors.reddit.profiles import without_profile_names
from threadsift.log import log
from threadsift.model import Model
from threadsift.model.distributed import by_thread
from threadsift.schemas import COMMENTS
from threadsift.settings import Days
from threadsift.spark import progress, task_count
from threadsift.tables.delta import DataFile, Table
from threadsift.tables.runs import Run
from threadsift.tables.scores import TALLY, Plan, Scorer, commit_scores, plan_scoring, read_for_scoring
from threadsift.tables.writing import write_files, write_frame

SCORED_ON = pa.schema(column for column in COMMENTS if column.name not in ("url", "observed_at", "text_observed_at"))


def score_days(run: Run, model: Model, days: Days, backfill: bool) -> None:
    """Score the days whose comments have changed. A `backfill` also redoes those of another model or threshold."""
    run.model_id, scorer = model.model_id, Scorer(model.model_id, model.threshold, model.window.horizon)
    comments, scores = run.warehouse.table("comments"), run.warehouse.table("scores")
    for plan in plan_scoring(comments, scores, days, scorer, {"stale", "other_model"} if backfill else {"stale"}):
        with run.timed("score"):
            written = _write_scores(run, model, comments, plan)
            commit_scores(comments, scores, written, scorer, run.run_id)
        for file in written:
            scored, flagged = file.tally["scored"], file.tally["flagged"]
            run.counts.update(scored=scored, flagged=flagged, without_text=file.rows - scored)
        run.counts.update(days_scored=len(plan.days))
    if left := sum(len(plan.days) for plan in plan_scoring(comments, scores, days, scorer, {"other_model"})):
        log.warning("%d day(s) keep scores from another model or threshold. `threadsift score` redoes them.", left)
        run.counts.update(days_of_other_model=left)


def _write_scores(run: Run, model: Model, comments: Table, plan: Plan) -> list[DataFile]:
    spark, rows = run.spark, sum(file.rows for file in plan.files)
    layout, run_id = run.warehouse.layout("scores"), run.run_id
    # A broadcast is loaded once in each worker, and shows in no query plan.
    shared = spark.sparkContext.broadcast((model, run.warehouse.key()))

    def score_and_write(batches: Iterator[pa.Table]) -> list[DataFile]:
        model, key = shared.value
        scored = (
            add_people(without_profile_names(batch), key)
            for batch in model.score_batches(batches, of_others=["author", "kind"])
        )
        stamped = (
            batch.drop_columns(["text"])
            .append_column("run_id", pa.repeat(run_id, len(batch)))
            .append_column("scored", pc.is_valid(batch["score"]))
            for batch in scored
        )
        return write_files(stamped, layout, TALLY)

    frame = by_thread(read_for_scoring(spark, comments, plan, SCORED_ON), task_count(spark, rows, run.settings))
    with progress(spark, f"Scoring {rows:,} rows on {len(plan.days):,} day(s)"):
        written = write_frame(frame, score_and_write)
    shared.destroy()
    return written


def score_summary(run: Run) -> str:
    counts = run.counts
    if not counts["days_scored"]:
        return "Nothing to score: the scores are up to date."
    return (
        f"Scored {counts['scored']:,} comments on {counts['days_scored']:,} day(s): {counts['flagged']:,} flagged."
    ) + (f" Another {counts['without_text']:,} have no text." if counts["without_text"] else "")
