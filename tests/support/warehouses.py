"""Warehouses of earlier formats, what other engines do to a warehouse, and ways to look into one."""

import tarfile
from pathlib import Path

import pyarrow.parquet as pq
from deltalake import DeltaTable

from threadsift.pipeline.upgrades import open_warehouse
from threadsift.tables.warehouse import TABLES


def unpack_format_1(folder):
    """What threadsift 0.1 left in /tmp/sample: `inbox`, `night.toml`, `warehouse`, `scores.csv` and `models`.

    It ran `nightly` on docs/sample and a made-up profile, `run` on two small tables, `forget` on gone_girl7 and on
    @cedar_elk (which missed), `nightly` again, `sample`, `import-labels` on made-up votes, and `train`.
    """
    return _unpacked("format_1.tar.gz", folder)


def unpack_format_2(folder):
    """What threadsift 0.2 left in /tmp/sample: `inbox`, three tables, `night.toml`, `warehouse` and `scores.csv`.

    It ran `run` on forum.csv, `forget` on heron_9, `run` on later.csv with `--source forum`, `nightly` with alerts,
    `import-labels` on one decision, and `sample`.
    """
    return _unpacked("format_2.tar.gz", folder)


def _unpacked(name, folder):
    with tarfile.open(Path(__file__).with_name(name)) as archive:
        archive.extractall(folder, filter="data")
    return folder / "warehouse"


def delta_tables(warehouse):
    return [DeltaTable(warehouse / name) for name in TABLES if (warehouse / name).exists()]


def optimize(warehouse):
    """Z-ordering rewrites even a partition's only file, and like any OPTIMIZE leaves partition values out of it."""
    for table in delta_tables(warehouse):
        partitioned_by = table.metadata().partition_columns
        table.optimize.z_order([next(f.name for f in table.schema().fields if f.name not in partitioned_by)])


def vacuum(warehouse):
    """As Trino's does, it deletes every file outside `_delta_log` that the log does not name."""
    for name in TABLES:
        folder = warehouse / name
        named = {folder / file.path for file in open_warehouse(str(warehouse)).table(name).files()}
        for path in folder.rglob("*"):
            if path.is_file() and "_delta_log" not in path.parts and path not in named:
                path.unlink()


def rows_of(warehouse, name, without=()):
    rows = open_warehouse(str(warehouse)).table(name).dataset().to_table()
    return sorted(rows.drop_columns(list(without)).to_pylist(), key=str)


def everything_in(folder):
    """The names and decoded content of all files, in lower case."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    decoded = (
        str(pq.ParquetFile(path).read().to_pylist()) if path.suffix == ".parquet" else path.read_text(errors="replace")
        for path in files
    )
    return " ".join([*decoded, *(str(path.relative_to(folder)) for path in files)]).lower()
