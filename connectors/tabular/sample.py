"""Holds a sample of a table's records, from which it is inferred which column gives each field of a comment."""

from typing import Any

import numpy as np
import pyarrow as pa

from threadsift.connectors.tabular.cells import as_name
from threadsift.connectors.tabular.expressions import evaluate
from threadsift.connectors.tabular.formats.table import InputBatch

SAMPLE_ROWS = 1_000
_ROWS_PER_NEW_COLUMN = 20
_MAX_NAMES = 2_000  # If a JSON file has more keys than this, they are data and not the names of columns.


class TableSample:
    """A table sample is a batch of a table's first records, with a cache of the expressions evaluated on it."""

    def __init__(self, batch: InputBatch) -> None:
        self.batch = batch
        self.names = batch.names
        self._cells: dict[str, pa.Array] = {"": pa.nulls(len(batch), pa.string())}

    def cells(self, expression: str | None) -> pa.Array:
        """Returns the expression's value for each record. Without an expression, every value is NULL."""
        expression = expression or ""
        if expression not in self._cells:
            name_in_errors = "a field"
            self._cells[expression] = evaluate({name_in_errors: expression}, self.batch)[name_in_errors]
        return self._cells[expression]

    def values(self, expression: str | None) -> list[Any]:
        """Returns the expression's value for each record, trimmed, with None for one that is empty or spells NULL."""
        return list(as_name(self.cells(expression)).to_pylist())

    def filled_values(self, expression: str | None) -> list[str]:
        """Returns the expression's trimmed values, without those that are empty or spell NULL."""
        return [value for value in self.values(expression) if value is not None]


def with_new_columns(sample: InputBatch, batch: InputBatch) -> InputBatch | None:
    """Returns the sample extended by some records of `batch` that fill columns which are empty or absent in it.

    Returns None if the batch has no such records.
    """
    if len(sample.names) > _MAX_NAMES:
        return None
    rows: set[int] = set()
    for name in batch.names[:_MAX_NAMES]:
        if name not in sample.filled_names:
            filled_rows = np.flatnonzero(batch.text(name).is_valid())
            rows.update(filled_rows[:_ROWS_PER_NEW_COLUMN].tolist())
    if not rows:
        return None
    added = batch.take(sorted(rows))
    if sample.has_header:
        cells = pa.concat_tables([sample.cells, added.cells])
    else:
        cells = sample.records() + added.records()
    return InputBatch(cells, np.concatenate([sample.lines, added.lines]), constants=sample.constants)
