"""The report as one HTML page. Its charts and filters are CSS, so the page needs no script."""

from datetime import timedelta
from functools import partial

from jinja2 import Environment, PackageLoader, StrictUndefined

from threadsift.analysis.report.charts import Chart, over_time, rate_chart, volume_chart
from threadsift.analysis.report.content import KIND_NAMES, Community, Report
from threadsift.log import printable
from threadsift.model_output import CATEGORIES

COMMUNITIES_SHOWN = 15  # In each of the two tables.
BARS_IN_TREND = 28


def render(report: Report) -> str:
    pages = Environment(
        loader=PackageLoader("threadsift.analysis.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    communities = _communities_met(report)
    places = {name.lower(): f"in-{number}" for number, name in enumerate(communities)}
    pages.filters.update(
        count=lambda number: "–" if number is None else f"{number:,.0f}",
        percent=_percent,
        counted=_counted,
        trend=partial(_trend, report),
        # Filters select by class, and a community's class is its number, so that no name reaches the style sheet.
        place=lambda name: places.get((name or "").lower(), ""),
    )
    period, counts = over_time(report.days, report.first, report.last)
    page = pages.get_template("report.html").render(
        vars(report),
        period=period,
        volume=volume_chart(counts),
        rates=rate_chart(counts),
        filter_communities=communities,
        before_to=report.periods.after_from - timedelta(1),
        CATEGORIES=CATEGORIES,
        COMMUNITIES_SHOWN=COMMUNITIES_SHOWN,
        KIND_NAMES=KIND_NAMES,
    )
    return printable(page)


def _communities_met(report: Report) -> list[str]:
    names = {
        *(item.comment.community for item in report.queue),
        *(turn.community for incident in report.incidents for turn in incident.turns),
        *(row.community for row in report.threads),
        *(row.community for row in report.communities),
    }
    return sorted({name.lower(): name for name in sorted(filter(None, names))}.values(), key=str.lower)


def _trend(report: Report, community: Community) -> Chart:
    return rate_chart(over_time(community.days, report.periods.trend_from, report.last, BARS_IN_TREND)[1])


def _percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}" if share >= 0.1 else f"{share:.2%}"


def _counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or f'{noun}s'}"
