"""Reads a column of a user's table, in which every cell is text, as names, ids or truth values."""

import re
from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from threadsift.connectors.text.placeholders import PLACEHOLDERS
from threadsift.connectors.text.text_columns import changed_where, null_where

POST_KINDS = ("post", "submission", "story", "article", "question", "topic", "t3")
_TRUE = ("true", "t", "yes", "y", "1", "1.0")
# Programs write NULL in these ways. Authors are compared case-sensitively, as `Nan` and `None` can be people's names.
_NULLS = ["", "null", "NULL", "nan", "NaN", "NA", "n/a", "N/A", "#N/A", "\\N", "<NA>", "NaT"]
_NULLS_IN_ANY_CASE = ["none", *(spelling.lower() for spelling in _NULLS)]
_DELETED_ACCOUNTS = [*PLACEHOLDERS, "u/[deleted]", "/u/[deleted]", "Deleted User"]
_WHOLE_FLOAT = r"^(\d+)\.0+$"
# This matches a float with an exponent, or one from 9e15 up. A float holds whole numbers exactly only up to 2^53.
_ROUNDED = r"^(\d([.,]\d+)?[eE]\+\d+|(9\d{15}|\d{17,})\.0+)$"
_NAME_IN_RECORD = [
    re.compile(rf"""["']{key}["']: ?["']([^"']+)""")
    for key in ("acct", "username", "screen_name", "login", "handle", "name")
]


def is_among(cells: pa.Array, values: Any) -> pa.Array:
    """Tells for each cell whether it equals one of the strings in `values`."""
    return pc.is_in(cells, pa.array(values, pa.string()))


def map_distinct(cells: pa.Array, change: Callable[[str], str]) -> pa.Array:
    """Applies a Python function to a column, calling it once for each distinct cell in order of first appearance."""
    encoded = cells.dictionary_encode()
    return pa.array(map(change, encoded.dictionary.to_pylist()), pa.string()).take(encoded.indices)


def as_text(cells: pa.Array) -> pa.Array:
    """Returns the cells with NULL for each that is empty or only white space."""
    return null_where(cells, pc.or_(pc.utf8_is_space(cells), pc.equal(cells, "")))


def as_name(cells: pa.Array) -> pa.Array:
    """Returns the cells trimmed, with NULL for each that is empty or spells NULL, as `n/a` does."""
    if cells.null_count == len(cells):
        return cells
    trimmed = pc.utf8_trim_whitespace(cells)
    return null_where(trimmed, is_among(pc.ascii_lower(trimmed), _NULLS_IN_ANY_CASE))


def as_id(cells: pa.Array) -> pa.Array:
    """Returns the cells as ids, undoing the damage of programs that hold ids as floats.

    `17.0` becomes `17`. An id that was rounded, such as `1.23457E+18`, becomes NULL.
    """
    names = as_name(cells)
    if not pc.match_substring_regex(names, r"[.+]").true_count:
        return names
    return _without_fraction(null_where(names, is_rounded(names)))


def is_rounded(cells: pa.Array) -> pa.Array:
    """Tells for each cell whether it is a float so large that it may have lost digits."""
    return pc.match_substring_regex(cells, _ROUNDED).fill_null(False)


def as_author(cells: pa.Array) -> pa.Array:
    """Returns the cells as authors' names, with NULL for each that spells NULL or marks a deleted account."""
    names = pc.utf8_trim_whitespace(cells)
    names = changed_where(names, pc.starts_with(names, "{"), _name_in_record)
    return _without_fraction(null_where(names, is_among(names, _NULLS + _DELETED_ACCOUNTS)))


def is_deleted_account(cells: pa.Array) -> pa.Array:
    """Tells for each cell whether it is a placeholder for a deleted account's name, such as `[deleted]`."""
    return is_among(pc.utf8_trim_whitespace(cells), _DELETED_ACCOUNTS)


def is_true(cells: pa.Array) -> pa.Array:
    """Tells for each cell whether it spells true, as `yes` or `1` does. An empty cell gives False."""
    return is_among(pc.ascii_lower(as_name(cells)), _TRUE)


def is_post(kinds: pa.Array) -> pa.Array:
    """Tells for each cell whether it marks an opening post, as `story` or `true` does. An empty cell gives NULL."""
    names = pc.ascii_lower(as_name(kinds))
    return null_where(is_among(names, POST_KINDS + _TRUE), names.is_null())


def _without_fraction(names: pa.Array) -> pa.Array:
    """Returns the names with each whole number such as `17.0` respelled as `17`."""
    if not pc.ends_with(names, ".0").true_count and not pc.ends_with(names, ".00").true_count:
        return names
    return pc.replace_substring_regex(names, _WHOLE_FLOAT, r"\1")


def _name_in_record(cell: str) -> str | None:
    """Returns the user name from a whole account record, which pandas writes into one cell as a dictionary."""
    if ":" not in cell:
        return cell
    for pattern in _NAME_IN_RECORD:
        match = pattern.search(cell)
        if match:
            return match[1]
    return None
