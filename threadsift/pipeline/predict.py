"""Adds scores to a user's own table, without a warehouse. Each text is scored alone, and the rows keep their order."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain
from typing import IO, Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from threadsift.connectors.file_source.readers import SHAPES
from threadsift.connectors.files.archives import unpacked
from threadsift.connectors.files.streams import InputFile
from threadsift.connectors.mappings.field_mapping import KnownMappings
from threadsift.connectors.records import LONGEST_TEXT
from threadsift.connectors.tabular.columns import RECORD_KIND
from threadsift.connectors.tabular.expressions import columns_of
from threadsift.connectors.tabular.formats.table import InputBatch
from threadsift.connectors.tabular.options import TableOptions
from threadsift.connectors.tabular.reader import UserTableReader, user_table_readers
from threadsift.errors import ThreadsiftError, UsageError
from threadsift.log import log
from threadsift.model.scoring import Model
from threadsift.model.store import load_model
from threadsift.model_output import PREDICTED
from threadsift.parallel import map_on_all_cores
from threadsift.progress import Done, LocalMeter
from threadsift.tables.queries.output import WRITERS, OutputFormat, write_json_records

_TEXTS_IN_PIECE = 5_000  # How many texts a worker process is given at a time.
# The Arrow type of a JSON key whose values all have this one Python type. Any other key becomes a string column.
_JSON_TYPES = {frozenset([bool]): pa.bool_(), frozenset([float]): pa.float64(), frozenset([int]): pa.int64()}
ScoredBatch = tuple[InputBatch, pa.Table]  # A batch of the user's rows, and a row of scores for each.


@dataclass(frozen=True)
class ModelChoice:
    """An instance is what a worker process needs to load the model for itself."""

    name: str
    threshold: float | None


class _BatchAwaitingScores(NamedTuple):
    """An instance is a batch whose texts have been split into `pieces` and sent to the worker processes."""

    batch: InputBatch
    pieces: int
    bytes_read: float  # Of all the input, up to the end of this batch.


@dataclass
class Prediction:
    """An instance scores some input files, and counts the flagged and the unscored rows as it writes them."""

    files: list[InputFile]
    options: TableOptions
    model: ModelChoice
    prefix: str  # Goes before the name of each added column.
    meter: LocalMeter
    flagged: int = 0
    unscored: int = 0

    def write(self, sink: IO[bytes], format: OutputFormat | None) -> None:
        """Writes the input's rows to `sink`, with their scores added.

        Without a format, JSON records are written as JSON Lines and any other table as CSV.
        """
        scored_batches = self._scored_batches()
        first = next(scored_batches, None)
        if first is None:
            raise ThreadsiftError(f"{self.files[0].place} has no rows.")
        scored_batches = chain([first], scored_batches)
        first_batch, first_scores = first
        is_json = not first_batch.has_header
        format = format or (OutputFormat.jsonl if is_json else OutputFormat.csv)
        if is_json and format in (OutputFormat.json, OutputFormat.jsonl):
            write_json_records(chain.from_iterable(map(_records_with_scores, scored_batches)), sink, format)
            return

        input_schema = self._json_schema() if is_json else _input_columns(first_batch, None).schema
        schema = pa.schema([*input_schema, *first_scores.schema])
        batches = (
            _side_by_side(_input_columns(batch, input_schema), scores, schema) for batch, scores in scored_batches
        )
        WRITERS[format](pa.RecordBatchReader.from_batches(schema, chain.from_iterable(batches)), sink)

    def _tables_in(self, file: InputFile) -> Iterator[UserTableReader]:
        """Yields the file's tables. An archive or a workbook can hold several."""
        for member in unpacked(file):
            yield from user_table_readers(member, self.options, "table", SHAPES, KnownMappings())

    def _scored_batches(self) -> Iterator[ScoredBatch]:
        """Yields each input batch with its scores, in order. The texts are scored in pieces, on all cores."""
        waiting: deque[_BatchAwaitingScores] = deque()

        def text_pieces() -> Iterator[pa.Array]:
            for batch, texts, bytes_read in self._batches_with_texts():
                starts = range(0, len(texts) or 1, _TEXTS_IN_PIECE)  # An empty batch still gives one piece.
                waiting.append(_BatchAwaitingScores(batch, len(starts), bytes_read))
                for start in starts:
                    # The slice is copied, since pickling it could take its whole parent array along.
                    yield pa.concat_arrays([texts.slice(start, _TEXTS_IN_PIECE)])

        scored_pieces: list[pa.Table] = []
        for scored_piece in map_on_all_cores(partial(_predict, self.model), text_pieces()):
            scored_pieces.append(scored_piece)
            if len(scored_pieces) < waiting[0].pieces:
                continue
            finished = waiting.popleft()
            scores = pa.concat_tables(scored_pieces)
            scored_pieces = []
            self.flagged += scores["flagged"].combine_chunks().true_count
            self.unscored += scores["score"].null_count
            self.meter.so_far = Done(self.meter.so_far.rows + len(finished.batch), finished.bytes_read)
            yield finished.batch, scores.rename_columns([self.prefix + name for name in PREDICTED.names])

    def _batches_with_texts(self) -> Iterator[tuple[InputBatch, pa.Array, float]]:
        """Yields each batch with its texts, and the bytes read so far. A text that is too long to score is NULL."""
        bytes_of_earlier_files = 0
        bytes_read = 0
        logged_descriptions = set()
        for file in self.files:
            opened_streams: list[Any] = []
            for table in self._tables_in(replace(file, on_open=opened_streams.append)):
                for batch in table.batches():
                    self._check_batch(table.table.place, batch)
                    description = _describe_table(table)
                    if description not in logged_descriptions:
                        logged_descriptions.add(description)
                        log.info("Reading %s as %s", table.table.place, description)
                    with suppress(IndexError, OSError, ValueError):  # No stream may be open yet, or it may be closed.
                        bytes_read = bytes_of_earlier_files + opened_streams[-1].tell()
                    texts = table.texts(batch)
                    is_too_long = pc.greater(pc.utf8_length(texts), LONGEST_TEXT)
                    yield batch, pc.if_else(is_too_long, None, texts), bytes_read
            bytes_of_earlier_files += file.size

    def _check_batch(self, place: str, batch: InputBatch) -> None:
        """Raises if a record is unreadable, and so cannot be written back, or if a column has an added one's name."""
        if batch.rejects:
            reject = batch.rejects[0]
            raise ThreadsiftError(f"{place}, line {reject.line}: {reject.reason}. Mend that row.")
        added_names = {(self.prefix + name).casefold() for name in PREDICTED.names}
        for name in batch.names:
            top_level_name = name.partition(".")[0]
            if top_level_name.strip().casefold() in added_names or name.strip().casefold() in added_names:
                raise UsageError(f"{place} already has a column {name}. Give the new ones a prefix: --prefix ts_")

    def _json_schema(self) -> pa.Schema:
        """Returns a column for each key of the JSON records. That takes a pass of its own, as their keys may differ."""
        types_by_key = defaultdict[str, set[type]](set)
        for table in chain.from_iterable(map(self._tables_in, self.files)):
            for record in chain.from_iterable(batch.records() for batch in table.batches()):
                for name, value in record.items():
                    is_too_large = type(value) is int and abs(value) >= 2**63
                    types_by_key[name].add(str if is_too_large else type(value))
        types_by_key.pop(RECORD_KIND, None)
        columns = []
        for name, types in types_by_key.items():
            non_null_types = frozenset(types - {type(None)})
            columns.append((name, _JSON_TYPES.get(non_null_types, pa.string())))
        return pa.schema(columns)


def _describe_table(table: UserTableReader) -> str:
    """Returns, for the log, what kind of table this was taken for and which of its columns are scored."""
    text_columns = " + ".join(columns_of(table.fields["text"]))
    description = f"{table.settled.shape.name} ({table.table.format}): text={text_columns}"
    if table.fields.get("title"):
        description += ", after any post's title"
    title_question = table.settled.questions.get("title")
    if title_question:
        description += f"\n  The title is not scored. {title_question}"
    return description


def _records_with_scores(scored_batch: ScoredBatch) -> Iterator[dict[str, Any]]:
    """Returns each of the batch's JSON records with its scores as further keys."""
    batch, scores = scored_batch
    records = batch.originals or batch.records()
    return (record | added for record, added in zip(records, scores.to_pylist(), strict=True))


def _input_columns(batch: InputBatch, schema: pa.Schema | None) -> pa.Table:
    """Returns the batch's columns as a table. JSON records need a `schema`. Other batches must match it if given."""
    if isinstance(batch.cells, list):
        assert schema is not None
        return pa.table([_json_column(batch, column) for column in schema], schema=schema)
    if schema is not None and batch.cells.schema != schema:
        raise ThreadsiftError("The input holds tables with different columns. Give each by itself.")
    return batch.cells


def _json_column(batch: InputBatch, column: pa.Field) -> pa.Array:
    values = batch.text(column.name) if column.name in batch.names else pa.nulls(len(batch))
    return values.cast(column.type)


def _side_by_side(inputs: pa.Table, scores: pa.Table, schema: pa.Schema) -> Iterable[pa.RecordBatch]:
    return list(pa.table([*inputs.columns, *scores.columns], schema=schema).combine_chunks().to_batches())


@cache
def load_chosen_model(choice: ModelChoice) -> Model:
    """Returns the chosen model, which each process loads only once."""
    return load_model(choice.name, choice.threshold)


def _predict(choice: ModelChoice, texts: pa.Array) -> pa.Table:
    return load_chosen_model(choice).predict_column(texts)
