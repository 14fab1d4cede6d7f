"""Made-up scores, written without Spark, and the query by which two warehouses' scores are compared."""

import pyarrow as pa

from threadsift.connectors.batches import to_table
from threadsift.model_output import SPANS
from threadsift.pipeline.upgrades import open_warehouse
from threadsift.schemas import SCORES, conform, with_columns
from threadsift.settings import Settings
from threadsift.tables.comments.revisions import revise
from threadsift.tables.layout import rows_by_day
from threadsift.tables.runs import Run
from threadsift.tables.scores import Scorer, commit_scores, count_scores, drop_days
from threadsift.tables.writing import write_files

# Each warehouse has a secret key and run ids of its own.
SCORES_BUT_KEYS = "SELECT * EXCLUDE (run_id, author_key, target_key) FROM scores ORDER BY comment_id"


def scored_warehouse(folder, comments, scores):
    """A comment without text is left without its score."""
    warehouse, rows = open_warehouse(str(folder), create=True), to_table(comments)
    scores = [score if row.text else None for row, score in zip(comments, scores, strict=True)]
    spans = [[{"start": 0, "end": 2}] if row.text else None for row in comments]
    verdicts = {"score": pa.array(scores, pa.float64()), "evidence": pa.array(spans, SPANS)}
    replace_comments_and_scores(Run("test", Settings(), warehouse), rows, with_columns(rows, verdicts))
    return folder


def replace_comments_and_scores(run, comments, scores):
    table, scored = run.warehouse.table("comments"), run.warehouse.table("scores")
    written = write_files([comments], table.layout)
    revise(table, {*table.days, *rows_by_day(written)}, rows_by_day(written))
    table.swap(written, table.files())
    drop_days(run, scored, scored.days.keys() - table.days.keys())
    written = write_files([conform(scores, SCORES)], scored.layout, count_scores)
    commit_scores(run, table, scored, written, Scorer("m", {"score": 0.5}, range(1)))
