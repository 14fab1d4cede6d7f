"""Hashes comments' ids and content, and finds repeats among the hashes, so that rows need not be compared whole."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from threadsift.features.siphash import siphash
from threadsift.schemas import COMMENTS

Hashes = NDArray[np.uint64]
OBSERVATION_TIMES = ["observed_at", "text_observed_at", "author_observed_at"]
_SIPHASH_KEY = bytes(16)  # All zeros, since these hashes need not be secret.
_MIXING_FACTOR = np.uint64(0x9E3779B97F4A7C15)  # Any large odd number would do.


def id_hashes(rows: pa.Table) -> Hashes:
    """Returns a hash of each row's `comment_id`."""
    return siphash(rows["comment_id"], _SIPHASH_KEY)


def content_hashes(rows: pa.Table) -> Hashes:
    """Returns a hash of each comment's columns. Of the times of observation, it takes only whether they are NULL.

    DuckDB's `hash` would not do, since similar texts often collide in it.
    """
    hashes = np.zeros(len(rows), np.uint64)
    for name in COMMENTS.names:
        column = rows[name]
        hashes = hashes * _MIXING_FACTOR + np.asarray(column.is_null())  # SipHash takes NULL for the empty string.
        if name in OBSERVATION_TIMES:
            continue
        if pa.types.is_timestamp(column.type):
            column = column.cast(pa.int64())  # A number is much quicker to spell than a time.
        hashes += siphash(column.cast(pa.string()), _SIPHASH_KEY)
    return hashes


def observation_times(rows: pa.Table) -> dict[str, NDArray[np.int64]]:
    """Returns each of `OBSERVATION_TIMES` in microseconds, with 0 for NULL."""
    return {name: rows[name].cast(pa.int64()).fill_null(0).to_numpy() for name in OBSERVATION_TIMES}


def repeated_values(arrays: Iterable[Hashes]) -> Hashes:
    """Returns the values that occur more than once in the arrays, sorted. n equal values give n - 1 entries."""
    values = np.concatenate(list(arrays))
    values.sort()
    return np.compress(values[1:] == values[:-1], values[1:])


def is_among(values: Hashes, sorted_values: Hashes) -> NDArray[np.bool_]:
    """Returns for each value whether it is one of the sorted ones. `np.isin` would sort them again for each call."""
    if not len(sorted_values):
        return np.zeros(len(values), bool)
    nearest = sorted_values.take(np.searchsorted(sorted_values, values), mode="clip")
    return np.equal(nearest, values)
