"""Compares two columns of a user's table that could both be the time, or both the author.

If they agree, either may be read. If they do not, the user is asked to choose.
"""

import re

import numpy as np
import pyarrow as pa

from threadsift.connectors.records import MICROS
from threadsift.connectors.tabular.cells import as_author, is_deleted_account
from threadsift.connectors.tabular.columns import words
from threadsift.connectors.tabular.times import DATE_ONLY, precision, read_times

_MINUTE = 60 * MICROS
_MAX_ZONE_GAP = 26 * 60 * _MINUTE  # Time zones run from UTC-12 to UTC+14.
_ZONE_STEP = 15 * _MINUTE  # Every zone's offset is a multiple of this.
_TOLERATED_SHARE = 0.1  # This share of the rows may differ, as after an edit or a change of name.
_ROLE = re.compile(r"author|user|speaker|commenter|poster|sender|from|creator|owner|account")


def times_agree(cells: pa.Array, other_cells: pa.Array) -> bool:
    """Tells whether two columns of times differ, in nearly all rows, by no more than a time zone and rounding."""
    is_date_only = (precision(cells) == DATE_ONLY) | (precision(other_cells) == DATE_ONLY)
    for order in "dmy", "mdy":
        times = read_times(cells, order).real().to_numpy(zero_copy_only=False)
        other_times = read_times(other_cells, order).real().to_numpy(zero_copy_only=False)
        gap = np.abs(times - other_times)  # In microseconds, and NaN where either time is missing.
        is_within_a_minute_of_zone_step = (gap + _MINUTE) % _ZONE_STEP < 2 * _MINUTE
        is_like_zone_offset = is_date_only | is_within_a_minute_of_zone_step
        has_both = ~np.isnan(gap)
        agrees = (is_like_zone_offset & (gap < _MAX_ZONE_GAP))[has_both]
        if (~agrees).sum() <= _TOLERATED_SHARE * len(agrees):
            return True
    return False


def authors_agree(column_names: tuple[str, str], cells: pa.Array, other_cells: pa.Array) -> bool:
    """Tells whether `other_cells` only hold another name, or an id, for the same people as `cells`."""
    authors = as_author(cells).to_pylist()
    other_authors = as_author(other_cells)
    pairs = [pair for pair in zip(authors, other_authors.to_pylist(), strict=True) if all(pair)]
    # The rows with an author only in `other_cells`, less the deleted accounts, which may have kept an id there.
    rows_only_in_other = other_authors.is_valid().true_count - len(pairs) - is_deleted_account(cells).true_count
    if rows_only_in_other > max(1, len(authors) // 4) or not _is_nearly_one_to_one(pairs):
        return False
    is_id = any(words(column)[-1].endswith("id") for column in column_names)
    if is_id or len(_roles_in(column_names)) < 2:
        return True
    # Columns for two roles, such as `author` and `owner`, can be one-to-one by chance. So the two cells must also be
    # equal in at least half of the rows.
    same_names = sum(name.casefold().lstrip("@") == other.casefold().lstrip("@") for name, other in pairs)
    return 2 * same_names >= len(pairs)


def _is_nearly_one_to_one(pairs: list[tuple[str, str]]) -> bool:
    """Tells whether nearly every name on one side always comes with the same name on the other."""
    people = min(len({name for name, _ in pairs}), len({other for _, other in pairs}))
    extra_pairs_allowed = 1 if len(pairs) > 20 else 0
    # If the names were exactly one-to-one, there would be one distinct pair for each person.
    return len(set(pairs)) <= (1 + _TOLERATED_SHARE) * people + extra_pairs_allowed


def _roles_in(column_names: tuple[str, str]) -> set[str]:
    """Returns the words such as `author` and `owner` that the names have, at most one for each name."""
    matches = (_ROLE.search(column.lower()) for column in column_names)
    return {match[0] for match in matches if match}
