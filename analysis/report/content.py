"""What a report holds. Names in it are already pseudonyms, unless real ones were asked for."""

from dataclasses import dataclass, field
from datetime import date, datetime

from threadsift.analysis.report.conversation import Turn

KIND_NAMES = {"pile_on": "Pile-on", "pursuit": "Pursuit", "feud": "Feud"}


@dataclass(frozen=True)
class Counts:
    """Of one day, or of the period that starts on it."""

    day: date
    comments: int = 0
    scored: int = 0
    flagged: int = 0

    @property
    def rate(self) -> float | None:
        return self.flagged / self.scored if self.scored else None


@dataclass(frozen=True)
class Urgent:
    """Counts of comments. None where the model has no such category."""

    threat: int | None
    distress: int | None


@dataclass(frozen=True)
class Unread:
    language: str
    comments: int


@dataclass(frozen=True)
class Change:
    """A row of `compare_periods`."""

    source: str
    community: str | None
    change: float | None
    change_low: float | None
    change_high: float | None
    trend: str | None


@dataclass
class Community:
    source: str
    community: str | None
    comments: int
    scored: int
    flagged: int
    low: float | None  # The flag rate's 95% interval.
    high: float | None
    by_flags: int  # Its rank among all the communities.
    by_rate: int
    among: int
    days: list[Counts] = field(default_factory=list)
    change: Change | None = None


@dataclass
class Thread:
    source: str
    thread_id: str
    flags: int
    people: int
    categories: list[str]
    day: date  # Of its latest flag, `comment_id`.
    comment_id: str
    community: str | None = None
    title: str | None = None
    url: str | None = None


@dataclass
class Person:
    source: str
    person_key: str
    attacks: int
    others: int
    categories: list[str]
    communities: list[str | None]
    name: str = ""


@dataclass
class Incident:
    incident_id: str
    source: str
    kind: str
    target_key: str
    author_keys: list[str]
    attacks: int
    threads: int
    started_at: datetime
    day: date
    categories: list[str] | None
    among: int
    target: str = ""
    authors: list[str] = field(default_factory=list)  # The first two.
    turns: list[Turn] = field(default_factory=list)


@dataclass(frozen=True)
class QueueItem:
    turns: list[Turn]  # The parent, if it was found, and the comment.
    count: int
    incident_id: str | None

    @property
    def comment(self) -> Turn:
        return next(turn for turn in self.turns if not turn.is_context)


@dataclass(frozen=True)
class ModelUse:
    model_id: str
    name: str | None
    threshold: float
    days: int


@dataclass(frozen=True)
class RunSummary:
    job: str
    started_at: datetime
    outcome: str
    seconds: float | None
    records_in: int | None
    rejects: int | None
    scored: int | None


@dataclass(frozen=True)
class Periods:
    """The days that the communities' trends are drawn and compared over."""

    trend_from: date
    before_from: date
    after_from: date


@dataclass(frozen=True)
class Report:
    first: date
    last: date
    community: str | None
    show_names: bool
    warnings: list[str]
    days: list[Counts]
    urgent: Urgent
    unread: list[Unread]
    threads: list[Thread]
    targets: list[Person]
    attackers: list[Person]
    queue: list[QueueItem]
    left_out: int  # Comments that await review beyond the queue shown.
    incidents: list[Incident]
    incident_count: int
    communities: list[Community]
    periods: Periods
    models: list[ModelUse]
    runs: list[RunSummary]
