"""Gathers what the report shows."""

from collections import Counter
from dataclasses import dataclass, replace
from datetime import date, timedelta
from pathlib import Path

from threadsift.analysis.privacy.pseudonyms import pseudonym
from threadsift.analysis.report import content
from threadsift.analysis.report.conversation import conversation
from threadsift.analysis.report.page import COMMUNITIES_SHOWN
from threadsift.analysis.review.display import LONGEST_NAME, Comment, Key, shortened
from threadsift.pipeline.review.queue import build_queue
from threadsift.pipeline.review.reader import Reader, Verdict, scored_days
from threadsift.tables.derived import unanalysed_days
from threadsift.tables.health import day_health, drift_warnings
from threadsift.tables.queries import reporting
from threadsift.tables.queries.reporting import Scope
from threadsift.tables.runs import past_runs

ATTACKS_SHOWN, LEADS_SHOWN, RUNS_SHOWN = 10, 5, 10
SHORTEST_TREND = timedelta(27)


@dataclass(frozen=True)
class _Attack:
    source: str
    comment_id: str
    day: date
    incident_id: str


@dataclass(frozen=True)
class _CommentBy:
    source: str
    comment_id: str
    day: date
    author_key: str


@dataclass(frozen=True)
class _CommunityDay(content.Counts):
    source: str = ""
    community: str | None = None


@dataclass(frozen=True)
class _ModelName:
    model_id: str
    name: str | None


def build_report(reader: Reader, scope: Scope, top: int, most_incidents: int, show_names: bool) -> content.Report:
    queue = build_queue(reader, scope, None, top, fill=False)
    found = reader.rows(content.Incident, reporting.INCIDENTS, scope, most=max(most_incidents, 1))
    incidents = found[:most_incidents]
    attacks = _attacks(reader, scope, incidents)
    threads = reader.rows(content.Thread, reporting.THREADS, scope, most=LEADS_SHOWN)
    latest = {comment.thread: comment for comment in reader.comments(threads)}
    queued = [entry.comment for entry in queue.entries]
    display = reader.display(
        [*latest.values(), *queued, *(one for some in attacks.values() for one in some)], show_names
    )
    for thread in threads:
        if comment := latest.get((thread.source, thread.thread_id)):
            thread.community, thread.title = comment.community, display.title(comment.thread)
            thread.url = display.link(display.opening(comment.thread) or comment)
    for incident in incidents:
        incident.turns = conversation(attacks[incident.incident_id], display)
    targets, attackers = (
        reader.rows(content.Person, query, scope, most=LEADS_SHOWN)
        for query in (reporting.TARGETS, reporting.ATTACKERS)
    )
    _name_people(reader, scope, incidents, [*targets, *attackers], show_names)
    periods = _periods(scope, scored_days(reader.warehouse)[0])
    return content.Report(
        scope.first,
        scope.last,
        scope.community,
        show_names,
        warnings=_warnings(reader, scope),
        days=reader.rows(content.Counts, reporting.DAYS, scope),
        urgent=reader.rows(content.Urgent, reporting.URGENT, scope)[0],
        unread=reader.rows(content.Unread, reporting.UNREAD, scope),
        threads=threads,
        targets=targets,
        attackers=attackers,
        queue=[
            content.QueueItem(conversation([entry.comment], display), entry.count, entry.incident_id)
            for entry in queue.entries
        ],
        left_out=queue.left_out,
        incidents=incidents,
        incident_count=found[0].among if found else 0,
        communities=_communities(reader, scope, periods),
        periods=periods,
        models=_models(reader, scope),
        runs=reader.rows(content.RunSummary, reporting.RUNS, scope, most=RUNS_SHOWN),
    )


def _attacks(reader: Reader, scope: Scope, incidents: list[content.Incident]) -> dict[str, list[Comment]]:
    """For each incident, its threats and then its first attacks within the report's days."""
    members: dict[str, list[Comment]] = {incident.incident_id: [] for incident in incidents}
    attacks = reader.rows(_Attack, reporting.INCIDENT_ATTACKS, scope, ids=list(members), most=ATTACKS_SHOWN)
    verdicts = reader.rows(Verdict, reporting.VERDICTS, scope, ids=[attack.comment_id for attack in attacks])
    comments = {comment.key: comment for comment in reader.comments(verdicts)}
    for attack in attacks:
        if comment := comments.get((attack.source, attack.comment_id)):
            members[attack.incident_id].append(comment)
    return members


def _name_people(
    reader: Reader, scope: Scope, incidents: list[content.Incident], people: list[content.Person], show_names: bool
) -> None:
    """A real name is taken from one of the person's own comments. Someone only mentioned keeps a pseudonym."""
    names: dict[str, str] = {}
    if show_names:
        keys = [key for incident in incidents for key in (incident.target_key, *incident.author_keys[:2])]
        lately = replace(scope, first=scope.first - SHORTEST_TREND)
        written = reader.rows(_CommentBy, reporting.COMMENT_BY, lately, keys=keys + [one.person_key for one in people])
        owners: dict[Key, str] = {(row.source, row.comment_id): row.author_key for row in written}
        names = {owners[row.key]: shortened(row.author, LONGEST_NAME) for row in reader.comments(written) if row.author}

    def name(key: str) -> str:
        return names.get(key) or pseudonym(key)

    for incident in incidents:
        incident.target, incident.authors = name(incident.target_key), list(map(name, incident.author_keys[:2]))
    for person in people:
        person.name = name(person.person_key)


def _periods(scope: Scope, earliest: date) -> content.Periods:
    """The days are compared with as many before them. Where nothing is stored before, their two halves are."""
    length = scope.last - scope.first + timedelta(1)
    trend_from = max(earliest, min(scope.first, scope.last - SHORTEST_TREND))
    if earliest < scope.first:
        return content.Periods(trend_from, max(earliest, scope.first - length), scope.first)
    return content.Periods(trend_from, scope.first, scope.first + timedelta(length.days // 2))


def _communities(reader: Reader, scope: Scope, periods: content.Periods) -> list[content.Community]:
    rows = reader.rows(content.Community, reporting.COMMUNITIES, scope, most=COMMUNITIES_SHOWN)
    communities, names = {_community_key(row): row for row in rows}, [row.community or "" for row in rows]
    for day in reader.rows(
        _CommunityDay, reporting.COMMUNITY_DAYS, replace(scope, first=periods.trend_from), names=names
    ):
        if community := communities.get(_community_key(day)):
            community.days.append(content.Counts(day.day, day.comments, day.scored, day.flagged))
    before = {"before_first": periods.before_from, "before_last": periods.after_from - timedelta(1)}
    after = replace(scope, first=periods.after_from)
    for change in reader.rows(content.Change, reporting.CHANGES, after, names=names, **before):
        if community := communities.get(_community_key(change)):
            community.change = change
    return rows


def _community_key(row: content.Community | content.Change | _CommunityDay) -> tuple[str, str]:
    return row.source, (row.community or "").lower()


def _models(reader: Reader, scope: Scope) -> list[content.ModelUse]:
    names = {
        row.model_id: Path(row.name).name for row in reader.rows(_ModelName, reporting.MODEL_NAMES, scope) if row.name
    }
    used = {
        (day.day, day.model_id, day.threshold)
        for day in day_health(reader.warehouse)
        if scope.first <= day.day <= scope.last and day.model_id and day.threshold is not None
    }
    days = Counter((model_id, threshold) for _, model_id, threshold in sorted(used))
    return [content.ModelUse(id, names.get(id), threshold, count) for (id, threshold), count in days.items()]


def _warnings(reader: Reader, scope: Scope) -> list[str]:
    warehouse, days = reader.warehouse, scope.asked
    found = []
    if stale := sum(day.state == "stale" for day in day_health(warehouse) if day.day in days):
        found.append(f"{stale:,} day(s) await scoring, so this page is behind. Run threadsift score.")
    if waiting := sum(day in days for _, day in unanalysed_days(warehouse)):
        found.append(f"Rates and incidents are behind the scores on {waiting:,} day(s). Run threadsift analyse.")
    latest = {run.job: run for run in past_runs(warehouse) if run.job in ("nightly", "run")}
    for job, run in latest.items():
        if run.outcome != "done":  # Its error is left out, as it may name a file or an account.
            found.append(f"The last threadsift {job} did not finish ({run.outcome}). See threadsift status.")
    return found + list(map(str, drift_warnings(warehouse)))
