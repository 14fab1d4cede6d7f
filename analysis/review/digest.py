"""The night's digest of alerts, as plain text that no chat service takes for a mention, a link or markup."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from typing import Literal

from threadsift.analysis.review.display import shortened
from threadsift.log import printable

Topic = Literal["failure", "threat", "distress", "incident"]  # What an address can ask for.
Kind = Topic | Literal["backfill"]
LISTED_OF_KIND = 5
LONGEST_VALUE = 200
_HEADINGS: dict[str, str] = {
    "failure": "failed source or step",
    "threat": "likely threat",
    "distress": "comment of likely distress",
    "incident": "new incident",
    "backfill": "backfill",
}
_PLURALS: dict[str, str] = {"failure": "failed sources or steps", "distress": "comments of likely distress"}
# Each service has its own markup and escapes, so the characters that any of them acts on give way to look-alikes.
_LOOK_ALIKES = str.maketrans("@<>[]`*~|&#\\/", "＠‹›［］ˋ∗∼∣＆＃∖∕")
_EMPHASIS, _HOST_DOT = re.compile(r"(?<![^\W_])_|_(?![^\W_])"), re.compile(r"(?<=\w)\.(?=[^\W\d])")


@dataclass(frozen=True)
class Alert:
    kind: Kind
    source: str
    subject: str  # The id of a comment or an incident, the name of what failed, or what a backfill holds.
    day: date


def inert(text: str) -> str:
    """Somebody's words on one line, where they ping nobody and link nowhere."""
    plain = shortened(" ".join(printable(text).split()), LONGEST_VALUE).translate(_LOOK_ALIKES)
    return _HOST_DOT.sub("․", _EMPHASIS.sub("＿", plain))


def listed(alerts: list[Alert]) -> list[Alert]:
    """The first few of each kind. The digest only counts the others, so its length is bounded."""
    return [alert for kind in _HEADINGS for alert in [one for one in alerts if one.kind == kind][:LISTED_OF_KIND]]


def counted(counts: Mapping[str, int]) -> str:
    """Returns words such as "2 likely threats, 1 new incident"."""
    return ", ".join(
        f"{counts[kind]:,} {heading if counts[kind] == 1 else _PLURALS.get(kind, f'{heading}s')}"
        for kind, heading in _HEADINGS.items()
        if counts.get(kind)
    )


def digest(alerts: list[Alert], lines: dict[Alert, str]) -> tuple[str, str]:
    """The title and the body. `lines` describes each of `listed(alerts)`."""
    counts = Counter[str](alert.kind for alert in alerts)
    body = []
    for kind in filter(counts.get, _HEADINGS):
        body.append(f"{counted({kind: counts[kind]})}:")
        body += [f"- {lines[alert]}" for alert in listed(alerts) if alert.kind == kind]
        body += [f"- and {counts[kind] - LISTED_OF_KIND:,} more"] if counts[kind] > LISTED_OF_KIND else []
    if days := [alert.day for alert in alerts if alert.kind not in ("failure", "backfill")]:
        body.append(f"To review: threadsift queue --from {min(days)} --to {max(days)}")
    return f"threadsift: {counted(counts)}", "\n".join(body)
