"""Writes rows as CSV, converting whole columns at a time. Texts are escaped so that none runs as a formula."""

from itertools import chain
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from threadsift.log import printable
from threadsift.parallel import map_in_threads, thread_count
from threadsift.schemas import TIME
from threadsift.tables.queries.json_output import as_json

# A spreadsheet may run a text that starts like this as a formula, unless it is only a number with a sign.
_FORMULA = r"^([\s\p{Z}]*[=+\-@]|[\t\r])"
_SIGNED_NUMBER = r"^[+-](\d+([.,]\d*)?|\.\d+)([eE][+-]?\d+)?$"
_MAY_HAVE_CONTROLS = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\x{202a}-\x{202e}\x{2066}-\x{2069}]"


def write_csv(reader: pa.RecordBatchReader, sink: IO[bytes]) -> None:
    """Writes a header and all the rows as UTF-8 CSV with CRLF line ends. Batches are converted in parallel."""
    header = pa.record_batch([pa.array([name], pa.string()) for name in reader.schema.names], reader.schema.names)
    for lines in map_in_threads(_csv_lines, chain([header], filter(len, reader)), thread_count()):
        sink.write(lines)


def _csv_lines(rows: pa.RecordBatch) -> pa.Buffer:
    """Returns the rows as CSV. Arrow's own writer would put quotes around every text."""
    cells = [_cells(column).cast(pa.string()).fill_null("") for column in rows.columns]
    lines = pc.binary_join_element_wise(*cells, ",")
    if len(cells) == 1:  # CSV readers skip an empty line.
        lines = pc.if_else(pc.equal(lines, ""), '""', lines)
    lines = pa.concat_arrays([lines, pa.array([""])])  # The empty item gives the last row its line ending.
    as_one_list = pa.ListArray.from_arrays([0, len(lines)], lines)
    return pc.binary_join(as_one_list, "\r\n")[0].as_buffer()


def _cells(column: pa.Array) -> pa.Array:
    """Returns each value as it is written in a CSV file."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    kind = column.type
    if kind in (pa.string(), pa.large_string(), pa.string_view()):
        return _quoted(_safe_for_spreadsheets(column.cast(pa.string())))
    if pa.types.is_floating(kind):
        return _float_cells(column)
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind) or pa.types.is_date(kind):
        return column
    if kind in (TIME, pa.timestamp("us", "Etc/UTC")):
        return _time_cells(column)
    return _other_cells(column)


def _float_cells(column: pa.Array) -> pa.Array:
    """Returns floats as text. A whole number gets the ".0" that Arrow leaves off."""
    texts = column.cast(pa.string())
    is_whole = pc.ascii_is_decimal(pc.ascii_ltrim(texts, "-"))
    return _replaced(texts, is_whole, pc.binary_join_element_wise(texts.filter(is_whole), ".0", ""))


def _time_cells(column: pa.Array) -> pa.Array:
    """Returns UTC times as text that ends in "+00:00". A whole second has no fraction."""
    texts = column.cast(pa.timestamp("us")).cast(pa.string())
    texts = pc.replace_substring(texts, ".000000", "")
    return pc.binary_join_element_wise(texts, "+00:00", "")


def _other_cells(column: pa.Array) -> pa.Array:
    """Returns nested values as JSON, and any others as `str` gives them. NULLs and empty lists bypass Python."""
    texts = pa.nulls(len(column), pa.string())
    needs_python = column.is_valid()
    if pa.types.is_list(column.type):
        texts = pc.if_else(column.is_valid(), "[]", texts)
        needs_python = pc.greater(pc.list_value_length(column), 0)
    to_text = as_json if pa.types.is_nested(column.type) else str
    converted = pa.array(map(to_text, column.filter(needs_python).to_pylist()), pa.string())
    return _replaced(texts, needs_python, _quoted(converted))


def _safe_for_spreadsheets(texts: pa.Array) -> pa.Array:
    """Blanks control characters, and puts an apostrophe before what a spreadsheet would run as a formula."""
    has_controls = pc.match_substring_regex(texts, _MAY_HAVE_CONTROLS)
    blanked = pa.array(map(printable, texts.filter(has_controls).to_pylist()), pa.string())
    texts = _replaced(texts, has_controls, blanked)
    is_formula = pc.match_substring_regex(texts, _FORMULA)
    if is_formula.true_count:
        is_formula = pc.and_not(is_formula, pc.match_substring_regex(texts, _SIGNED_NUMBER))
    return _replaced(texts, is_formula, pc.binary_join_element_wise("'", texts.filter(is_formula), ""))


def _quoted(texts: pa.Array) -> pa.Array:
    """Returns the texts with CSV's quotes around those that hold a quote, a comma or a line break."""
    needs_quotes = pc.match_substring_regex(texts, r'[",\r\n]')
    doubled = pc.replace_substring(texts.filter(needs_quotes), '"', '""')
    return _replaced(texts, needs_quotes, pc.binary_join_element_wise('"', doubled, '"', ""))


def _replaced(texts: pa.Array, mask: pa.Array, new: pa.Array) -> pa.Array:
    """Returns the texts with those that `mask` marks replaced, in order, by the items of `new`."""
    return pc.replace_with_mask(texts, mask.fill_null(False), new) if len(new) else texts
