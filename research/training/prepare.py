"""Gathers what the bundled model trains on: python -m research.training.prepare LABELLED_DIR OUT.parquet"""

import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from research.corpora import read_corpus
from research.training.made_up import made_up_rows
from threadsift.connectors.paper_corpora import as_labelled

# CAD and CMV are attacks in discussion threads, the task itself. The rest label something near it.
WEIGHTS = {"cad": 1, "cmv": 1, "jigsaw": 0.3, "civil_comments": 0.3, "toxic_spans": 0.05, "goemotions": 0.05}
OPTIONS = {"calibrate_on": "cad", "clear_cases": "made_up", "threshold": 0.5}  # As in `make model`.


def public_rows(data: Path) -> pa.Table:
    parts = []
    for name, weight in WEIGHTS.items():
        rows = read_corpus(data, name).drop_columns(["weight"])
        parts.append(rows.append_column("weight", pa.repeat(float(weight), len(rows))))
    return pa.concat_tables(parts)


def training_rows(data: Path, subtle: bool = False) -> pa.Table:
    return pa.concat_tables([public_rows(data), as_labelled(made_up_rows(subtle), "made_up")])


if __name__ == "__main__":
    pq.write_table(training_rows(Path(sys.argv[1])), sys.argv[2])
