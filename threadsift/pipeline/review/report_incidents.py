"""Gathers the incidents for the HTML report, each with some of its attacks as a conversation.

The page has two filters, by place (a source or a community) and by topic. It has no script, so it must hold extra rows
for each setting of them. A `Quota` counts how many rows each setting has.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

from threadsift.analysis.report import content
from threadsift.analysis.report.conversation import conversation
from threadsift.analysis.report.filters import (
    EVERYTHING,
    FilterChoice,
    FilterPlace,
    Quota,
    Room,
    choices_for,
)
from threadsift.analysis.review.display import Display, SourceAndId, StoredComment
from threadsift.pipeline.review.reader import Located, ReviewReader, Verdict
from threadsift.tables.queries import reporting
from threadsift.tables.queries.scope import Scope

ATTACKS_SHOWN = 10  # For each incident.
INCIDENTS_IN_FILTER = (2, 1)  # The fewest rows that the page holds under one filter, and under both.


@dataclass(frozen=True)
class _IncidentAttack:
    """This is a row of `reporting.INCIDENT_ATTACKS`: one attack of an incident."""

    source: str
    comment_id: str
    day: date
    incident_id: str


def read_incidents(
    reader: ReviewReader, scope: Scope, places: list[FilterPlace], most: int
) -> content.ShownRows[content.ShownIncident]:
    """Returns the first `most` incidents, with the extra ones that each setting of the filters needs."""
    quota = Quota(Room(most, *INCIDENTS_IN_FILTER))
    left_out = Counter[FilterChoice]()
    rows = []
    for number, incident in enumerate(reader.each_row(content.ShownIncident, reporting.INCIDENTS, scope)):
        choices = choices_for(places, incident.source, incident.communities, incident.categories)
        if quota.admits(choices):
            is_extra = number >= most
            rows.append(content.Filtered(incident, choices, is_extra=is_extra))
            left_out[EVERYTHING] += int(is_extra)
        else:
            left_out.update(choices)
    return content.ShownRows(rows, left_out)


def comments_with_verdicts(
    reader: ReviewReader, scope: Scope, wanted: Sequence[Located]
) -> dict[SourceAndId, StoredComment]:
    """Returns the wanted comments with their verdicts, even those outside the scope's community."""
    keys = {(located.source, located.comment_id) for located in wanted}
    ids = [comment_id for _, comment_id in keys]
    verdicts = reader.rows(Verdict, reporting.VERDICTS, replace(scope, community=None), ids=ids)
    comments = reader.comments([verdict for verdict in verdicts if (verdict.source, verdict.comment_id) in keys])
    return {comment.key: comment for comment in comments}


def read_attacks(
    reader: ReviewReader, scope: Scope, incidents: list[content.ShownIncident]
) -> dict[str, list[StoredComment]]:
    """Returns, by incident id, each incident's threats and then its first attacks within the report's days."""
    members: dict[str, list[StoredComment]] = {incident.incident_id: [] for incident in incidents}
    attacks = reader.rows(_IncidentAttack, reporting.INCIDENT_ATTACKS, scope, ids=list(members), most=ATTACKS_SHOWN)
    comments = comments_with_verdicts(reader, scope, attacks)
    for attack in attacks:
        comment = comments.get((attack.source, attack.comment_id))
        if comment:
            members[attack.incident_id].append(comment)
    return members


def add_conversations(
    incidents: list[content.ShownIncident], attacks: dict[str, list[StoredComment]], display: Display
) -> None:
    """Fills in each incident's attacks, as the turns of a conversation."""
    for incident in incidents:
        incident.turns = conversation(attacks[incident.incident_id], display)


def count_incidents(incidents: content.ShownRows[content.ShownIncident]) -> int:
    """Returns how many incidents the scope has, whether or not the page shows them."""
    shown_without_filter = sum(not filtered.is_extra for filtered in incidents.rows)
    return incidents.left_out[EVERYTHING] + shown_without_filter
