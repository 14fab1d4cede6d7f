"""Defines the data that the report's template shows.

People's names and ids are already in the form in which they are shown. Sources and communities are not:
`Report.source_names` and `Report.community_names` say how to show them.

A flag, or attack, is a comment that the model flagged. A turn is one comment as a conversation shows it. The judge is
a language model that gives a second opinion on comments.
"""

from collections import Counter
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from typing import Generic, TypeVar

from threadsift.analysis.report.conversation import Turn
from threadsift.analysis.report.filters import FilterChoice, FilterPlace
from threadsift.analysis.review.excerpts import TextPiece

Row = TypeVar("Row")
KIND_NAMES = {"pile_on": "Pile-on", "pursuit": "Pursuit", "feud": "Feud", "surge": "Surge"}


@dataclass(frozen=True)
class Counts:
    """An instance holds the numbers of comments on one day, or in the period that starts on that day."""

    day: date
    comments: int = 0
    scored: int = 0
    flagged: int = 0

    @property
    def rate(self) -> float | None:
        """Returns the share of the scored comments that were flagged, or None if none was scored."""
        return self.flagged / self.scored if self.scored else None


def sum_counts(first_day: date, days: list[Counts]) -> Counts:
    """Returns the total of some days' counts, as the counts of a period that starts on `first_day`."""
    return Counts(
        first_day,
        comments=sum(counts.comments for counts in days),
        scored=sum(counts.scored for counts in days),
        flagged=sum(counts.flagged for counts in days),
    )


@dataclass(frozen=True)
class Urgent:
    """An instance counts the comments of one urgent category: threats, or distress."""

    likely: int | None  # This is None if the model has no such category.
    dismissed: int  # A moderator or the judge dismissed these. They are not among `likely`.


@dataclass(frozen=True)
class Unread:
    """An instance counts the comments in one language that the model does not read."""

    language: str
    comments: int


@dataclass(frozen=True)
class Periods:
    """An instance holds the two adjacent ranges of days over which a source's communities are compared."""

    before_from: date
    after_from: date
    last: date

    @property
    def before_to(self) -> date:
        """Returns the last day of the earlier period."""
        return self.after_from - timedelta(1)


@dataclass
class SourceFigures:
    """An instance holds one source's daily counts, and how many of its comments await review."""

    source: str
    days: list[Counts]  # Only days that have comments are listed.
    periods: Periods
    waiting: int = 0

    @property
    def total(self) -> Counts:
        """Returns the counts summed over all the source's days."""
        return sum_counts(self.days[0].day, self.days)


@dataclass(frozen=True)
class RateChange:
    """An instance is the change in one community's flag rate between two periods, as a row of `compare_periods`."""

    source: str
    community: str | None
    scored_before: int
    scored_after: int
    rate_before: float
    rate_after: float
    change_low: float
    change_high: float
    trend: str
    clear_size: float | None  # If the change is clear, it is at least this large.


@dataclass
class CommunityFigures:
    """An instance holds one community's counts, flag rate and ranks."""

    source: str
    community: str | None
    comments: int
    scored: int
    flagged: int
    own_thresholds: str | None  # This is a JSON object of the thresholds that rules set for the community.
    low: float | None  # `low` and `high` are the ends of the flag rate's 95% interval.
    high: float | None
    by_flags: int  # `by_flags` and `by_rate` are its ranks among all the communities.
    by_rate: int
    among: int  # This is the number of communities that were ranked.
    change: RateChange | None = None


@dataclass
class Thread:
    """An instance is one of the threads that most need attention, with its strongest flag."""

    source: str
    thread_id: str
    flags: int
    people: int
    categories: list[str]
    day: date  # `day` and `comment_id` are those of the strongest flag.
    comment_id: str
    community: str | None = None
    title: str | None = None
    strongest: list[TextPiece] = field(default_factory=list)
    url: str | None = None


@dataclass
class Person:
    """An instance is one person in the report's list of the most attacked, or in that of the most attacking."""

    source: str
    person_key: str
    attacks: int
    others: int  # This counts the different people who attacked this person, or whom this person attacked.
    categories: list[str]
    name: str = ""


@dataclass
class ShownIncident:
    """An instance is one incident as the report shows it, with some of its attacks as a conversation."""

    incident_id: str
    source: str
    kind: str  # This is a key of `KIND_NAMES`.
    target_key: str | None
    author_keys: list[str]  # Only the first two are listed.
    people: int
    attacks: int
    threads: int
    started_at: datetime
    day: date
    categories: list[str] | None
    community: str | None  # Only a surge in a community has one.
    expected: float | None  # For a surge, this is the number of attacks that would be usual.
    communities: list[str | None]  # These are the communities in which its attacks were made.
    target: str = ""
    authors: list[str] = field(default_factory=list)
    turns: list[Turn] = field(default_factory=list)


@dataclass(frozen=True)
class QueueItem:
    """An item is one row of the review queue. It stands for `count` near copies of a comment."""

    turns: list[Turn]  # These are the parent, if it was found, and the comment.
    brief: list[TextPiece]
    count: int
    copy_ids: list[str]
    incident_id: str | None
    is_urgent: bool

    @property
    def comment(self) -> Turn:
        """Returns the turn of the queued comment itself, and not that of its parent."""
        return next(turn for turn in self.turns if not turn.is_context)


@dataclass(frozen=True)
class Filtered(Generic[Row]):
    """An instance is one row of a list, with the settings of the filters that show it."""

    row: Row
    choices: list[FilterChoice]
    is_extra: bool  # An extra row is shown only under a filter.


@dataclass(frozen=True)
class ShownRows(Generic[Row]):
    """An instance holds a list's rows on the page, and how many more there are under each setting of the filters."""

    rows: list[Filtered[Row]]
    left_out: Counter[FilterChoice]


@dataclass(frozen=True)
class Share:
    """A share is an estimated proportion, with the ends of its interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class LabelledSample:
    """An instance holds the estimates that one labelled sample gives for the comments that it was drawn from."""

    source: str | None
    community: str | None
    first_day: date
    last_day: date
    labelled: int
    prevalence: Share
    recall: Share | None = None
    labelled_by_model: int = 0


@dataclass(frozen=True)
class ModelUse:
    """An instance says how many days one model scored, and at which threshold."""

    model_id: str
    name: str | None
    threshold: float
    days: int


@dataclass(frozen=True)
class RunSummary:
    """An instance is one past run of a job, with its outcome and its counts."""

    job: str
    started_at: datetime
    outcome: str
    seconds: float | None
    records_in: int | None
    rejects: int | None
    scored: int | None


@dataclass(frozen=True)
class Report:
    """A report holds everything that the page shows about one range of days."""

    first: date
    last: date
    source: str | None
    community: str | None
    show_names: bool
    source_names: dict[str, str]  # This maps each source to the name that is shown.
    community_names: dict[FilterPlace, str]  # This maps each community to the name that is shown.
    places: list[FilterPlace]  # The filter offers these sources and communities.
    topics: list[str]
    warnings: list[str]
    sources: list[SourceFigures]
    threats: Urgent
    distress: Urgent
    unread: list[Unread]
    threads: list[Thread]
    targets: list[Person]
    attackers: list[Person]
    queue: ShownRows[QueueItem]
    incidents: ShownRows[ShownIncident]
    incident_count: int
    communities: list[CommunityFigures]
    changes: list[RateChange]  # These are the largest of the clear changes.
    samples: list[LabelledSample]
    models: list[ModelUse]
    runs: list[RunSummary]
