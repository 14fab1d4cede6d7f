"""Gathers what the HTML report shows: rates, the review queue, incidents, and the leading threads and people.

The page can be filtered by place (a source or a community) and by topic (a category or a watched list). So besides the
top rows, it holds a few extra ones for each setting of those filters.
"""

from threadsift.analysis.report import content
from threadsift.analysis.report.filters import (
    MOST_COMMUNITIES,
    MOST_SOURCES,
    FilterPlace,
)
from threadsift.analysis.report.page import COMMUNITIES_SHOWN
from threadsift.analysis.review.display import Display, SourceAndId, StoredComment
from threadsift.pipeline.review.queue import Queue
from threadsift.pipeline.review.reader import ReviewReader
from threadsift.pipeline.review.report_health import models_used, warnings_about
from threadsift.pipeline.review.report_incidents import (
    add_conversations,
    comments_with_verdicts,
    count_incidents,
    read_attacks,
    read_incidents,
)
from threadsift.pipeline.review.report_people import name_people
from threadsift.pipeline.review.report_queue import (
    EXCERPT_LENGTH,
    count_waiting,
    filter_topics,
    queue_rows,
    read_queue,
    shown_copies,
)
from threadsift.pipeline.review.report_rates import (
    communities_in,
    labelled_samples,
    place_of,
    sources_in,
    urgent_counts,
)
from threadsift.tables.queries import reporting
from threadsift.tables.queries.scope import Scope

LEADS_SHOWN = 5  # In each of the lists of threads, targets and attackers.
RUNS_SHOWN = 10

_SourceAndCommunity = tuple[str, str]  # The community is empty where there is none.


def build_report(reader: ReviewReader, scope: Scope, top: int, most_incidents: int, show_names: bool) -> content.Report:
    """Returns the report's content. Unfiltered, it shows `top` queue entries and `most_incidents` incidents."""
    sources = sources_in(reader, scope)
    communities, changes = communities_in(reader, scope, sources)
    places = _filter_places(sources, communities)
    queue = read_queue(reader, scope, places, top)
    incidents = read_incidents(reader, scope, places, most_incidents)
    shown_incidents = [filtered.row for filtered in incidents.rows]
    attacks = read_attacks(reader, scope, shown_incidents)
    threads, strongest = _read_threads(reader, scope)
    samples = labelled_samples(reader, scope)

    mentioned = _mentioned_communities(scope, sources, [*communities, *changes, *shown_incidents], samples)
    comments = _shown_comments(queue, strongest, attacks)
    display = reader.display(comments, show_names, [*mentioned, *shown_copies(queue)])
    mentioned |= {(comment.source, comment.community or "") for comment in display.comments.values()}

    _describe_threads(threads, strongest, display)
    add_conversations(shown_incidents, attacks, display)
    count_waiting(sources, queue)
    targets = reader.rows(content.Person, reporting.TARGETS, scope, most=LEADS_SHOWN)
    attackers = reader.rows(content.Person, reporting.ATTACKERS, scope, most=LEADS_SHOWN)
    name_people(reader, scope, shown_incidents, [*targets, *attackers], show_names)
    urgent = urgent_counts(reader, scope)
    return content.Report(
        first=min((source.days[0].day for source in sources), default=scope.first),
        last=max((source.days[-1].day for source in sources), default=scope.last),
        source=scope.source,
        community=scope.community,
        show_names=show_names,
        source_names=_source_names(scope, mentioned, display),
        community_names=_community_names(mentioned, display),
        places=places,
        topics=filter_topics(queue),
        warnings=warnings_about(reader, scope, {source.source for source in sources}, display),
        sources=sources,
        threats=urgent["threat"],
        distress=urgent["distress"],
        unread=reader.rows(content.Unread, reporting.UNREAD, scope),
        threads=threads,
        targets=targets,
        attackers=attackers,
        queue=queue_rows(queue, places, display),
        incidents=incidents,
        incident_count=count_incidents(incidents),
        communities=communities,
        changes=changes,
        samples=samples,
        models=models_used(reader, scope),
        runs=reader.rows(content.RunSummary, reporting.RUNS, scope, most=RUNS_SHOWN),
    )


def _read_threads(reader: ReviewReader, scope: Scope) -> tuple[list[content.Thread], dict[SourceAndId, StoredComment]]:
    """Returns the threads with the most flagged authors, and the strongest flagged comment of each, by thread."""
    threads = reader.rows(content.Thread, reporting.THREADS, scope, most=LEADS_SHOWN)
    comments = comments_with_verdicts(reader, scope, threads)
    return threads, {comment.thread: comment for comment in comments.values()}


def _mentioned_communities(
    scope: Scope,
    sources: list[content.SourceFigures],
    rows: list[content.CommunityFigures | content.RateChange | content.ShownIncident],
    samples: list[content.LabelledSample],
) -> set[_SourceAndCommunity]:
    """Returns the communities that the page may name.

    They are those of `rows`, and any that the scope or a sample is limited to, which is paired with every source.
    """
    mentioned = {(row.source, row.community or "") for row in rows}
    chosen_communities = [scope.community, *(sample.community for sample in samples)]
    for source in sources:
        mentioned.update((source.source, community or "") for community in chosen_communities)
    return mentioned


def _shown_comments(
    queue: Queue, strongest: dict[SourceAndId, StoredComment], attacks: dict[str, list[StoredComment]]
) -> list[StoredComment]:
    """Returns the comments that the page quotes: those of the queue, the threads and the incidents."""
    comments = [entry.comment for entry in (*queue.entries, *queue.extras)]
    comments += strongest.values()
    for incident_attacks in attacks.values():
        comments += incident_attacks
    return comments


def _describe_threads(
    threads: list[content.Thread], strongest: dict[SourceAndId, StoredComment], display: Display
) -> None:
    """Fills in each thread's community, title and link, and an excerpt of its strongest flagged comment."""
    for thread in threads:
        comment = strongest.get((thread.source, thread.thread_id))
        if comment:
            thread.community = comment.community
            thread.title = display.title(comment.thread)
            thread.strongest = display.excerpt(comment, EXCERPT_LENGTH)
            thread.url = display.link(display.opening(comment.thread) or comment)


def _source_names(scope: Scope, mentioned: set[_SourceAndCommunity], display: Display) -> dict[str, str]:
    """Returns the name under which the page shows each source."""
    sources = {source for source, _ in mentioned} | {scope.source or ""}
    return {source: display.source(source) for source in sources}


def _community_names(mentioned: set[_SourceAndCommunity], display: Display) -> dict[FilterPlace, str]:
    """Returns the name under which the page shows each community. Of several spellings, the first in order wins."""
    return {
        place_of(source, community): display.community(source, community) or ""
        for source, community in sorted(mentioned, reverse=True)
    }


def _filter_places(
    sources: list[content.SourceFigures], communities: list[content.CommunityFigures]
) -> list[FilterPlace]:
    """Returns the places that the filter offers: those with the most flags, and any in the table of rates."""
    listed = (row for row in communities if row.by_flags <= MOST_COMMUNITIES or row.by_rate <= COMMUNITIES_SHOWN)
    places = [place_of(row.source, row.community) for row in listed if row.community]
    return [*(FilterPlace(source.source) for source in sources[:MOST_SOURCES]), *places]
