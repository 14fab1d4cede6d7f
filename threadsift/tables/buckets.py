"""Groups a file's rows by a hash of the thread, so that a task can read whole threads without a shuffle.

A bucket is all the threads with one value of that hash. Each Parquet row group holds a range of buckets, which the
file's footer records. To any other reader it is an ordinary file. In a file without that record, such as another engine
writes, every row group may hold any bucket.
"""

import json
import zlib
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from threadsift.tables.layout import DataFile

BUCKETS = 32  # A power of two. Stored files depend on it, and on the hash.
FEWEST_ROWS_IN_GROUP = 1_000  # On average. A small file puts several buckets in a row group.
_FOOTER_KEY = b"threadsift.thread_buckets"


class RowGroup(NamedTuple):
    """A row group is one part of a Parquet file, with the range of buckets that it may hold."""

    file: DataFile
    number: int
    buckets: range
    size: int  # In bytes, decompressed.


def buckets_of(thread_ids: pa.ChunkedArray) -> NDArray[np.uint8]:
    """Returns each row's bucket: the CRC-32 of its thread's id, modulo `BUCKETS`."""
    threads = thread_ids.fill_null("").combine_chunks().dictionary_encode()
    hashes = map(zlib.crc32, threads.dictionary.cast(pa.binary()).to_pylist())
    bucket_of_thread = np.fromiter(hashes, np.uint32) % BUCKETS
    return np.asarray(bucket_of_thread[threads.indices.to_numpy()], np.uint8)


def write_in_buckets(writer: pq.ParquetWriter, rows: pa.Table, path: str) -> None:
    """Writes a row group for each range of buckets that has rows, and records the ranges in the footer."""
    # Row groups are halved for as long as they would still average `FEWEST_ROWS_IN_GROUP` rows.
    buckets_per_group = BUCKETS
    while buckets_per_group > 1 and len(rows) * (buckets_per_group // 2) >= FEWEST_ROWS_IN_GROUP * BUCKETS:
        buckets_per_group //= 2
    # Rounding a row's bucket down gives the first bucket of its row group, which identifies that group.
    group_of_row = buckets_of(rows["thread_id"]) // buckets_per_group * buckets_per_group
    order = np.argsort(group_of_row, kind="stable")
    first_buckets, sizes = np.unique(group_of_row, return_counts=True)
    rows = rows.combine_chunks()
    for start, end in pairwise([0, *np.cumsum(sizes)]):
        writer.write_table(rows.take(order[start:end]), row_group_size=end - start)
    ranges = [[first, first + buckets_per_group] for first in first_buckets.tolist()]
    writer.add_key_value_metadata({_FOOTER_KEY: json.dumps({path: ranges})})


def row_groups(file: DataFile, footer: pq.FileMetaData) -> list[RowGroup]:
    """Returns the file's row groups, each with the buckets that the footer records for it.

    The record names its file, since some tools copy a footer's entries into the files that they write.
    """
    ranges_by_path = json.loads((footer.metadata or {}).get(_FOOTER_KEY, "{}"))
    ranges = ranges_by_path.get(file.path) or [(0, BUCKETS)] * footer.num_row_groups
    return [
        RowGroup(file, number, range(*buckets), footer.row_group(number).total_byte_size)
        for number, buckets in enumerate(ranges)
    ]
