"""Computes the report's bar charts. It sums days into periods, and picks scales that a few comments cannot distort."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta
from math import floor, log10
from statistics import fmean

from threadsift.analysis.report.content import Counts, sum_counts

MOST_BARS = 62
FEWEST_SCORED = 30  # A rate from fewer scored comments than this does not set a scale.
# Each function returns the first day of the period that a day falls in. The shortest period comes first.
_PERIOD_STARTS: dict[str, Callable[[date], date]] = {
    "day": lambda day: day,
    "week": lambda day: day - timedelta(day.weekday()),
    "month": lambda day: day.replace(day=1),
    "quarter": lambda day: day.replace(month=day.month - (day.month - 1) % 3, day=1),
    "year": lambda day: day.replace(month=1, day=1),
}


@dataclass(frozen=True)
class Bar:
    """A bar shows the counts of one period."""

    counts: Counts
    height: float  # This is a share of the chart's height, from 0 to 1.
    is_thin: bool = False  # A thin period has too few comments for its rate to mean much.


@dataclass(frozen=True)
class Chart:
    """A chart is a row of bars, with the value at the top of its axis."""

    bars: list[Bar]
    top: float


def over_time(days: list[Counts], first: date, last: date) -> tuple[str, list[Counts]]:
    """Sums daily counts by period. Returns the period's name, such as "week", and the counts, also of empty periods."""
    every_day = [first + timedelta(offset) for offset in range((last - first).days + 1)]
    period = _shortest_fitting_period(every_day)
    start_of = _PERIOD_STARTS[period]
    days_by_start: dict[date, list[Counts]] = {start_of(day): [] for day in every_day}
    for counts in days:
        days_by_start[start_of(counts.day)].append(counts)
    return period, [sum_counts(start, period_days) for start, period_days in days_by_start.items()]


def _shortest_fitting_period(days: list[date]) -> str:
    """Returns the name of the shortest period that gives at most `MOST_BARS` bars, or else of the longest."""
    for name, start_of in _PERIOD_STARTS.items():
        if len({start_of(day) for day in days}) <= MOST_BARS:
            return name
    return "year"


def volume_chart(periods: list[Counts]) -> Chart:
    """Returns the chart of the number of comments in each period."""
    top = _round_up(max(2, *(counts.comments for counts in periods)))
    return Chart([Bar(counts, counts.comments / top) for counts in periods], top)


def rate_chart(periods: list[Counts]) -> Chart:
    """Returns the chart of the flag rate in each period.

    A period is thin if it has few scored comments, or under a fifth of the usual number. Thin periods do not set the
    scale, and their bars are cut off at its top.
    """
    scored_counts = [counts.scored for counts in periods if counts.scored]
    usual_scored = fmean(scored_counts or [0])
    enough_scored = max(FEWEST_SCORED, usual_scored / 5)
    reliable_periods = [counts for counts in periods if counts.scored >= enough_scored]
    highest_rate = max(counts.rate or 0 for counts in reliable_periods or periods)
    top = min(1, _round_up(highest_rate or 0.01))
    bars = []
    for counts in periods:
        height = min(1, (counts.rate or 0) / top)
        bars.append(Bar(counts, height, is_thin=counts.scored < enough_scored))
    return Chart(bars, top)


def _round_up(value: float) -> float:
    """Rounds the top of an axis up to a round number whose half is round too."""
    unit = 10.0 ** floor(log10(value))
    # The factor just under 1 keeps a floating-point error from pushing a round value up to the next step.
    return next(step * unit for step in (1, 2, 4, 6, 8, 10) if step * unit >= value * (1 - 1e-9))
