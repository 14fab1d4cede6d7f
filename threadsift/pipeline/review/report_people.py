"""Names the people that the HTML report shows, by pseudonym or by their real name."""

from dataclasses import dataclass, replace
from datetime import date, timedelta

from threadsift.analysis.privacy.pseudonyms import pseudonym
from threadsift.analysis.report import content
from threadsift.analysis.review.display import LONGEST_NAME, SourceAndId, shortened
from threadsift.pipeline.review.reader import ReviewReader
from threadsift.tables.queries import reporting
from threadsift.tables.queries.scope import Scope

NAMES_LOOKED_BACK = timedelta(27)  # How long before the report's first day a person's name is looked for.


@dataclass(frozen=True)
class _CommentBy:
    """This is a row of `reporting.COMMENT_BY`: one author's latest comment."""

    source: str
    comment_id: str
    day: date
    author_key: str


def name_people(
    reader: ReviewReader,
    scope: Scope,
    incidents: list[content.ShownIncident],
    people: list[content.Person],
    show_names: bool,
) -> None:
    """Fills in the names of the incidents' targets and authors, and of `people`.

    They are pseudonyms unless `show_names` is set. Even then, someone who is only mentioned keeps a pseudonym.
    """
    names: dict[str, str] = {}
    if show_names:
        keys: list[str] = []
        for incident in incidents:
            keys += [key for key in (incident.target_key, *incident.author_keys) if key]
        keys += [person.person_key for person in people]
        names = _read_real_names(reader, scope, keys)

    def name(key: str) -> str:
        return names.get(key) or pseudonym(key)

    for incident in incidents:
        incident.target = name(incident.target_key) if incident.target_key else ""
        incident.authors = list(map(name, incident.author_keys))
    for person in people:
        person.name = name(person.person_key)


def _read_real_names(reader: ReviewReader, scope: Scope, keys: list[str]) -> dict[str, str]:
    """Returns each person's name by their key, if they have written a comment lately that it can be taken from."""
    lately = replace(scope, first=scope.first - NAMES_LOOKED_BACK)
    latest_comments = reader.rows(_CommentBy, reporting.COMMENT_BY, lately, keys=keys)
    author_keys: dict[SourceAndId, str] = {(row.source, row.comment_id): row.author_key for row in latest_comments}
    return {
        author_keys[comment.key]: shortened(comment.author, LONGEST_NAME)
        for comment in reader.comments(latest_comments)
        if comment.author
    }
