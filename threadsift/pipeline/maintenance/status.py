"""Gathers what `threadsift status` shows. It reads metadata, listings and `runs`, and no row of a large table."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from enum import StrEnum

from threadsift.connectors.history.state import load_state
from threadsift.errors import ThreadsiftError
from threadsift.pipeline.maintenance.erasure_requests import pending_requests
from threadsift.pipeline.maintenance.repair import advice
from threadsift.settings import Days
from threadsift.tables.damage import find_damage
from threadsift.tables.health import DayHealth, DayState, Notice, day_health, drift_warnings
from threadsift.tables.layout import Damaged
from threadsift.tables.locking import is_running
from threadsift.tables.runs import PastRun, past_runs
from threadsift.tables.scores import Scorer
from threadsift.tables.upkeep import scratch_folders
from threadsift.tables.warehouse import Warehouse

UPDATING_JOBS = {"nightly", "run", "ingest", "score"}


class SourceOutcome(StrEnum):
    """A member says how a source fared in the last nightly run."""

    OK = "ok"
    FAILED = "failed"


@dataclass(frozen=True)
class SourceStatus:
    """An instance says how one configured source is doing, and what it last delivered."""

    name: str
    state: SourceOutcome
    failure: str | None
    newest_day: date | None  # The newest day that it has brought rows for.
    delivered_at: datetime | None
    delivered_rows: int | None


@dataclass
class WarehouseStatus:
    """An instance is all that `threadsift status` shows. Its field names are the keys of the JSON output."""

    format: int
    running: bool
    problems: list[str] = field(default_factory=list)  # With any, the command exits with 1.
    warnings: list[Notice] = field(default_factory=list)
    damaged: list[str] = field(default_factory=list)  # Names of tables.
    last_run: PastRun | None = None
    sources: list[SourceStatus] = field(default_factory=list)
    states: Counter[DayState] = field(default_factory=Counter)  # How many days are in each state.
    unread: Counter[str] = field(default_factory=Counter)  # Comments in each language that the model does not read.
    days: list[DayHealth] = field(default_factory=list)


def warehouse_status(warehouse: Warehouse, scorer: Scorer | None, days: Days, max_age: timedelta) -> WarehouseStatus:
    """Returns the warehouse's status. It is a problem if the last nightly run started longer than `max_age` ago."""
    # The scratch folders are listed first, then the lock is tested, then `runs` is read. In this order, a run that
    # starts or ends meanwhile is not taken for a killed one.
    started_run_ids = scratch_folders(warehouse)
    status = WarehouseStatus(warehouse.manifest.format, is_running(warehouse))
    damage = find_damage(warehouse)
    status.damaged = [table_damage.table for table_damage in damage]
    runs: list[PastRun] = []
    if "runs" not in status.damaged:
        runs = past_runs(warehouse)
        _add_runs(status, runs, started_run_ids)
    try:
        _add_days(status, warehouse, scorer, days)
    except Damaged:
        if not damage:
            raise
    for name in warehouse.source_names():
        _add_source(status, warehouse, name)

    last_nightly_start = max((run.started_at for run in runs if run.job == "nightly"), default=None)
    if last_nightly_start and datetime.now(UTC) - last_nightly_start > max_age:
        status.problems.append(f"nightly last ran on {last_nightly_start:%Y-%m-%d at %H:%M} UTC.")
    if not status.running:
        status.problems += sorted({request.problem for request in pending_requests(warehouse)})
    status.problems += [f"{table_damage} {advice(warehouse, table_damage)}" for table_damage in damage]
    try:
        warehouse.key()
    except PermissionError:  # A monitor need not be able to read the key.
        pass
    except ThreadsiftError as error:
        status.problems.append(str(error))
    return status


def _add_runs(status: WarehouseStatus, runs: list[PastRun], started_run_ids: list[str]) -> None:
    """Adds the last run that updated the tables, and a problem for each recent run that failed or was killed."""
    updates = [run for run in runs if run.job in UPDATING_JOBS]
    nights = [run for run in updates if run.job == "nightly"]
    status.last_run = updates[-1] if updates else None
    # A nightly run that failed stays a problem until another succeeds, whatever is run by hand in between.
    latest_runs = nights[-1:] + updates[-1:]
    failed_runs = {run.run_id: run for run in latest_runs if run.outcome != "done"}
    status.problems += [f"Run {run_id} {run.outcome}: {run.error}" for run_id, run in failed_runs.items()]
    if not status.running:
        killed_run_ids = set(started_run_ids) - {run.run_id for run in runs}
        status.problems += [f"Run {run_id} was killed." for run_id in sorted(killed_run_ids)]


def _add_days(status: WarehouseStatus, warehouse: Warehouse, scorer: Scorer | None, days: Days) -> None:
    """Adds each day's health, and the warnings and problems that follow from it."""
    status.days = [health for health in day_health(warehouse, scorer, bool(status.problems)) if health.day in days]
    status.states = Counter(health.state for health in status.days)
    status.unread = sum((Counter(health.unread) for health in status.days), Counter())
    status.warnings += drift_warnings(warehouse)
    other_model_days = status.states[DayState.OTHER_MODEL]
    if other_model_days:
        message = f"{other_model_days:,} day(s) have another model or threshold. `threadsift score` redoes them."
        status.warnings.append(Notice("other_model", message, value=other_model_days))
    if status.running:  # The run under way may yet catch up.
        return

    unscored_days = status.states[DayState.STALE] + status.states[DayState.FAILED]
    if unscored_days:
        status.problems.append(f"{unscored_days:,} day(s) await scoring.")
    unanalysed_days = status.states[DayState.UNANALYSED]
    if unanalysed_days:
        status.problems.append(
            f"Rates and incidents are behind the scores on {unanalysed_days:,} day(s). Run `threadsift analyse`."
        )
    for record in warehouse.table("comments").lineage.inputs.values():
        if record.has_lost_rows:
            status.problems.append(f"Rows of {record.name} were lost. Ingest it again.")


def _add_source(status: WarehouseStatus, warehouse: Warehouse, name: str) -> None:
    """Adds the source's last outcome and last delivery of rows, or a problem if its saved state is unreadable."""
    try:
        state = load_state(warehouse.source_state(name))
    except ThreadsiftError as error:
        status.problems.append(str(error))
        return
    last_delivery = state.deliveries[-1] if state.deliveries else None
    source_status = SourceStatus(
        name=name,
        state=SourceOutcome.FAILED if state.failure else SourceOutcome.OK,
        failure=state.failure,
        newest_day=max(state.rows_by_day, default=None),
        delivered_at=last_delivery.arrived_at if last_delivery else None,
        delivered_rows=last_delivery.rows if last_delivery else None,
    )
    status.sources.append(source_status)
