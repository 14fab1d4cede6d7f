"""Updates the tables `daily_rates`, `attacks` and `incidents` from `scores`.

The first two are made day by day from `scores`. Incidents span days and are made from those two, so they are committed
last. Each table records which scores it was made from, so a killed run leaves the remaining tables to the next.

An incident is a group of related attacks, such as a pile-on, or a surge in their number.
"""

from collections.abc import Iterable, Iterator
from functools import partial

import pyarrow as pa
from pyspark.sql.pandas.types import from_arrow_schema

from threadsift.analysis import daily_rates as rates
from threadsift.analysis.incidents.grouping import (
    GROUPED,
    find_incidents,
    group_by_people,
    in_order,
    settled_attacks,
    shuffled,
)
from threadsift.analysis.privacy.people import person_keys
from threadsift.frames import collect_results
from threadsift.log import log
from threadsift.pipeline.rules import idle_rules
from threadsift.pipeline.surges import surges_on
from threadsift.progress import progress
from threadsift.rules import RuleBook
from threadsift.schemas import ATTACKS
from threadsift.settings import Days, IncidentRules
from threadsift.spark import task_count
from threadsift.tables.delta import StoredTable
from threadsift.tables.derived import (
    IncidentPlan,
    commit_days,
    commit_incidents,
    days_behind,
    plan_incidents,
    rules_in_use,
)
from threadsift.tables.layout import DataFile, SourceDay, TableLayout, group_days, large_days
from threadsift.tables.marked import groups_with_marks
from threadsift.tables.reading import scan_files
from threadsift.tables.rewriting import map_files
from threadsift.tables.runs import Run
from threadsift.tables.writing import write_files

DAY_BY_DAY_TABLES = ["daily_rates", "attacks"]
ROWS_AT_ONCE = 20_000_000  # Rows of `scores`. The driver holds only the results, about a hundredth as many rows.
DRIVER_ATTACKS = 300_000  # Below this many attacks, grouping them on the driver is quicker than starting Spark.


def analyse_days(run: Run, rules: IncidentRules, days: Days) -> None:
    """Redoes the rates and attacks of those `days` whose scores have changed, and then the outdated incidents."""
    scores = run.warehouse.table("scores")
    incidents = run.warehouse.table("incidents")
    tables = {name: run.warehouse.table(name) for name in DAY_BY_DAY_TABLES}
    with run.timed("analyse"):
        changed_days: set[SourceDay] = set()
        for table in tables.values():
            changed_days.update((source, day) for source, day in days_behind(table, scores) if day in days)
        if changed_days:
            written = _write_rates_and_attacks(run, scores, changed_days)
            for name, table in tables.items():
                commit_days(run, table, scores, changed_days, written[name])
            run.counts.days_analysed += len(changed_days)

        plan = plan_incidents(tables["attacks"], incidents, rules)
        if plan.open_from:
            files = _write_incidents(run, tables["attacks"], incidents, plan, rules)
            files += write_files([surges_on(run, plan, rules)], incidents.layout)
            commit_incidents(run, incidents, files, plan)
            run.counts.incidents = incidents.rows
    for warning in idle_rules(run.warehouse, RuleBook(run.settings.rules)):
        log.warning("%s", warning)


def update_analysis(run: Run) -> None:
    """Brings the analysis up to date for a job that has changed scores.

    Such a job may have been given no `[incidents]` settings. The stored incidents' own rules then stay in use.
    """
    has_incident_settings = "incidents" in run.settings.model_fields_set
    stored_rules = None if has_incident_settings else rules_in_use(run.warehouse.table("incidents"))
    analyse_days(run, stored_rules or run.settings.incidents, Days())


def _write_rates_and_attacks(run: Run, scores: StoredTable, changed_days: set[SourceDay]) -> dict[str, list[DataFile]]:
    """Writes the days' rows of `daily_rates` and `attacks`, and returns each table's uncommitted files.

    Tasks take whole files, so there is no shuffle.
    """
    day_rows = scores.rows_by_day(changed_days)
    large = large_days(day_rows)
    log.info("Analysing %s rows on %s day(s)", f"{day_rows.total():,}", f"{len(changed_days):,}")
    written: dict[str, list[DataFile]] = {name: [] for name in DAY_BY_DAY_TABLES}
    for days in group_days(day_rows, ROWS_AT_ONCE):
        results_by_file = map_files(run, scores.files(days), partial(_analyse_file, scores.layout, days))
        batches_by_table = {
            "daily_rates": [rates.daily_rates([counts for counts, _ in results_by_file])],
            "attacks": [attacks for _, attacks in results_by_file],
        }
        for name, batches in batches_by_table.items():
            written[name] += write_files(batches, run.warehouse.layout(name), large=large)
    return written


def _analyse_file(layout: TableLayout, days: set[SourceDay], file: DataFile) -> tuple[pa.Table, pa.Table]:
    """Returns the counts for `daily_rates`, and the rows for `attacks`, that one file of scores has on these days."""
    counts = rates.count_batches(scan_files(layout, [file], rates.COUNTED, days))
    # Only the row groups that may hold a flag, a category or a match of a watched list are read for attacks.
    attacks = map(rates.attacks_among, scan_files(layout, [file], ATTACKS, days, groups_with_marks))
    return counts, pa.concat_tables([ATTACKS.empty_table(), *attacks])


def _write_incidents(
    run: Run, attacks: StoredTable, incidents: StoredTable, plan: IncidentPlan, rules: IncidentRules
) -> list[DataFile]:
    """Groups the attacks on the plan's days into incidents, and returns the uncommitted files.

    The stored incidents of those days are read too, since new attacks may continue them.
    """
    # The inner functions are sent to executors, so they use these variables and not the tables themselves.
    incidents_layout = incidents.layout
    open_from = plan.open_from  # By source, the first day whose attacks may join or leave an incident.
    days = plan.days
    secret = run.warehouse.key()
    bot_names = pa.array(rules.bots, pa.string())
    bot_keys = [key for source in open_from for key in person_keys(source, bot_names, secret).to_pylist()]
    layouts_and_files = [(attacks.layout, file) for file in attacks.files(days)]
    layouts_and_files += [(incidents_layout, file) for file in incidents.files(days)]

    def read_attacks(file_indexes: Iterable[int]) -> Iterator[pa.Table]:
        for index in file_indexes:
            layout, file = layouts_and_files[index]
            for rows in scan_files(layout, [file], days=days):
                if layout.name == incidents_layout.name:
                    yield settled_attacks(rows, open_from)
                else:
                    yield group_by_people(rows, bot_keys, rules, open_from)

    def read_attacks_in_task(index_batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for index_batch in index_batches:
            for rows in read_attacks(index_batch["id"].to_pylist()):
                yield from rows.to_batches()

    def find_and_write(batches: Iterable[pa.Table]) -> list[DataFile]:
        return write_files(find_incidents(batches, rules), incidents_layout)

    total_rows = sum(file.rows for _, file in layouts_and_files)
    if not total_rows or (total_rows < DRIVER_ATTACKS and not run.settings.partitions):
        all_attacks = pa.concat_tables([GROUPED.empty_table(), *read_attacks(range(len(layouts_and_files)))])
        return find_and_write([in_order(all_attacks)])

    tasks = task_count(run.spark_context, total_rows, run.settings)
    index_frame = run.spark.range(len(layouts_and_files), numPartitions=tasks)
    attack_frame = index_frame.mapInArrow(read_attacks_in_task, from_arrow_schema(GROUPED))
    with progress("Looking for incidents"):
        return collect_results(shuffled(attack_frame, rules, tasks), find_and_write)


def analyse_summary(run: Run) -> str:
    """Returns the line that tells the user how many days were analysed, and how many incidents there are."""
    if run.counts.incidents is None:
        return "Nothing to analyse: incidents and rates are up to date."
    return f"Analysed {run.counts.days_analysed:,} day(s). There are {run.counts.incidents:,} incident(s) in all."
