"""Recognises and reads Reddit's dump files, as Pushshift and Arctic Shift write them.

A reject stands for a line that cannot be stored, and gives its number and the reason.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from threadsift.connectors.files.json_records import decode_record, is_blank, json_chunks
from threadsift.connectors.files.streams import Chunk, InputFile
from threadsift.connectors.records import LAST_TIME, MICROS, Reject, TableRows
from threadsift.connectors.reddit.items import read_items
from threadsift.parallel import map_in_threads

PREVIEW_BATCH_BYTES = 2**19
BATCH_BYTES = 32 * 2**20  # Batches are large, since planning each one's query takes as long as reading 4,000 lines.
_ANY_RECORD = msgspec.json.Decoder(dict[str, Any])


def is_dump(records: list[dict[str, Any]]) -> bool:
    """Returns whether a JSON file that starts with these records is a dump. Other files are read as tables."""
    return any(map(_is_item, records)) and not any(map(_is_reshaped, records))


def _is_item(record: dict[str, Any]) -> bool:
    """Returns whether a record has the fields of a comment or a submission in a dump."""
    is_whole = ("body" in record and "link_id" in record) or ("title" in record and "selftext" in record)
    return is_whole and "id" in record and _is_time(record.get("created_utc"))


def _is_reshaped(record: dict[str, Any]) -> bool:
    """Returns whether a record holds comments that `read_items` would miss: without a `link_id`, or nested."""
    if "body" in record and "link_id" not in record and "created_utc" in record:
        return True
    return _holds_objects(record.get("comments")) or _holds_objects(record.get("replies"))


def _holds_objects(value: Any) -> bool:
    """Returns whether a JSON value is an object, or a list that starts with one."""
    if isinstance(value, list) and value:
        return isinstance(value[0], dict)
    return isinstance(value, dict)


def _is_time(seconds: Any) -> bool:
    """Returns whether a value is a number, or the text of one, that as Unix seconds lies between 1970 and 2100."""
    try:
        return not isinstance(seconds, bool) and 0 <= float(seconds) * MICROS < LAST_TIME
    except (TypeError, ValueError, OverflowError):
        return False


def read_dump(file: InputFile, threads: int = 1, is_preview: bool = False) -> Iterator[TableRows]:
    """Yields the rows a batch at a time. This thread decompresses the file, and the others parse it."""
    batches = _batches(json_chunks(file), PREVIEW_BATCH_BYTES if is_preview else BATCH_BYTES)
    return map_in_threads(partial(_read_batch, file.place), batches, threads)


def _batches(chunks: Iterable[Chunk], least_bytes: int) -> Iterator[list[Chunk]]:
    """Groups chunks of lines into batches. Each but the last has at least `least_bytes`."""
    batch: list[Chunk] = []
    size = 0
    for chunk in chunks:
        batch.append(chunk)
        size += len(chunk.content)
        if size >= least_bytes:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch


def _read_batch(place: str, chunks: list[Chunk]) -> TableRows:
    """Returns the comments and rejects in a batch of lines.

    DuckDB's JSON parser is strict, so each rejected line is parsed in Python, encoded again and given a second try.
    """
    lines = pa.chunked_array(map(_lines_of, chunks))
    first_line = chunks[0].first_line
    items = pa.table({"line": np.arange(first_line, first_line + len(lines)), "json": _as_text(lines)})
    rows = read_items(place, items)
    rejects = []
    mended = []
    for number in (reject.line for reject in rows.rejects):
        line = lines[number - first_line].as_py()
        if is_blank(line):
            continue
        record = decode_record(_ANY_RECORD, line, number)
        if isinstance(record, Reject):
            rejects.append(record)
        else:
            mended.append({"line": number, "json": msgspec.json.encode(record).decode()})
    if not mended:
        return replace(rows, rejects=rejects)
    retried = read_items(place, pa.Table.from_pylist(mended))
    rejects = sorted(rejects + retried.rejects, key=lambda reject: reject.line)
    return TableRows(place, pa.concat_tables([rows.comments, retried.comments]), rejects)


def _lines_of(chunk: Chunk) -> pa.Array:
    """Returns the chunk's lines, with their line feeds and without copying them."""
    after_line_feeds = np.flatnonzero(np.frombuffer(chunk.content, np.uint8) == ord("\n")) + 1
    # Line i is the bytes from offsets[i] to offsets[i + 1]. The chunk's last line has no line feed.
    offsets = np.concatenate([[0], after_line_feeds, [len(chunk.content)]]).astype(np.int32)
    null_bitmap = None  # No line is NULL.
    buffers = [null_bitmap, pa.py_buffer(offsets), pa.py_buffer(chunk.content)]
    return pa.BinaryArray.from_buffers(pa.binary(), chunk.lines, buffers)


def _as_text(lines: pa.ChunkedArray) -> pa.ChunkedArray:
    """Returns the lines as text, with NULL for any that is not UTF-8."""

    def decoded(line: bytes) -> str | None:
        with suppress(UnicodeDecodeError):
            return line.decode()
        return None

    try:
        return lines.cast(pa.string())
    except pa.ArrowInvalid:
        return pa.chunked_array([pa.array(map(decoded, lines.to_pylist()), pa.string())])
