"""Made-up scores, written without Spark, and the query by which two warehouses' scores are compared."""

import pyarrow as pa

from threadsift.connectors.batches import to_table
from threadsift.model_output import SPANS
from threadsift.schemas import with_columns
from threadsift.tables.warehouse import open_warehouse
from threadsift.tables.writing import write_files

# Each warehouse has a secret key and run ids of its own.
SCORES_BUT_KEYS = "SELECT * EXCLUDE (run_id, author_key, target_key) FROM scores ORDER BY comment_id"


def scored_warehouse(folder, comments, scores):
    """A comment without text is left without its score."""
    warehouse, rows = open_warehouse(str(folder), create=True), to_table(comments)
    scores = [score if row.text else None for row, score in zip(comments, scores, strict=True)]
    spans = [[{"start": 0, "end": 2}] if row.text else None for row in comments]
    verdicts = {"score": pa.array(scores, pa.float64()), "evidence": pa.array(spans, SPANS)}
    for name, content in ("comments", rows), ("scores", with_columns(rows, verdicts)):
        warehouse.table(name).swap(write_files([content], warehouse.layout(name)))
    return folder
