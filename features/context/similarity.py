"""Computes cosine similarities between comments' sparse TF-IDF vectors.

Weights are whole numbers, so sums are exact. A thread's mean is kept as a running sum over a sliding window of
comments, and exact sums make it identical to the last bit whichever row the window started from.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from threadsift.features.compiled import Array, kernel, one_array

# This stands for a TF-IDF weight of 1. Weights stay below 16, so sums over `threads.ROWS_IN_REACH` rows fit in 64 bits.
SCALE = 2**18


class Vectors(NamedTuple):
    """The sparse TF-IDF vectors of some comments, in the layout of a CSR matrix."""

    starts: Array  # Where each row's entries start, and one more entry for the end.
    terms: Array  # Distinct within a row.
    weights: Array

    def columns(self) -> dict[str, pa.Array]:
        """Returns the vectors as two list columns, so that a table can carry them."""
        lists = {"terms": self.terms, "term_weights": self.weights}
        return {
            name: pa.LargeListArray.from_arrays(self.starts, values.astype(np.int32)) for name, values in lists.items()
        }

    @staticmethod
    def of(rows: pa.Table) -> "Vectors":
        """Returns the vectors that a table carries in the columns that `columns` made."""
        terms = one_array(rows["terms"])
        weights = one_array(rows["term_weights"])
        starts = terms.offsets.to_numpy()
        return Vectors(starts - starts[0], np.array(terms.flatten()), np.array(weights.flatten()))

    def scratch(self) -> Array:
        """Returns a dense vector of zeros with an entry for every term."""
        return np.zeros(self.terms.max(initial=0) + 1, np.int64)


def cosines(vectors: Vectors, start: int, others: Array) -> Array:
    """Returns the cosine between row `start + i` and each row in `others[i]`.

    It is NaN for a negative row number, and 0 for an empty vector.
    """
    similarities = np.full(others.shape, np.nan)
    squared_norms = np.empty(len(vectors.starts) - 1)
    _fill_squared_norms(vectors, squared_norms)
    _fill_cosines(vectors, squared_norms, start, np.ascontiguousarray(others), vectors.scratch(), similarities)
    return similarities


def cosine_to_mean(vectors: Vectors, start: int, first: Array, last: Array, extra: Array) -> Array:
    """Returns the cosine between row `start + i` and the mean of the rows from `first[i]` up to `last[i]`.

    The mean also takes in row `extra[i]`, unless that is negative. The cosine is NaN where the mean is empty. `first`
    and `last` must never decrease.
    """
    similarities = np.full(len(first), np.nan)
    _fill_cosines_to_mean(vectors, start, (first, last, extra), vectors.scratch(), similarities)
    return similarities


@kernel
def _fill_squared_norms(vectors: Vectors, squared_norms: Array) -> None:
    """Writes each row's sum of squared weights into `squared_norms`."""
    for row in range(len(squared_norms)):
        total = np.int64(0)
        for at in range(vectors.starts[row], vectors.starts[row + 1]):
            total += np.int64(vectors.weights[at]) ** 2
        squared_norms[row] = total


@kernel
def _fill_cosines(
    vectors: Vectors, squared_norms: Array, start: int, others: Array, dense: Array, similarities: Array
) -> None:
    """Computes `cosines`. Each row in turn is spread out into `dense`, so that its dot products need no search."""
    starts, terms, weights = vectors
    for row in range(start, start + len(others)):
        for at in range(starts[row], starts[row + 1]):
            dense[terms[at]] = weights[at]
        for column in range(others.shape[1]):
            other = others[row - start, column]
            dot = 0
            if other >= 0:
                for at in range(starts[other], starts[other + 1]):
                    dot += dense[terms[at]] * weights[at]
                similarities[row - start, column] = (
                    dot / np.sqrt(squared_norms[row] * squared_norms[other]) if dot else 0.0
                )
        for at in range(starts[row], starts[row + 1]):
            dense[terms[at]] = 0


@kernel
def _add_to_total(vectors: Vectors, row: int, sign: int, total: Array, high: int, low: int) -> tuple[int, int]:
    """Adds a row to `total`, or subtracts it if `sign` is -1. Returns the total's new squared length.

    The squared length can outgrow 64 bits, so it is kept in two parts, as `high * 2**32 + low`.
    """
    for at in range(vectors.starts[row], vectors.starts[row + 1]):
        term = vectors.terms[at]
        weight = sign * vectors.weights[at]
        change = weight * (2 * total[term] + weight)  # (t + w)**2 - t**2
        total[term] += weight
        high = high + (change >> 32)
        low = low + (change & 0xFFFFFFFF)
    return high + (low >> 32), low & 0xFFFFFFFF


@kernel
def _fill_cosines_to_mean(
    vectors: Vectors, start: int, rows: tuple[Array, Array, Array], total: Array, similarities: Array
) -> None:
    """Computes `cosine_to_mean`, by keeping in `total` the sum of a window of rows that slides forward."""
    first, last, extra = rows
    # `total` is the sum of the rows from `begin` up to `end`, and of `extra_row`.
    begin = 0
    end = 0
    high = 0
    low = 0
    extra_row = -1
    for index in range(len(first)):
        if extra[index] != extra_row:
            if extra_row >= 0:
                high, low = _add_to_total(vectors, extra_row, -1, total, high, low)
            extra_row = extra[index]
            if extra_row >= 0:
                high, low = _add_to_total(vectors, extra_row, 1, total, high, low)
        while begin < min(first[index], end):
            high, low = _add_to_total(vectors, begin, -1, total, high, low)
            begin += 1
        begin = first[index]
        end = max(end, first[index])
        while end < last[index]:
            high, low = _add_to_total(vectors, end, 1, total, high, low)
            end += 1
        dot = 0.0
        squared_norm = 0.0
        for at in range(vectors.starts[start + index], vectors.starts[start + index + 1]):
            weight = float(vectors.weights[at])
            dot = dot + weight * total[vectors.terms[at]]
            squared_norm = squared_norm + weight * weight
        if high or low:
            similarities[index] = dot / np.sqrt(squared_norm * (high * 2.0**32 + low)) if dot else 0.0
