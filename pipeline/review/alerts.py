"""Finds the threats, distress and incidents that a digest reports, and describes each in a line."""

from dataclasses import dataclass
from datetime import date

from threadsift.analysis.report.content import KIND_NAMES
from threadsift.analysis.review.digest import Alert, inert
from threadsift.pipeline.review.reader import Reader
from threadsift.tables.queries import reporting
from threadsift.tables.queries.reporting import Scope


@dataclass(frozen=True)
class _Place:
    source: str
    comment_id: str
    day: date


@dataclass(frozen=True)
class _Incident:
    incident_id: str
    kind: str
    attacks: int
    people: int
    categories: list[str] | None


def find_alerts(reader: Reader, first_days: dict[str, date]) -> list[Alert]:
    """From each source's first day on, the most serious of each kind first."""
    return [
        alert
        for source, first in first_days.items()
        for query in (reporting.URGENT_COMMENTS, reporting.RECENT_INCIDENTS)
        for alert in reader.rows(Alert, query, Scope(first, date.max), source=source)
    ]


def describe(reader: Reader, alerts: list[Alert], show_text: bool, show_names: bool) -> dict[Alert, str]:
    """A failure's message is left out, as it may name a file or an account."""
    urgent = {(alert.source, alert.subject): alert for alert in alerts if alert.kind in ("threat", "distress")}
    lines = {alert: f"{inert(alert.source)} {inert(alert.subject)}, {alert.day}" for alert in alerts}
    comments = reader.comments([_Place(alert.source, alert.subject, alert.day) for alert in urgent.values()])
    display = reader.display(comments, show_names) if show_text or show_names else None
    for comment in comments:
        alert = urgent[comment.key]
        lines[alert] += f", in {inert(comment.community)}" if comment.community else ""
        if display:
            lines[alert] += f", by {inert(display.author(comment) or 'unknown')}"
            lines[alert] += f": {inert(display.text(comment))}" if show_text else ""
    for alert in alerts:
        if alert.kind == "failure":
            lines[alert] = failure_line(alert)
        elif alert.kind == "backfill":
            lines[alert] = f"{inert(alert.source)} has {alert.subject}"
        elif alert.kind == "incident":
            (found,) = reader.rows(_Incident, reporting.INCIDENT, Scope(alert.day, alert.day), id=alert.subject)
            lines[alert] += f": {KIND_NAMES[found.kind].lower()}, {found.attacks:,} attacks by {found.people:,}"
            lines[alert] += " people" if found.people > 1 else " person"
            lines[alert] += ", with a likely threat" if "threat" in (found.categories or ()) else ""
    return lines


def failure_line(alert: Alert) -> str:
    return f"{inert(alert.subject or 'A step')} failed or has gone quiet. See: threadsift status"
