"""Reads days on which all the rows of an id are copies of one comment, and keeps only the newest copy of each.

Copies differ at most in when they were observed. `repeated_ids` checks that beforehand.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from threadsift.pipeline.ingest.row_hashes import OBSERVATION_TIMES, id_hashes, observation_times
from threadsift.schemas import COMMENTS, select_fields
from threadsift.tables.layout import DataFile, SourceDay, TableLayout
from threadsift.tables.reading import scan_files

_ID_AND_TIMES = select_fields(COMMENTS, "comment_id", *OBSERVATION_TIMES)


def scan_newest_copies(layout: TableLayout, files: list[DataFile], days: set[SourceDay]) -> Iterator[pa.Table]:
    """Yields one row for each id on these days. It reads the files twice: first only their ids and times."""
    is_kept = _is_newest_copy(scan_files(layout, files, _ID_AND_TIMES, days))
    start = 0
    for rows in scan_files(layout, files, days=days):
        is_kept_in_batch = is_kept[start : start + len(rows)]
        start += len(rows)
        yield rows if is_kept_in_batch.all() else rows.filter(is_kept_in_batch)


def _is_newest_copy(batches: Iterator[pa.Table]) -> NDArray[np.bool_]:
    """Returns a mask over all the batches' rows, which marks the one row of each id with the latest times."""
    hash_batches = []
    time_batches = []
    for rows in batches:
        hash_batches.append(id_hashes(rows))
        # One copy is the latest in each of the times, and so it has the highest sum too.
        time_batches.append(np.sum(list(observation_times(rows).values()), axis=0))
    hashes = np.concatenate(hash_batches)
    order = np.lexsort([np.concatenate(time_batches), hashes])  # By id, and within an id by time.
    sorted_hashes = hashes[order]
    is_last_of_id = np.append(sorted_hashes[1:] != sorted_hashes[:-1], True)
    is_kept = np.zeros(len(hashes), bool)
    is_kept[order[is_last_of_id]] = True
    return is_kept
