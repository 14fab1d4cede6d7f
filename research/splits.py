"""Which rows of four public sets are kept for reporting. Nothing is trained on them."""

import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa

from research.corpora import read_corpus

# One thread in so many is for reporting; the others serve to choose features and settings.
ONE_IN = {"cmv": 3, "impermium": 2, "olid": 3}
SETS = ["cad", *ONE_IN]
TRAINED_ON = ["cad", "cmv"]


def is_reported(name: str, rows: pa.Table) -> np.ndarray:
    if name == "cad":
        return rows["community"].to_numpy() == "dev"
    return np.array([zlib.crc32(thread.encode()) % ONE_IN[name] == 0 for thread in rows["thread_id"].to_pylist()])


def reported_rows(data: Path, name: str) -> pa.Table:
    rows = read_corpus(data, name)
    return rows.filter(is_reported(name, rows))
