"""Notices rows that reached a table long after their day, by comparing its counts with those of the last night."""

from collections.abc import Iterable
from datetime import date, timedelta

from threadsift.connectors.history.state import load_state, save_state
from threadsift.connectors.records import Request
from threadsift.log import log
from threadsift.settings import Days

MOST_RANGES = 100  # More ranges would make a SQL filter too long, so one range that spans them all is read.


def late_days(request: Request, table: str, counts: dict[date, int], before: date) -> list[Days]:
    """Returns the ranges of days before `before` whose number of rows has changed since the last nightly run.

    `counts` has the table's present number of rows on each day. It is noted in `request`, for `save_day_counts`.
    """
    request.day_counts[table] = counts
    previous_counts = load_state(request.state).day_counts.get(table, counts)
    changed = sorted(day for day, rows in counts.items() if day < before and rows != previous_counts.get(day))
    if changed:
        log.info("%s has late rows on %s day(s) from %s to %s", table, f"{len(changed):,}", changed[0], changed[-1])
    ranges = _consecutive_ranges(changed)
    return ranges if len(ranges) <= MOST_RANGES else [Days(changed[0], changed[-1])]


def save_day_counts(request: Request) -> None:
    """Saves the counts by day that `late_days` noted. Call it once the night's rows are committed."""
    if request.day_counts:
        state = load_state(request.state)
        state.day_counts |= request.day_counts
        save_state(request.state, state)


def _consecutive_ranges(days: Iterable[date]) -> list[Days]:
    """Joins sorted days into ranges of consecutive days."""
    ranges: list[Days] = []
    for day in days:
        if ranges and ranges[-1].last == day - timedelta(1):
            ranges[-1] = Days(ranges[-1].first, day)
        else:
            ranges.append(Days(day, day))
    return ranges
