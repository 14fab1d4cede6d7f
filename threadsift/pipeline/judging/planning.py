"""Chooses the comments that the judge (a language model) is asked about, within the budget `max_comments`.

Comments with the same text in the same community are copies, and share one question. An opinion is current if it comes
from the configured judge and the present prompt.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from itertools import groupby
from operator import itemgetter

import pyarrow as pa

from threadsift.analysis.judging.prompt import Prompt, prompt_for, prompt_hash
from threadsift.analysis.review.display import SourceAndId, StoredComment
from threadsift.pipeline.judging.asking import Answer, JudgeOutcome
from threadsift.pipeline.judging.edits import text_keys
from threadsift.pipeline.judging.settings import JudgeSettings
from threadsift.pipeline.review.candidates import Candidates
from threadsift.pipeline.review.reader import ReviewReader
from threadsift.rules import RuleBook
from threadsift.schemas import OPINIONS, select_fields
from threadsift.tables.layout import SourceDay
from threadsift.tables.queries import judging as queries
from threadsift.tables.queries.scope import Scope
from threadsift.tables.warehouse import Warehouse

SAME_NIGHT = timedelta(hours=12)  # An answer this recent counts against the budget, so a rerun spends nothing more.
# A day is offered to the judge for this long after it was scored, in case the server was down at first.
RECENTLY_SCORED = timedelta(hours=48)
CANDIDATES_PER_QUESTION = 10  # More comments are read than the budget allows questions, as some will be copies.
CopyKey = tuple[str, str, str]  # A source, a community in lower case, and the keyed hash of a text.


@dataclass
class Question:
    """An instance is one text to have an opinion on, with the comments that are copies of it."""

    text_key: str
    prompt_hash: str
    comments: list[StoredComment] = field(default_factory=list)  # Only the copies that have no current opinion.
    known_answer: Answer | None = None  # What the judge has said of another copy.


@dataclass(frozen=True)
class Plan:
    """An instance is the work of one judging step: what to ask, and which stored answers to copy."""

    to_ask: list[Question]
    prompts: list[Prompt]  # One for each of `to_ask`.
    answered: list[Question]  # New copies of what the judge has answered.
    to_replace: set[SourceAndId]  # The comments among them that have an opinion from another judge or prompt.


@dataclass(frozen=True)
class _StoredOpinion:
    """An instance is a row of the table `opinions`."""

    source: str
    comment_id: str
    day: date
    community: str | None
    outcome: JudgeOutcome
    categories: list[str] | None
    judge: str
    prompt_hash: str
    text_key: str
    asked_at: datetime


def recent_days(warehouse: Warehouse, most_of_source: int | None = None) -> set[SourceDay]:
    """Returns each source's newest day up to today, and its days that were scored lately.

    If `most_of_source` is given, it takes only that many of each source's lately scored days, the newest first.
    """
    since = datetime.now(UTC) - RECENTLY_SCORED
    today = datetime.now(UTC).date()
    slices = warehouse.table("scores").days
    chosen: set[SourceDay] = set()
    for _, source_days in groupby(sorted(slices, reverse=True), itemgetter(0)):
        newest_first = list(source_days)
        scored_lately = [source_day for source_day in newest_first if (slices[source_day].scored_at or since) > since]
        up_to_today = [(source, day) for source, day in newest_first if day <= today]
        chosen.update(scored_lately[:most_of_source])
        chosen.update(up_to_today[:1])
    return chosen


def plan_questions(reader: ReviewReader, judge: JudgeSettings, rules: RuleBook, days: Collection[SourceDay]) -> Plan:
    """Returns what to ask the judge about these days. Closed days, whose text has expired, are passed over."""
    slices = reader.warehouse.table("comments").days
    open_days = [source_day for source_day in days if source_day in slices and not slices[source_day].closed]
    if not open_days:
        return Plan(to_ask=[], prompts=[], answered=[], to_replace=set())
    scope = Scope(min(day for _, day in open_days), max(day for _, day in open_days))

    opinions = reader.rows(_StoredOpinion, queries.STORED, scope)
    current_opinions = [
        opinion
        for opinion in opinions
        if opinion.prompt_hash == prompt_hash(_policy_for(rules, opinion)) and opinion.judge == judge.model
    ]
    night_start = datetime.now(UTC) - SAME_NIGHT
    earlier_opinions = [opinion for opinion in current_opinions if opinion.asked_at < night_start]
    candidates = _candidates(reader, scope, open_days, earlier_opinions, judge)
    questions = _group_into_questions(candidates, current_opinions, night_start, judge, rules, reader.warehouse.key())

    to_ask = [question for question in questions if not question.known_answer]
    answered = [question for question in questions if question.known_answer]
    asked_about = [question.comments[0] for question in to_ask]
    display = reader.display(asked_about, show_names=False)
    prompts = [prompt_for(comment, display, _policy_for(rules, comment)) for comment in asked_about]
    getting_opinion = {comment.key for question in questions for comment in question.comments}
    having_opinion = {(opinion.source, opinion.comment_id) for opinion in opinions}
    return Plan(to_ask, prompts, answered, to_replace=getting_opinion & having_opinion)


def _group_into_questions(
    candidates: list[StoredComment],
    current_opinions: list[_StoredOpinion],
    night_start: datetime,
    judge: JudgeSettings,
    rules: RuleBook,
    secret: bytes,
) -> list[Question]:
    """Returns a question for each distinct text that has a copy without a current opinion, until the budget is spent.

    A text that the judge has already answered is included even if the budget is spent. It counts against the budget
    only if that answer was asked for since `night_start`.
    """
    opinion_by_copy_key = {_copy_key(opinion, opinion.text_key): opinion for opinion in current_opinions}
    having_current_opinion = {(opinion.source, opinion.comment_id) for opinion in current_opinions}
    questions: dict[CopyKey, Question] = {}
    spent = 0
    keys = text_keys([comment.text for comment in candidates], secret)
    for comment, text_key in zip(candidates, keys, strict=True):
        copy_key = _copy_key(comment, text_key)
        if copy_key not in questions:
            known = opinion_by_copy_key.get(copy_key)
            if known is None and spent == judge.max_comments:
                continue
            is_free = known is not None and known.asked_at < night_start
            if not is_free:
                spent = min(judge.max_comments, spent + 1)
            answer = Answer(known.outcome, known.categories) if known else None
            questions[copy_key] = Question(text_key, prompt_hash(_policy_for(rules, comment)), known_answer=answer)
        if comment.key not in having_current_opinion:
            questions[copy_key].comments.append(comment)
    return [question for question in questions.values() if question.comments]


def _candidates(
    reader: ReviewReader, scope: Scope, days: list[SourceDay], settled: list[_StoredOpinion], judge: JudgeSettings
) -> list[StoredComment]:
    """Returns the days' comments that a second opinion is worth most on, best first, without the `settled` ones.

    `settled` has the opinions that need not be asked for again. Possible threats get half the budget.
    """
    day_rows = [{"source": source, "day": day} for source, day in days]
    reader.connection.register(
        "days_to_judge", pa.Table.from_pylist(day_rows, select_fields(OPINIONS, "source", "day"))
    )
    settled_rows = [vars(opinion) for opinion in settled]
    reader.connection.register(
        "settled", pa.Table.from_pylist(settled_rows, select_fields(OPINIONS, "source", "comment_id"))
    )
    limits = {
        "most": CANDIDATES_PER_QUESTION * judge.max_comments + 10_000,
        "most_urgent": (judge.max_comments + 1) // 2,
    }
    return Candidates(reader, queries.CANDIDATES, scope, **limits).comments()


def _policy_for(rules: RuleBook, row: StoredComment | _StoredOpinion) -> str:
    """Returns the policy of the row's community, which is part of the prompt."""
    return rules.local(row.source, row.community).policy


def _copy_key(row: StoredComment | _StoredOpinion, text_key: str) -> CopyKey:
    return row.source, (row.community or "").lower(), text_key
