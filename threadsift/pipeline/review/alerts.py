"""Finds the comments and incidents that a digest reports, and describes each in a line.

A digest is the one message that sums up a run's alerts. The judge is a language model that gives a second opinion.

An incident is a group of related attacks, or a surge in their number. A backfill alert sums up a source's older days in
one line.
"""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date

from threadsift.analysis.report.content import KIND_NAMES
from threadsift.analysis.review.digest import LONGEST_VALUE, Alert, in_order, safe_for_chat
from threadsift.analysis.review.reasons import spoken
from threadsift.pipeline.review.reader import ReviewReader, Verdict
from threadsift.tables.queries import alerts as queries
from threadsift.tables.queries.scope import Scope


@dataclass(frozen=True)
class _IncidentSummary:
    incident_id: str
    kind: str
    attacks: int
    people: int
    categories: list[str] | None
    expected: float | None


def find_alerts(reader: ReviewReader, first_days: dict[str, date], topics: Collection[str]) -> list[Alert]:
    """Returns the alerts on `topics` from each source's first day on.

    Comments that the judge has confirmed come first. Otherwise, each source's most serious alerts come first.
    """
    alerts = []
    for source, first in first_days.items():
        scope = Scope(first, date.max, source=source)
        alerts += reader.rows(Alert, queries.COMMENTS, scope, kinds=in_order(topics))
        if "incident" in topics:
            alerts += reader.rows(Alert, queries.INCIDENTS, scope)
    return sorted(alerts, key=lambda alert: not alert.confirmed_as)


def describe(reader: ReviewReader, alerts: list[Alert], show_text: bool, show_names: bool) -> dict[Alert, str]:
    """Returns the digest's line for each alert. A failure's message is left out: it may name a file or an account."""
    lines = _comment_lines(reader, [alert for alert in alerts if alert.is_comment], show_text, show_names)
    for alert in alerts:
        if alert.kind == "failure":
            lines[alert] = failure_line(alert)
        elif alert.kind == "backfill":
            lines[alert] = f"{safe_for_chat(alert.source)} has {alert.subject}"
        elif alert.kind == "incident":
            lines[alert] = _incident_line(reader, alert)
    return lines


def _comment_lines(reader: ReviewReader, alerts: list[Alert], show_text: bool, show_names: bool) -> dict[Alert, str]:
    """Returns a line for each alert on a comment, even if that comment is no longer stored."""
    by_comment = {(alert.source, alert.subject): alert for alert in alerts}
    scope = Scope(min((alert.day for alert in alerts), default=date.max), date.max)
    verdicts = reader.rows(Verdict, queries.VERDICTS, scope, ids=[alert.subject for alert in alerts]) if alerts else []
    comments = reader.comments([verdict for verdict in verdicts if (verdict.source, verdict.comment_id) in by_comment])
    display = reader.display(comments, show_names)
    lines = {alert: f"{safe_for_chat(alert.source)}, {alert.day}: no longer stored" for alert in alerts}
    for comment in comments:
        alert = by_comment[comment.key]
        parts = [f"{safe_for_chat(alert.source)} {safe_for_chat(display.id(*comment.key))}", str(alert.day)]
        community = display.community(comment.source, comment.community)
        if community:
            parts.append(f"in {safe_for_chat(community)}")
        if alert.confirmed_as:
            parts.append(f"confirmed as {' and '.join(map(spoken, alert.confirmed_as))}")
        if show_text or show_names:
            parts.append(f"by {safe_for_chat(display.author(comment) or 'unknown')}")
        line = ", ".join(parts)
        if show_text:
            # The excerpt leaves room for an ellipsis at each end, or `safe_for_chat` would cut it again.
            excerpt = display.short_text(comment, LONGEST_VALUE - len("…  …"))
            line += f": {safe_for_chat(excerpt)}"
        lines[alert] = line
    return lines


def _incident_line(reader: ReviewReader, alert: Alert) -> str:
    """Returns the digest's line for an incident: its source, id, day and kind, and how many attacks it has."""
    (incident,) = reader.rows(_IncidentSummary, queries.INCIDENT, Scope(alert.day, alert.day), id=alert.subject)
    line = f"{safe_for_chat(alert.source)} {alert.subject}, {alert.day}: {KIND_NAMES[incident.kind].lower()}"
    line += f", {incident.attacks:,} attacks"
    if incident.people:
        line += f" by {incident.people:,} {'people' if incident.people > 1 else 'person'}"
    if incident.expected is not None:
        line += f", where {incident.expected:,.0f} would be usual"
    if "threat" in (incident.categories or ()):
        line += ", with a likely threat"
    return line


def failure_line(alert: Alert) -> str:
    """Returns the digest's line for a source or step that failed. It leaves out the error's message."""
    return f"{safe_for_chat(alert.subject or 'A step')} failed or has gone quiet. See: threadsift status"
