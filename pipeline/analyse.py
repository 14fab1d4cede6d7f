"""Updates `daily_rates`, `attacks` and `incidents` from `scores`."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
from pyspark.sql.pandas.types import from_arrow_schema

from threadsift.analysis import daily_rates as rates
from threadsift.analysis.incidents.grouping import (
    GROUPED,
    by_people,
    find_incidents,
    in_order,
    settled_attacks,
    shuffled,
)
from threadsift.analysis.privacy.people import person_keys
from threadsift.schemas import ATTACKS, INCIDENTS
from threadsift.settings import Days, IncidentRules
from threadsift.spark import FEWEST_ROWS_IN_TASK, progress, task_count
from threadsift.tables.delta import DataFile, Partition, Table
from threadsift.tables.derived import (
    IncidentPlan,
    commit_incidents,
    days_behind,
    plan_incidents,
    replace_days,
    score_stamps,
)
from threadsift.tables.reading import scan_files
from threadsift.tables.runs import Run
from threadsift.tables.writing import write_files, write_frame

BY_DAY = ["daily_rates", "attacks"]  # In the order that `rates.rates_and_attacks` gives them.


def analyse_days(run: Run, rules: IncidentRules, days: Days) -> None:
    scores, incidents = run.warehouse.table("scores"), run.warehouse.table("incidents")
    tables, stamps = {name: run.warehouse.table(name) for name in BY_DAY}, score_stamps(scores)
    with run.timed("analyse"):
        if changed := {key for table in tables.values() for key in days_behind(table, stamps) if key[1] in days}:
            written = _write_days(run, scores, changed)
            for name, table in tables.items():
                replace_days(table, changed, [file for owner, file in written if owner == name], stamps)
            run.counts["days_analysed"] = len(changed)
        plan = plan_incidents(tables["attacks"], incidents, rules)
        if plan.open_from:
            found = _write_incidents(run, tables["attacks"], incidents, plan, rules)
            commit_incidents(tables["attacks"], incidents, found, plan, rules)
            run.counts["incidents"] = sum(file.rows for file in incidents.files())


def _is_small(run: Run, rows: int) -> bool:
    """Less than one task's rows take the driver milliseconds, and Spark seconds to plan for."""
    return rows < FEWEST_ROWS_IN_TASK and not run.settings.partitions


def _write_days(run: Run, scores: Table, changed: set[Partition]) -> list[tuple[str, DataFile]]:
    """One job and no shuffle: a task takes whole days."""
    days = [files for partition, files in scores.partitions().items() if partition in changed]
    places, rows = [scores.places(files) for files in days], sum(file.rows for files in days for file in files)
    layouts = {name: run.warehouse.layout(name) for name in BY_DAY}

    def write(numbers: Iterable[int]) -> list[tuple[str, DataFile]]:
        return [
            (name, file)
            for number in numbers
            for name, part in zip(layouts, rates.rates_and_attacks(scan_files(places[number], rates.READ)), strict=True)
            for file in write_files([part], layouts[name])
        ]

    if not days or _is_small(run, rows):
        return write(range(len(days)))
    numbers = run.spark.range(len(days), numPartitions=min(len(days), task_count(run.spark, rows, run.settings)))
    with progress(run.spark, f"Analysing {rows:,} rows on {len(days):,} day(s)"):
        return write_frame(numbers, lambda batches: write(n for batch in batches for n in batch["id"].to_pylist()))


def _write_incidents(
    run: Run, attacks: Table, incidents: Table, plan: IncidentPlan, rules: IncidentRules
) -> list[DataFile]:
    layout, open_from = incidents.layout, plan.open_from
    key, bots = run.warehouse.key(), pa.array(rules.bots, pa.string())
    bot_keys = [bot for source in open_from for bot in person_keys(source, bots, key).to_pylist()]
    files = [(place, False) for place in attacks.places(plan.attacks)]
    files += [(place, True) for place in incidents.places(plan.replaced)]

    def read(numbers: Iterable[int]) -> Iterator[pa.Table]:
        for place, holds_incidents in (files[number] for number in numbers):
            for rows in scan_files([place], INCIDENTS if holds_incidents else ATTACKS):
                yield (
                    settled_attacks(rows, open_from) if holds_incidents else by_people(rows, bot_keys, rules.min_score)
                )

    def read_in_task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for rows in read(number for batch in batches for number in batch["id"].to_pylist()):
            yield from rows.to_batches()

    def write(batches: Iterable[pa.Table]) -> list[DataFile]:
        return write_files(find_incidents(batches, rules), layout)

    if not files:
        return []
    if _is_small(run, rows := sum(file.rows for file in plan.attacks + plan.replaced)):
        return write([in_order(pa.concat_tables(read(range(len(files)))))])
    tasks = task_count(run.spark, rows, run.settings)
    grouped = run.spark.range(len(files), numPartitions=tasks).mapInArrow(read_in_task, from_arrow_schema(GROUPED))
    with progress(run.spark, "Looking for incidents"):
        return write_frame(shuffled(grouped, rules, tasks), write)


def analyse_summary(run: Run) -> str:
    if "incidents" not in run.counts:
        return "Nothing to analyse: incidents and rates are up to date."
    return f"Analysed {run.counts['days_analysed']:,} day(s). There are {run.counts['incidents']:,} incident(s) in all."
