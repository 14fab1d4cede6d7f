"""The scores of some days as one stream of rows, read without Spark and in bounded memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from threadsift import storage
from threadsift.schemas import SCORES
from threadsift.settings import Days
from threadsift.tables.reading import BATCH_ROWS, gathered, scan_files
from threadsift.tables.warehouse import Warehouse

JOIN_ROWS = 500_000  # A day's comments are scanned once for this many of its scores.


@dataclass(frozen=True)
class ScoreRows:
    reader: pa.RecordBatchReader
    count: int
    days: list[date]  # Those that have rows.


def read_scores(warehouse: Warehouse, days: Days, with_text: bool) -> ScoreRows:
    scores, comments = warehouse.table("scores"), warehouse.table("comments")
    chosen = {(source, day): files for (source, day), files in scores.partitions().items() if day in days}
    texts = comments.partitions() if with_text else {}

    def pieces() -> Iterator[pa.Table]:
        for partition, files in sorted(chosen.items()):
            rows = scan_files(sorted(scores.places(files)), SCORES)
            yield from _with_text(rows, comments.places(texts.get(partition, []))) if with_text else rows

    schema = SCORES.append(pa.field("text", pa.string())) if with_text else SCORES
    # Small days are put together, or each would be a row group of its own.
    batches = (batch for rows in gathered(pieces(), BATCH_ROWS, len) for batch in rows.combine_chunks().to_batches())
    return ScoreRows(
        pa.RecordBatchReader.from_batches(schema, batches),
        sum(file.rows for files in chosen.values() for file in files),
        sorted({day for _, day in chosen}),
    )


def _with_text(scores: Iterable[pa.Table], comments: list[str]) -> Iterator[pa.Table]:
    """Each comment's text as it is now, so one that was deleted since it was scored has none."""
    columns = pa.schema([("comment_id", pa.string()), ("text", pa.large_string())])
    filesystem = storage.locate(comments[0])[0] if comments else None
    day = ds.dataset([storage.locate(place)[1] for place in comments], columns, filesystem=filesystem)
    for rows in gathered(scores, JOIN_ROWS, len):
        wanted = pc.field("comment_id").isin(rows["comment_id"])
        found = day.to_table(filter=wanted, batch_readahead=1, fragment_readahead=1).combine_chunks()
        positions = pc.index_in(rows["comment_id"], found["comment_id"])
        for start in range(0, len(rows), BATCH_ROWS):
            text = found["text"].take(positions.slice(start, BATCH_ROWS)).cast(pa.string())
            yield rows.slice(start, BATCH_ROWS).append_column("text", text)
