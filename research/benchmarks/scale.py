"""Times whole commands with `fast`: python -m research.benchmarks.scale DUMP... [--day N] [--cap COMMAND]"""

import argparse
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa

from research.benchmarks.dumps import DAY, DAY_START, copies, on_one_day, read_originals, write_dump
from research.benchmarks.measure import Cost, measured
from threadsift.pipeline.upgrades import open_warehouse
from threadsift.schemas import DAYS_BACK
from threadsift.tables.comments.revisions import revise
from threadsift.tables.layout import rows_by_day
from threadsift.tables.writing import write_files

THREADSIFT = [sys.executable, "-m", "threadsift"]
BARE_PYSPARK = """import sys, pyspark.sql
builder = pyspark.sql.SparkSession.builder.config("spark.ui.enabled", "false")
builder = builder.config("spark.driver.host", "127.0.0.1").config("spark.driver.bindAddress", "127.0.0.1")
builder.getOrCreate().range(1000).write.parquet(sys.argv[1])"""
SMALL_ROWS, REPEATS = 1_000, 3
Command = list[object]


def cost_of(*commands: Command) -> Cost:
    os.sync()  # Else the disk would still be busy with the benchmark's own files.
    return measured(lambda: [subprocess.run(map(str, words), check=True, capture_output=True) for words in commands])


def show(what: str, cost: Cost, beside: Cost | None = None, warehouse: Path | None = None) -> Cost:
    cells = [
        what,
        f"{cost.seconds:.1f}",
        f"{cost.seconds / beside.seconds:.2f}" if beside else "",
        f"{cost.gigabytes:.1f}",
    ]
    if warehouse:
        sizes = [path.stat().st_blocks * 512 for path in warehouse.rglob("*") if path.is_file()]
        runs = open_warehouse(str(warehouse)).table("runs").read().sort_by("started_at")
        cells += [f"{sum(sizes) / 1e6:,.0f}", f"{len(sizes):,}", " ".join(runs["timings"].to_pylist())]
    print(f"| {' | '.join(cells)} |", flush=True)
    return cost


def compare(folder: Path, commands: dict[str, Callable[[Path], Command]]) -> None:
    """Each command in turn, a few times and always into a new folder. Shows the medians."""
    outputs = {what: folder / str(number) for number, what in enumerate(commands)}
    rounds, before = [], None
    for _ in range(REPEATS):
        shutil.rmtree(folder, ignore_errors=True)
        rounds.append([cost_of(command(outputs[what])) for what, command in commands.items()])
    for (what, output), costs in zip(outputs.items(), zip(*rounds, strict=True), strict=True):
        warehouse = output if (output / "warehouse.json").exists() else None
        before = show(what, statistics.median_low(costs), before, warehouse)


def run_on(dump: Path) -> Callable[[Path], Command]:
    return lambda warehouse: [*THREADSIFT, "run", dump, "--model", "fast", "--warehouse", warehouse]


def small_runs(originals: pa.Table, folder: Path) -> None:
    small = write_dump(copies(originals, SMALL_ROWS), folder / "small.zst")
    bare = {"Bare PySpark and one small write": lambda output: [sys.executable, "-c", BARE_PYSPARK, output]}
    compare(folder / "runs", bare | {f"`run` on {SMALL_ROWS:,} comments": run_on(small)})
    dumps = {
        f"`run` on the {len(originals):,} originals, moved to one day": [on_one_day(originals)],
        f"The same on their own {len(originals['day'].unique()):,} days": [originals],
    }
    files = {what: write_dump(rows, folder / f"{number}.zst") for number, (what, rows) in enumerate(dumps.items())}
    compare(folder / "runs", {what: run_on(dump) for what, dump in files.items()})


def night(dump: Path, warehouse: Path, *prefix: str) -> Cost:
    """The days behind are stored but not scored, so `score` is held to the last. It also analyses."""
    day = datetime.fromtimestamp(DAY_START + DAYS_BACK * DAY, UTC).date()
    jobs = ["ingest", dump], ["score", "--day", day, "--model", "fast"]
    return cost_of(*([*prefix, *THREADSIFT, *job, "--warehouse", warehouse] for job in jobs))


def nights(originals: pa.Table, rows: int, folder: Path, cap: str | None) -> None:
    dump, before = folder / "night.zst", None
    for size in rows // 10, rows:
        write_dump(copies(originals, size, DAYS_BACK), dump)
        before = show(f"A first night of {size:,}", night(dump, folder / "first"), before, folder / "first")
        shutil.rmtree(folder / "first")
    comments = open_warehouse(str(folder / "week"), create=True).table("comments")
    for day in range(DAYS_BACK):
        written = write_files(copies(originals, rows, day), comments.layout)
        revise(comments, rows_by_day(written), rows_by_day(written))
        comments.swap(written)
    shutil.copytree(folder / "week", folder / "capped", copy_function=os.link)
    before = show("With seven such days behind it", night(dump, folder / "week"), before, folder / "week")
    if cap:
        show("The same under the cap", night(dump, folder / "capped", *shlex.split(cap)), before, folder / "capped")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dumps", nargs="+")
    parser.add_argument("--day", type=int, default=11_400_000, help="rows in each of eight nights")
    parser.add_argument("--cap", help="a command that runs its arguments under a memory limit")
    args = parser.parse_args()
    originals = read_originals(args.dumps)
    print("| Command | Seconds | Against the line above | Peak GB | MB on disk | Files | Steps |")
    print("|---|--:|--:|--:|--:|--:|---|")
    with tempfile.TemporaryDirectory() as folder:
        small_runs(originals, Path(folder))
        nights(originals, args.day, Path(folder), args.cap)


if __name__ == "__main__":
    main()
