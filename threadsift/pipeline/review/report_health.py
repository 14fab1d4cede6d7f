"""Gathers what the report says of models and runs, and its warnings."""

from collections import Counter
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

from threadsift.analysis.report import content
from threadsift.analysis.review.display import Display
from threadsift.pipeline.review.reader import ReviewReader
from threadsift.tables.derived import unanalysed_days
from threadsift.tables.health import DayState, day_health, drift_warnings
from threadsift.tables.queries import reporting
from threadsift.tables.queries.scope import Scope
from threadsift.tables.runs import past_runs

RECENT = timedelta(7)  # A drift is mentioned only if it is this close to the report's last day.


@dataclass(frozen=True)
class _NamedModel:
    model_id: str
    name: str | None


def models_used(reader: ReviewReader, scope: Scope) -> list[content.ModelUse]:
    """Returns each model and threshold that scored the scope's days, with its number of days, earliest first."""
    named_models = reader.rows(_NamedModel, reporting.MODEL_NAMES, scope)
    names = {row.model_id: Path(row.name).name for row in named_models if row.name}
    used: set[tuple[date, str, float]] = set()
    for health in day_health(reader.warehouse):
        is_in_scope = scope.first <= health.day <= scope.last and scope.source in (None, health.source)
        if is_in_scope and health.model_id and "score" in health.thresholds:
            used.add((health.day, health.model_id, health.thresholds["score"]))
    day_counts = Counter((model_id, threshold) for _, model_id, threshold in sorted(used))
    return [
        content.ModelUse(model_id, names.get(model_id), threshold, count)
        for (model_id, threshold), count in day_counts.items()
    ]


def warnings_about(reader: ReviewReader, scope: Scope, shown: set[str], display: Display) -> list[str]:
    """Returns warnings of days that are behind, of runs that did not finish, and of drifts in a source's figures.

    A drift is mentioned only if it is within `RECENT` of the scope's last day, and in one of the sources `shown`.
    """
    warehouse = reader.warehouse

    def is_asked_for(source: str, day: date) -> bool:
        return scope.source in (None, source) and day in scope.asked

    warnings = []
    states = [health.state for health in day_health(warehouse) if is_asked_for(health.source, health.day)]
    stale = states.count(DayState.STALE)
    if stale:
        warnings.append(f"{stale:,} day(s) await scoring, so this page is behind. Run threadsift score.")
    waiting = sum(is_asked_for(source, day) for source, day in unanalysed_days(warehouse))
    if waiting:
        warnings.append(f"Rates and incidents are behind the scores on {waiting:,} day(s). Run threadsift analyse.")
    latest = {run.job: run for run in past_runs(warehouse) if run.job in ("nightly", "run")}
    for job, run in latest.items():
        if run.outcome != "done":  # Its error is left out, as it may name a file or an account.
            warnings.append(f"The last threadsift {job} did not finish ({run.outcome}). See threadsift status.")
    for drift in drift_warnings(warehouse):
        is_recent = drift.day and max(scope.first, scope.last - RECENT) <= drift.day <= scope.last
        if drift.source in shown and is_recent:
            warnings.append(display.source(drift.source) + drift.message.removeprefix(drift.source))
    return warnings
