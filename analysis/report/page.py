"""The report as one HTML page. Its charts are CSS, so they fit any screen and the page needs no script."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from threadsift.analysis.report.conversations import Row, Turn

MOST_BARS = 62
_PERIODS: dict[str, Callable[[date], date]] = {
    "day": lambda day: day,
    "week": lambda day: day - timedelta(day.weekday()),
    "month": lambda day: day.replace(day=1),
    "quarter": lambda day: day.replace(month=day.month - (day.month - 1) % 3, day=1),
    "year": lambda day: day.replace(month=1, day=1),
}


@dataclass(frozen=True)
class Story:
    """An incident as the page tells it."""

    incident: Row
    authors: list[str]
    target: str
    turns: list[Turn]


@dataclass(frozen=True)
class Report:
    first: date
    last: date
    days: list[Row]
    communities: list[Row]
    kinds: dict[str, int]
    stories: list[Story]
    queue: list[list[Turn]]
    models: dict[tuple[str, float], int]  # The days scored with each model_id and threshold.
    model_names: dict[str, str]
    warnings: list[str]
    runs: list[Row]
    show_names: bool


def render(report: Report) -> str:
    pages = Environment(
        loader=PackageLoader("threadsift.analysis.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters.update(count="{:,}".format, percent=_percent, rate=_rate, counted=_counted)
    period, bars = over_time(report.days, report.first, report.last)
    totals = {name: sum(day[name] for day in report.days) for name in ("comments", "scored", "flagged")}
    return pages.get_template("report.html").render(vars(report), period=period, bars=bars, totals=totals)


def over_time(days: list[Row], first: date, last: date) -> tuple[str, list[dict[str, Any]]]:
    """The shortest period that gives few enough bars, and the counts for each, empty ones too."""
    every_day = [first + timedelta(offset) for offset in range((last - first).days + 1)]
    period = next((name for name, of in _PERIODS.items() if len(set(map(of, every_day))) <= MOST_BARS), "year")
    counts = {start: Counter(comments=0, scored=0, flagged=0) for start in map(_PERIODS[period], every_day)}
    for day in days:
        total = counts[_PERIODS[period](day["day"])]
        total.update({name: day[name] for name in total})
    return period, [{"start": start, **total} for start, total in counts.items()]


def _rate(counts: Row) -> float:
    return float(counts["flagged"] / counts["scored"]) if counts["scored"] else 0


def _percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.1 else f"{share:.2%}"


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
