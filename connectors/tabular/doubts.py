"""Tells whether two columns that could both be the time, or the author, say the same."""

import re

import numpy as np
import pyarrow as pa

from threadsift.connectors.records import MICROS
from threadsift.connectors.tabular.cells import as_author, is_deleted_account
from threadsift.connectors.tabular.columns import words
from threadsift.connectors.tabular.times import precision, read_times

_MINUTE = 60 * MICROS
_ZONES_DIFFER_BY = 26 * 60 * _MINUTE
_ZONE_STEP = 15 * _MINUTE
_ODD_SHARE = 0.1  # So many rows may differ, as after an edit or a change of name.
_ROLE = re.compile(r"author|user|speaker|commenter|poster|sender|from|creator|owner|account")


def times_agree(one: pa.Array, other: pa.Array) -> bool:
    """Whether the columns differ by no more than a time zone and their rounding."""
    is_date = (precision(one) == 0) | (precision(other) == 0)
    for order in "dmy", "mdy":
        first, second = (read_times(cells, order).real().to_numpy(zero_copy_only=False) for cells in (one, other))
        gap = np.abs(first - second)
        is_zone = is_date | ((gap + _MINUTE) % _ZONE_STEP < 2 * _MINUTE)
        agrees = (is_zone & (gap < _ZONES_DIFFER_BY))[~np.isnan(gap)]
        if (~agrees).sum() <= _ODD_SHARE * len(agrees):
            return True
    return False


def authors_agree(columns: tuple[str, str], one: pa.Array, other: pa.Array) -> bool:
    """Whether `other` is only another name or an id for the people in `one`."""
    names, other_names = as_author(one).to_pylist(), as_author(other).to_pylist()
    pairs = [pair for pair in zip(names, other_names, strict=True) if all(pair)]
    only_other = as_author(other).is_valid().true_count - len(pairs) - is_deleted_account(one).true_count
    if only_other > max(1, len(names) // 4):
        return False
    people = min(len(set(side)) for side in zip(*pairs, strict=True)) if pairs else 0
    if len(set(pairs)) > (1 + _ODD_SHARE) * people + (len(pairs) > 20):
        return False
    is_id = any(words(column)[-1].endswith("id") for column in columns)
    roles = {role[0] for column in columns if (role := _ROLE.search(column.lower()))}
    same_names = sum(name.casefold().lstrip("@") == second.casefold().lstrip("@") for name, second in pairs)
    return is_id or len(roles) < 2 or 2 * same_names >= len(pairs)
