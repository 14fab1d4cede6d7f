"""Finds the days of `daily_rates`, `attacks` and `incidents` that are out of date, and commits their new rows.

These tables are derived from `scores`. Each one's lineage records which revision of a day its rows were made from.
"""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, timedelta

from threadsift.settings import IncidentRules
from threadsift.tables.delta import StoredTable
from threadsift.tables.layout import DataFile, SourceDay
from threadsift.tables.lineage import Lineage, MadeFrom, Outdated, Slice, expected_origins, outdated
from threadsift.tables.rewriting import replace_days
from threadsift.tables.runs import Run
from threadsift.tables.warehouse import Warehouse


def days_behind(table: StoredTable, scores: StoredTable) -> set[SourceDay]:
    """Returns the table's days that were not made from the present scores. A change of settings does not count."""
    reasons = outdated(table.lineage, expected_origins(scores.lineage))
    return {source_day for source_day, reason in reasons.items() if reason is not Outdated.SETTINGS}


def unanalysed_days(warehouse: Warehouse) -> set[SourceDay]:
    """Returns the days on which any derived table is behind `scores`."""
    scores = warehouse.table("scores")
    days: set[SourceDay] = set()
    for name in ("daily_rates", "attacks", "incidents"):
        days |= days_behind(warehouse.table(name), scores)
    return days


def commit_days(
    run: Run, table: StoredTable, scores: StoredTable, days: Collection[SourceDay], written: list[DataFile]
) -> None:
    """Commits `written` in place of the table's rows on `days`, and records that they follow the present scores."""
    _record_inputs(table.lineage, expected_origins(scores.lineage), days)
    replace_days(run, table, days, written)


def _record_inputs(lineage: Lineage, present: dict[SourceDay, MadeFrom], days: Collection[SourceDay]) -> None:
    """Records what each day was made from. A day takes over its input's revision, or goes if it has no input."""
    for source_day in days:
        if source_day in present:
            made_from = present[source_day]
            lineage.set_day(source_day, Slice(made_from.inputs[0], made_from))
        else:
            lineage.set_day(source_day, None)


def rules_in_use(incidents: StoredTable) -> IncidentRules | None:
    """Returns the rules that the stored incidents were found with, or None if none are recorded."""
    settings = next(map(incidents.lineage.settings_of, incidents.days), None)
    if not settings:
        return None
    return IncidentRules(**{name: settings[name] for name in settings.keys() & IncidentRules.model_fields})


@dataclass(frozen=True)
class IncidentPlan:
    """A plan says on which days incidents must be looked for again."""

    open_from: dict[str, date]  # For each source with changes, the first day whose attacks may join or leave a pattern.
    # The days to read and replace. They start `window_days` before `open_from`, because attacks on those earlier days
    # decide which patterns later attacks belong to, and later attacks may continue their incidents.
    days: set[SourceDay]
    present: dict[SourceDay, MadeFrom]  # What each day would be made from now.


def plan_incidents(attacks: StoredTable, incidents: StoredTable, rules: IncidentRules) -> IncidentPlan:
    """Plans to redo each source's incidents, starting twice `rules.window_days` before its earliest changed day.

    If the rules have changed, every day counts as changed.
    """
    settings_key = incidents.lineage.settings_key(rules.model_dump(mode="json"))
    present = expected_origins(attacks.lineage, settings_key)
    window = timedelta(rules.window_days)
    # The latest days come first, so each source ends up with its earliest change.
    changed_days = sorted(outdated(incidents.lineage, present), reverse=True)
    open_from = {source: day - window for source, day in changed_days}
    known_days = present.keys() | incidents.days.keys()
    days = {(source, day) for source, day in known_days if source in open_from and day >= open_from[source] - window}
    return IncidentPlan(open_from, days, present)


def commit_incidents(run: Run, incidents: StoredTable, written: list[DataFile], plan: IncidentPlan) -> None:
    """Commits `written` in place of the incidents on the plan's days, and records what they were made from."""
    _record_inputs(incidents.lineage, plan.present, plan.days)
    replace_days(run, incidents, plan.days, written)
