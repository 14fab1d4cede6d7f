"""Times whole commands, small and large: python -m research.benchmarks.scale DUMP... [--rows N] [--day N]"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from research.benchmarks.dumps import DAY, DAY_START, copies, read_originals, write_dump
from research.benchmarks.measure import Cost, measured
from threadsift.schemas import DAYS_BACK
from threadsift.tables.comments.revisions import revise
from threadsift.tables.layout import rows_by_day
from threadsift.tables.warehouse import open_warehouse
from threadsift.tables.writing import write_files

THREADSIFT = Path(sys.executable).with_name("threadsift")
BARE_PYSPARK = """import sys, pyspark.sql
builder = pyspark.sql.SparkSession.builder.config("spark.ui.enabled", "false")
builder = builder.config("spark.driver.host", "127.0.0.1").config("spark.driver.bindAddress", "127.0.0.1")
builder.getOrCreate().range(1000).write.parquet(sys.argv[1])"""
SMALL_ROWS, SMALL_REPEATS = 1_000, 3


def cost_of(*commands: list[object]) -> Cost:
    return measured(lambda: [subprocess.run(map(str, words), check=True, capture_output=True) for words in commands])


def show(what: str, cost: Cost, beside: Cost | None = None, steps: str = "") -> Cost:
    ratio = f"{cost.seconds / beside.seconds:.2f}" if beside else ""
    print(f"| {what} | {cost.seconds:.1f} | {ratio} | {cost.gigabytes:.1f} | {steps} |", flush=True)
    return cost


def steps_in(warehouse: Path) -> str:
    runs = open_warehouse(str(warehouse)).table("runs").dataset().to_table().sort_by("started_at")
    return " ".join(runs["timings"].to_pylist())


def small_run(dump: Path, folder: Path) -> None:
    pairs = [
        (
            cost_of([sys.executable, "-c", BARE_PYSPARK, folder / f"bare{repeat}"]),
            cost_of([THREADSIFT, "run", dump, "--warehouse", folder / f"small{repeat}"]),
        )
        for repeat in range(SMALL_REPEATS)
    ]
    bare, ours = map(statistics.median_low, zip(*pairs, strict=True))
    show(f"`run` on {SMALL_ROWS:,} comments", ours, show("Bare PySpark and one small write", bare))


def night(dump: Path, warehouse: Path) -> Cost:
    """The days behind are stored but not scored, so `score` is held to the last."""
    day = datetime.fromtimestamp(DAY_START + DAYS_BACK * DAY, UTC).date()
    return cost_of(
        *(
            [THREADSIFT, *job, "--warehouse", warehouse]
            for job in (["ingest", dump], ["score", "--day", day], ["analyse"])
        )
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dumps", nargs="+")
    parser.add_argument("--rows", type=int, default=5_000_000, help="in each of eight nights")
    parser.add_argument("--day", type=int, default=11_400_000, help="rows in a whole day")
    args = parser.parse_args()
    originals = read_originals(args.dumps)
    print("| Command | Seconds | Against the line above | Peak GB | Steps |\n|---|--:|--:|--:|---|")
    with tempfile.TemporaryDirectory() as name:
        folder, dump, before = Path(name), Path(name, "dump.zst"), None
        small_run(write_dump(copies(originals, SMALL_ROWS), dump), folder)
        for rows in args.day // 10, args.day:
            write_dump(copies(originals, rows), dump)
            cost = cost_of([THREADSIFT, "run", dump, "--warehouse", folder / str(rows)])
            before = show(f"`run` on {rows:,} comments", cost, before, steps_in(folder / str(rows)))

        comments = open_warehouse(str(folder / "week"), create=True).table("comments")
        for day in range(DAYS_BACK):
            written = write_files(copies(originals, args.rows, day), comments.layout)
            revise(comments, rows_by_day(written), rows_by_day(written))
            comments.swap(written)
        write_dump(copies(originals, args.rows, DAYS_BACK), dump)
        alone = show(f"A night of {args.rows:,}", night(dump, folder / "alone"), None, steps_in(folder / "alone"))
        show("With seven such days behind it", night(dump, folder / "week"), alone, steps_in(folder / "week"))


if __name__ == "__main__":
    main()
