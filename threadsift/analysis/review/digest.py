"""Writes a night's alerts as one message, in plain text that no chat service reads as a mention, link or markup.

A night is a run of `threadsift nightly`, and the digest is its message. A backfill is newly stored items that are too
old to count as new. A watched list is a user's named list of patterns to look for. The judge is a language model that
gives a second opinion on comments.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date

from threadsift.analysis.review.display import shortened
from threadsift.log import printable

USUAL_TOPICS = ("failure", "threat", "distress", "incident")
LISTED_OF_KIND = 5  # The digest lists this many alerts of each kind, and only counts the others.
LONGEST_VALUE = 200
# These are the singular and plural headings of each kind of alert, in the digest's order.
# An alert about a watched list has the list's name as its kind, and takes the position of "watched".
_HEADINGS = {
    "failure": ("failed source or step", "failed sources or steps"),
    "doxxing": ("case of doxxing", "cases of doxxing"),
    "threat": ("likely threat", "likely threats"),
    "distress": ("comment of likely distress", "comments of likely distress"),
    "watched": ("watched match", "watched matches"),
    "identity_attack": ("likely identity attack", "likely identity attacks"),
    "sexual_harassment": ("case of likely sexual harassment", "cases of likely sexual harassment"),
    "insult": ("likely insult", "likely insults"),
    "incident": ("new incident", "new incidents"),
    "backfill": ("backfill", "backfills"),
    "rejected": ("comment that the judge rejected", "comments that the judge rejected"),
}
# Each service has its own markup and escapes, so the characters that any of them acts on give way to look-alikes.
_LOOK_ALIKES = str.maketrans("@<>[]`*~|&#\\/", "＠‹›［］ˋ∗∼∣＆＃∖∕")
_EMPHASIS = re.compile(r"(?<![^\W_])_|_(?![^\W_])")  # An underscore at the edge of a word starts or ends italics.
_HOST_DOT = re.compile(r"(?<=\w)\.(?=[^\W\d])")  # A dot within a word can make it a link.


@dataclass(frozen=True)
class Alert:
    """An alert is one thing to tell moderators about: a comment, an incident, a failure or a backfill."""

    kind: str
    source: str
    subject: str  # The id of a comment or an incident, the name of what failed, or what a backfill holds.
    day: date
    confirmed_as: tuple[str, ...] = ()  # The judge's categories.

    @property
    def is_comment(self) -> bool:
        """Returns whether the alert is about one comment, whose id is then its `subject`."""
        return self.kind not in ("failure", "incident", "backfill")


def safe_for_chat(text: str) -> str:
    """Returns the text shortened to one line, with look-alikes for the characters that could ping, link or format."""
    one_line = " ".join(printable(text).split())
    plain = shortened(one_line, LONGEST_VALUE).translate(_LOOK_ALIKES)
    plain = _EMPHASIS.sub("＿", plain)
    return _HOST_DOT.sub("․", plain)


def in_order(kinds: Iterable[str]) -> list[str]:
    """Returns the distinct kinds of alert, most serious first."""
    order = list(_HEADINGS)
    return sorted(set(kinds), key=lambda kind: (order.index(kind if kind in order else "watched"), kind))


def listed(alerts: list[Alert]) -> list[Alert]:
    """Returns the first few alerts of each kind. The digest only counts the others, so its length is bounded."""
    kinds = in_order(alert.kind for alert in alerts if alert.kind != "rejected")
    listed_alerts = []
    for kind in kinds:
        alerts_of_kind = [alert for alert in alerts if alert.kind == kind]
        listed_alerts.extend(alerts_of_kind[:LISTED_OF_KIND])
    return listed_alerts


def counted(counts: Mapping[str, int]) -> str:
    """Returns words such as "2 likely threats, 1 new incident"."""
    return ", ".join(f"{counts[kind]:,} {_heading(kind, counts[kind])}" for kind in in_order(counts) if counts[kind])


def _heading(kind: str, count: int) -> str:
    singular, plural = _HEADINGS.get(kind, (f"match of {safe_for_chat(kind)}", f"matches of {safe_for_chat(kind)}"))
    return singular if count == 1 else plural


def digest(alerts: list[Alert], lines: dict[Alert, str]) -> tuple[str, str]:
    """Returns the title and the body of the message. `lines` must describe each alert in `listed(alerts)`."""
    counts = Counter(alert.kind for alert in alerts)
    body = []
    for kind in in_order(counts):
        heading = counted({kind: counts[kind]})
        if kind == "rejected":
            body.append(f"{heading}, at the end of the queue.")
            continue
        body.append(f"{heading}:")
        body += [f"- {lines[alert]}" for alert in listed(alerts) if alert.kind == kind]
        if counts[kind] > LISTED_OF_KIND:
            body.append(f"- and {counts[kind] - LISTED_OF_KIND:,} more")
    days = [alert.day for alert in alerts if alert.kind not in ("failure", "backfill")]
    if days:
        body.append(f"To review: threadsift queue --from {min(days)} --to {max(days)}")
    return f"threadsift: {counted(counts)}", "\n".join(body)
