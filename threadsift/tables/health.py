"""Reports whether each day of a warehouse is up to date, and warns when a source's latest day is unusual.

It reads only the lineage, which is the record of each day's counts and inputs, and no row of a large table.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime
from enum import StrEnum
from itertools import groupby
from math import sqrt
from operator import attrgetter

from threadsift.tables.derived import unanalysed_days
from threadsift.tables.lineage import Outdated, Slice
from threadsift.tables.scores import Scorer, outdated_scores
from threadsift.tables.warehouse import Warehouse

RECENT_DAYS = 14  # A source's latest day is compared with up to this many days before it.
FEWEST_DAYS = 5  # With fewer days to compare with, there is no warning.
FEWEST_SCORES = 200  # With fewer scores, only a day's volume is compared.


class DayState(StrEnum):
    """A member says whether a day's scores and analysis are up to date."""

    COMPLETE = "complete"
    STALE = "stale"  # Its comments have changed since it was scored.
    FAILED = "failed"  # It is stale, and the last run failed.
    UNANALYSED = "unanalysed"
    OTHER_MODEL = "other_model"


@dataclass(frozen=True)
class DayHealth:
    """This record holds the state and the counts of one source and day."""

    source: str
    day: date
    state: DayState
    comments: int
    scored: int
    flagged: int
    unread: dict[str, int]  # Rows without a score because the model does not read their language, by language.
    mean_score: float | None
    model_id: str | None
    thresholds: dict[str, float]


@dataclass(frozen=True)
class Notice:
    """A notice is one warning, with what a monitor needs in fields of its own."""

    kind: str
    message: str
    source: str | None = None
    day: date | None = None
    value: float | None = None
    usual_low: float | None = None
    usual_high: float | None = None

    def __str__(self) -> str:
        return self.message


def day_health(warehouse: Warehouse, scorer: Scorer | None = None, last_run_failed: bool = False) -> list[DayHealth]:
    """Returns the state and counts of every day, by source and then by day. Without a `scorer`, any model will do."""
    comments = warehouse.table("comments")
    scores = warehouse.table("scores")
    reasons = outdated_scores(comments, scores, scorer)
    unanalysed = unanalysed_days(warehouse)
    comment_days = comments.days
    score_days = scores.days
    health = []
    for source_day in sorted(comment_days.keys() | score_days.keys() | unanalysed):
        source, day = source_day
        day_scores = score_days.get(source_day, Slice())
        settings = scores.lineage.settings_of(source_day)
        health.append(
            DayHealth(
                source=source,
                day=day,
                state=_state_of_day(reasons.get(source_day), source_day in unanalysed, last_run_failed),
                comments=comment_days.get(source_day, Slice()).rows,
                scored=day_scores.scored,
                flagged=day_scores.flagged,
                unread=day_scores.unread,
                mean_score=day_scores.score_sum / day_scores.scored if day_scores.scored else None,
                model_id=settings.get("model_id"),
                thresholds=settings.get("thresholds", {}),
            )
        )
    return health


def _state_of_day(reason: Outdated | None, is_unanalysed: bool, last_run_failed: bool) -> DayState:
    """Returns a day's state as `status` shows it. `reason` says why its scores are out of date, if they are."""
    if reason in (Outdated.INPUTS, Outdated.GONE):
        return DayState.FAILED if last_run_failed else DayState.STALE
    if is_unanalysed:
        return DayState.UNANALYSED
    if reason is Outdated.SETTINGS:
        return DayState.OTHER_MODEL
    return DayState.COMPLETE


def drift_warnings(warehouse: Warehouse) -> list[Notice]:
    """Returns a warning wherever a source's last whole day is well outside the range of the days before it."""
    today = datetime.now(UTC).date()
    whole_days = [health for health in day_health(warehouse) if health.day < today and health.scored]
    warnings: list[Notice] = []
    for _, days in groupby(whole_days, attrgetter("source")):
        *recent, last = list(days)[-RECENT_DAYS - 1 :]
        if len(recent) >= FEWEST_DAYS:
            warnings += _drifts(last, recent)
    return warnings


def _drifts(last: DayHealth, recent: list[DayHealth]) -> Iterator[Notice]:
    """Yields a notice for each of the last day's volume, flag rate and mean score that is unusual."""

    def notice(kind: str, wording: str, spec: str, value: float, usual: list[int] | list[float]) -> Notice:
        low = min(usual)
        high = max(usual)
        finding = wording.format(format(value, spec))
        message = f"{last.source} on {last.day}: {finding}, against {low:{spec}} to {high:{spec}} lately."
        return Notice(kind, message, last.source, last.day, value, low, high)

    volumes = [day.comments for day in recent]
    if _is_outside(last.comments, volumes, factor=2, noise=sqrt(max(volumes))):
        yield notice("volume", "{} comments", ",", last.comments, volumes)
    if last.scored < FEWEST_SCORES:
        return
    rates = [day.flagged / day.scored for day in recent]
    rate = last.flagged / last.scored
    if _is_outside(rate, rates, factor=1.5, noise=sqrt(max(*rates, 1 / last.scored) / last.scored)):
        yield notice("flag_rate", "a flag rate of {}", ".2%", rate, rates)
    means = [day.mean_score or 0 for day in recent]
    mean = last.mean_score or 0
    if _is_outside(mean, means, factor=1.25, noise=max(means) / sqrt(last.scored)):
        yield notice("mean_score", "a mean score of {}", ".3f", mean, means)


def _is_outside(value: float, recent: list[int] | list[float], factor: float, noise: float) -> bool:
    """Returns whether the value is beyond the recent range both by `factor` and by three times `noise`.

    `noise` is a standard error. It keeps chance on a small day from raising a warning.
    """
    low = min(recent)
    high = max(recent)
    return value < min(low / factor, low - 3 * noise) or value > max(high * factor, high + 3 * noise)
