"""Renders the report as one HTML page. Its charts and filters are CSS, so the page needs no script.

One filter picks a place, which is a source or a community. The other picks a topic, which is a category of harassment
or one of the user's watched lists of patterns.
"""

import json
from functools import partial
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from threadsift.analysis.report.charts import FEWEST_SCORED, over_time, rate_chart, volume_chart
from threadsift.analysis.report.content import KIND_NAMES, Filtered, Report
from threadsift.analysis.report.filters import MOST_SOURCES, FilterPlace
from threadsift.analysis.review.reasons import spoken
from threadsift.log import printable

COMMUNITIES_SHOWN = 15  # Each table of communities has at most this many rows.


def render(report: Report) -> str:
    """Returns the report as HTML."""
    environment = Environment(
        loader=PackageLoader("threadsift.analysis.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    # The page's filters select by CSS class. Classes are numbered, so that no name reaches the style sheet.
    place_classes = {place: f"in-{number}" for number, place in enumerate([FilterPlace(), *report.places])}
    topic_classes = {topic: f"of-{number}" for number, topic in enumerate([None, *report.topics])}
    environment.filters.update(
        count=_format_count,
        percent=_format_percent,
        counted=_count_with_noun,
        spoken=spoken,
        thresholds=_format_thresholds,
        classes=partial(_row_classes, place_classes, topic_classes),
        source_name=partial(_source_name, report),
        community_name=partial(_community_name, report),
    )
    environment.globals.update(
        periods={source.source: source.periods for source in report.sources},
        rate_scale=_rate_scale(report),
        KIND_NAMES=KIND_NAMES,
    )
    charts = []
    for source in report.sources[:MOST_SOURCES]:
        period, counts = over_time(source.days, source.days[0].day, source.days[-1].day)
        charts.append((source, period, volume_chart(counts), rate_chart(counts)))
    page = environment.get_template("report.html").render(
        vars(report),
        charts=charts,
        place_classes=place_classes,
        topic_classes=topic_classes,
        COMMUNITIES_SHOWN=COMMUNITIES_SHOWN,
    )
    return printable(page)


def _row_classes(
    place_classes: dict[FilterPlace, str], topic_classes: dict[str | None, str], row: Filtered[Any]
) -> str:
    """Returns the CSS classes by which the page's filters show or hide a row."""
    filter_classes = set()
    for place, topic in row.choices:
        filter_classes.add(place_classes[place])
        if topic in topic_classes:
            filter_classes.add(topic_classes[topic])
    classes = ["item", *sorted(filter_classes)]
    if row.is_extra:
        classes.append("extra")
    return " ".join(classes)


def _source_name(report: Report, source: str) -> str:
    return report.source_names.get(source, source)


def _community_name(report: Report, community: str | None, source: str | None = None) -> str:
    """Returns the name under which a community is shown.

    Without a source, several may have a community of that name. A form that hides an account's name is then preferred.
    """
    if community == "u_*":  # All of Reddit's profile pages, which are named u_NAME.
        return "users' profiles"
    lower_case = (community or "").lower()
    shown_names = [
        shown_name
        for place, shown_name in report.community_names.items()
        if place.community == lower_case and source in (None, place.source)
    ]
    names_with_pseudonyms = [name for name in shown_names if name.lower() != lower_case]
    preferred_name = next(iter(names_with_pseudonyms or shown_names), "")
    return preferred_name or "no community"


def _rate_scale(report: Report) -> float:
    """Returns the rate that fills a bar, the same for all communities. A rate from few comments does not set it."""
    changes = [*report.changes, *(row.change for row in report.communities if row.change)]
    rates = [change.rate_before for change in changes if change.scored_before >= FEWEST_SCORED]
    rates += [change.rate_after for change in changes if change.scored_after >= FEWEST_SCORED]
    return max(rates, default=0) or 1


def _format_count(number: float | None) -> str:
    return "–" if number is None else f"{number:,.0f}"


def _format_percent(share: float | None) -> str:
    """Returns a share as a percentage, with two decimals below 10% and otherwise one. None becomes a dash."""
    if share is None:
        return "–"
    return f"{share:.1%}" if share >= 0.1 else f"{share:.2%}"


def _format_thresholds(thresholds_json: str) -> str:
    thresholds = json.loads(thresholds_json)
    return ", ".join(f"{spoken(name)} {value:g}" for name, value in thresholds.items())


def _count_with_noun(number: int, noun: str, plural: str | None = None) -> str:
    """Returns words such as "1 thread" or "1,200 threads"."""
    if number != 1:
        noun = plural or f"{noun}s"
    return f"{number:,} {noun}"
