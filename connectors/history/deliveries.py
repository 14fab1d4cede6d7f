"""Judges a source by its own history: whether it has gone quiet, or has brought far less than usual.

A delivery is the new rows that a source brought on one night. A source that brings too few is "starved".
"""

from collections import Counter
from datetime import date, datetime, timedelta
from itertools import pairwise
from statistics import median

from threadsift.connectors.history.state import Delivery, SourceState
from threadsift.connectors.records import Source

KEPT = 14  # The history holds this many days of data, and this many deliveries.
FEWEST_TO_JUDGE = 3  # With fewer days of data or of deliveries, nothing counts as usual.
STARVED_SHARE = 0.1  # A delivery below this share of the expected rows is too small.
FEWEST_EXPECTED = 50  # Where fewer rows are expected, no delivery is too small.
SAME_NIGHT = timedelta(hours=12)  # Late rows that arrive this soon after a delivery are added to it.
UNDATED = date(1970, 1, 1)  # Rows without a time fall on this day.


def note_delivery(state: SourceState, brought: Counter[date], stored: int, now: datetime) -> None:
    """Adds what a run has read to the source's history in `state`.

    `brought` counts the rows that were read, by their day. `stored` counts those that were new to the warehouse.
    """
    today = now.date()
    previous = state.deliveries[-1] if state.deliveries else None
    rows_by_day: Counter[date] = Counter()
    for day, rows in brought.items():
        counted_on = today if day == UNDATED else min(day, today)
        rows_by_day[counted_on] += rows

    newest_known_day = max(state.rows_by_day, default=date.min)
    # Rows of a new day are a delivery even if another job stored them first.
    rows_on_new_days = 0
    if UNDATED not in brought:
        rows_on_new_days = sum(rows for day, rows in rows_by_day.items() if day > newest_known_day)
    delivered = max(stored, rows_on_new_days)
    if not delivered:
        return

    has_new_day = max(rows_by_day) > newest_known_day
    if previous and not has_new_day and now - previous.arrived_at < SAME_NIGHT:
        previous.rows += delivered
        previous.arrived_at = now
    else:
        # Between its deliveries, a source that is not daily brings only late rows. No minimum is expected of those.
        expected: float = _usual_rows(state) if has_new_day or _usual_gap(state) == 1 else 0
        if previous and max(rows_by_day) == today:  # A source that is read every hour has only an hour's rows to give.
            expected *= min(1, (now - previous.arrived_at) / timedelta(days=1))
        state.deliveries = [*state.deliveries, Delivery(now, delivered, expected)][-KEPT:]

    highest_counts = Counter(state.rows_by_day) | rows_by_day  # `|` keeps the larger count of each day.
    state.rows_by_day = dict(sorted(highest_counts.items())[-KEPT:])
    state.came_empty = False


def _usual_rows(state: SourceState) -> int:
    """Returns the lower quartile of the rows per day, so that quiet weekends count as usual. It is 0 if unknown."""
    counts = sorted(state.rows_by_day.values())
    return counts[len(counts) // 4] if len(counts) >= FEWEST_TO_JUDGE else 0


def _usual_gap(state: SourceState) -> float | None:
    """Returns the median number of days between deliveries, or None if there are too few to tell."""
    days = sorted({delivery.arrived_at.date() for delivery in state.deliveries})
    if len(days) < FEWEST_TO_JUDGE:
        return None
    return median((after - before).days for before, after in pairwise(days))


def quiet_days(state: SourceState, source: Source) -> float:
    """Returns how many days the source may bring nothing before it counts as failed.

    Unless the user has set it, history gives 3.5 for a daily source, 12.5 for a weekly one and 47 for a monthly one.
    """
    gap = _usual_gap(state)
    if gap is None or "quiet_days" in source.model_fields_set:
        return source.quiet_days
    return 1.5 * gap + 2


def why_starved(state: SourceState, source: Source, now: datetime) -> str | None:
    """Returns a message that says how the source has brought too little, or None if it has brought enough.

    The answer depends on the state alone, so a source stays failed, however often it is tried, until it delivers.
    """
    last = state.deliveries[-1] if state.deliveries else None
    since = last.arrived_at if last else (state.first_tried_at or now)
    if state.came_empty and source.min_rows != 0:
        return "Its new files hold no records. If that is normal, set its min_rows to 0."
    if not state.has_worked and source.min_rows != 0:
        return "It has brought no records. Check its settings."
    if now - since > timedelta(quiet_days(state, source)):
        return f"It has brought nothing new since {since:%Y-%m-%d}. If that is normal, raise its quiet_days."
    if last and source.min_rows is not None and last.rows < source.min_rows:
        return f"It last brought {last.rows:,} row(s), below its min_rows of {source.min_rows:,}."
    if last and source.min_rows is None and last.expected >= max(FEWEST_EXPECTED, (last.rows + 1) / STARVED_SHARE):
        return (
            f"It last brought {last.rows:,} row(s), where {last.expected:,.0f} or more are usual. "
            "If that is normal, set its min_rows."
        )
    return None
