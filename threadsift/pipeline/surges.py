"""Finds the surges on the days whose incidents are being made again.

A surge is a run of days on which a community's flags, or the attacks on a person, are far above their usual level.
"""

from collections import defaultdict
from datetime import date, timedelta
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from threadsift.analysis.incidents.patterns import Attack
from threadsift.analysis.incidents.surges import SURGE, SURGE_DAYS, USUAL_DAYS, Surge, chained, surge_rows
from threadsift.locked_sql import locked_down
from threadsift.schemas import INCIDENTS, SCORES, select_fields
from threadsift.settings import IncidentRules
from threadsift.tables.derived import IncidentPlan
from threadsift.tables.layout import DataFile, SourceDay
from threadsift.tables.marked import groups_with_marks
from threadsift.tables.reading import scan_files
from threadsift.tables.rewriting import map_files
from threadsift.tables.runs import Run

_FLAG_COLUMNS = select_fields(SCORES, "source", "day", "community", "flagged", *Attack._fields)
# The columns of each table that the query `SURGE_DAYS` reads.
_QUERIED_COLUMNS = {
    "daily_rates": ["source", "day", "community", "scored", "flagged"],
    "attacks": ["source", "day", "community", "target_key"],
}


def surges_on(run: Run, plan: IncidentPlan, rules: IncidentRules) -> pa.Table:
    """Returns the rows of `incidents` for the surges that end on the plan's days.

    A surge that no change can have reached is kept as it is stored, since finding its comments reads its day's scores.
    """
    # A source's day in `plan.open_from` is `window_days` before its first changed day.
    first_changed_days = {source: day + timedelta(rules.window_days) for source, day in plan.open_from.items()}
    surges = [surge for surge in _find_surges(run, plan, rules) if (surge.source, surge.last_day) in plan.days]
    redo_from = _first_days_to_redo(surges, first_changed_days)
    surges_to_redo = [surge for surge in surges if surge.last_day >= redo_from[surge.source]]
    _add_attacks(run, surges_to_redo)
    batches = [pa.Table.from_pylist(surge_rows(surges_to_redo, rules), INCIDENTS)]

    unchanged_days = {(source, day) for source, day in plan.days if day < redo_from[source]}
    for rows in run.warehouse.table("incidents").scan(days=unchanged_days):
        batches.append(rows.filter(pc.field("kind") == SURGE))
    return pa.concat_tables(batches)


def _find_surges(run: Run, plan: IncidentPlan, rules: IncidentRules) -> list[Surge]:
    """Returns the surges that the daily counts show on and before the plan's days, as yet without their attacks."""
    if not plan.days:
        return []
    # Each day of a surge raises the usual level for the next, so no surge lasts as long as `USUAL_DAYS`. The usual
    # level of its first day needs another `USUAL_DAYS` before that.
    since = min(day for _, day in plan.days) - timedelta(2 * USUAL_DAYS)
    with locked_down(memory_limit="1GB") as connection:
        for name, columns in _QUERIED_COLUMNS.items():
            table = run.warehouse.table(name)
            schema = select_fields(table.layout.schema, *columns)
            days = {(source, day) for source, day in table.days if source in plan.open_from and day >= since}
            batches = (batch for rows in table.scan(schema, days) for batch in rows.to_batches())
            connection.register(name, pa.RecordBatchReader.from_batches(schema, batches))
        limits = {"fewest": rules.surge_attacks, "ratio": rules.surge_ratio}
        surge_days = connection.sql(SURGE_DAYS, params=limits).to_arrow_table().to_pylist()
        return chained(surge_days)


def _first_days_to_redo(surges: list[Surge], first_changed_days: dict[str, date]) -> dict[str, date]:
    """Returns, for each source, the day from which its surges must be made again.

    That is the day before its first change, since a surge may go on into a changed day or now end before it. It moves
    back to the start of any surge that reaches it, since surges that overlap bear on each other.
    """
    redo_from = {source: day - timedelta(1) for source, day in first_changed_days.items()}
    for surge in sorted(surges, key=lambda surge: surge.last_day, reverse=True):
        if surge.last_day >= redo_from[surge.source]:
            redo_from[surge.source] = min(redo_from[surge.source], surge.first_day)
    return redo_from


def _add_attacks(run: Run, surges: list[Surge]) -> None:
    """Fills each surge's `attacks` with its flagged comments, which it reads from `scores`."""
    # The key is (day, target_key, "") for a surge on a person, and (day, None, lower-case name) for one in a community.
    surges_by_subject = defaultdict[tuple[SourceDay, str | None, str], list[Surge]](list)
    for surge in surges:
        source, target_key, place = surge.subject
        for offset in range((surge.last_day - surge.first_day).days + 1):
            source_day = (source, surge.first_day + timedelta(offset))
            surges_by_subject[source_day, target_key, place].append(surge)
    days = {source_day for source_day, _, _ in surges_by_subject}

    for rows in _read_flagged_comments(run, surges, days):
        times = rows["created_at"].cast(pa.int64()).to_pylist()
        for row, time in zip(rows.drop_columns("created_at").to_pylist(), times, strict=True):
            row["created_at"] = time
            row["categories"] = tuple(row["categories"] or ())
            attack = Attack._make(row[name] for name in Attack._fields)
            source_day = (row["source"], row["day"])
            on_target = surges_by_subject.get((source_day, row["target_key"], ""), []) if row["target_key"] else []
            in_community = surges_by_subject.get((source_day, None, row["place"]), [])
            for surge in on_target + in_community:
                surge.attacks.append(attack)


def _read_flagged_comments(run: Run, surges: list[Surge], days: set[SourceDay]) -> list[pa.Table]:
    """Returns batches of the days' flagged comments that are aimed at a surge's person or lie in a surge's community.

    The added column `place` is the community in lower case.
    """
    target_keys = pa.array({surge.target_key for surge in surges} - {None}, pa.string())
    subjects = [surge.subject for surge in surges]
    places = pa.array({place for _, target_key, place in subjects if not target_key}, pa.string())
    scores = run.warehouse.table("scores")
    layout = scores.layout

    def read_file(file: DataFile) -> list[pa.Table]:
        batches = []
        for rows in scan_files(layout, [file], _FLAG_COLUMNS, days, groups_with_marks):
            flagged = rows.filter(rows["flagged"])
            flagged = flagged.append_column("place", pc.utf8_lower(flagged["community"]).fill_null(""))
            batches.append(flagged.filter(pc.field("target_key").isin(target_keys) | pc.field("place").isin(places)))
        return batches

    return list(chain.from_iterable(map_files(run, scores.files(days), read_file)))
