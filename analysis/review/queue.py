"""The review queue: comments in order of urgency, with near copies folded into one row."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import asdict, dataclass, field
from functools import cache
from math import ceil

import pyarrow as pa

from threadsift.analysis.review.display import Comment, Display, shortened
from threadsift.features.text.word_classes import WORD_CLASSES
from threadsift.log import printable
from threadsift.schemas import TIME

LEAST_OVERLAP = 2 / 3  # Of two near copies' words together, the share that both have.
MOST_COPY_IDS = 1000  # They must fit in one cell of a spreadsheet.
LONGEST_IN_TERMINAL, LONGEST_PARENT_IN_TERMINAL = 600, 200
_NOT_WORDS = re.compile(r"(?i)https?://\S+|(?:@|\bu/)\S+|['’]")
_WORD, _REPEATED_LETTER = re.compile(r"[^\W\d_]+"), re.compile(r"(.)\1+")
_QUOTATION_MARK = re.compile(r'["“”„«»>]')
_OTHER_NEGATIONS = """aint wasnt werent doesnt didnt wont wouldnt shouldnt couldnt havent hasnt cannot neither nor
    hardly nicht kein keine keiner nie nunca ni nadie não nao nem değil degil hiç"""
# One of these can turn a text into its opposite: they say who is meant, deny it, or report it.
_STANCE_WORDS = " ".join(
    [*(WORD_CLASSES[name] for name in ("you", "self", "third person", "negation", "report")), _OTHER_NEGATIONS]
)

QUEUE = pa.schema(
    [
        ("source", pa.string()),
        ("comment_id", pa.string()),
        ("categories", pa.list_(pa.string())),
        ("score", pa.float64()),
        ("below_threshold", pa.bool_()),
        ("count", pa.int64()),
        *((name, pa.string()) for name in ("text", "author", "community", "status")),
        ("created_at", TIME),
        *((name, pa.string()) for name in ("parent_id", "parent_author", "parent_text", "thread_id", "thread_title")),
        ("url", pa.string()),
        ("incident_id", pa.string()),
        ("copy_ids", pa.list_(pa.string())),
    ]
)


@dataclass
class Entry:
    """The most urgent of some near copies, and the others."""

    comment: Comment
    words: frozenset[str]
    count: int = 1
    copy_ids: list[str] = field(default_factory=list)
    incident_id: str | None = None
    below_threshold: bool = False


def fold_copies(comments: Iterable[Comment], most: int) -> list[Entry]:
    """The first `most` entries. All of `comments` are read, since a late one may be a copy of an early one."""
    entries: list[Entry] = []
    index: dict[tuple[Hashable, str], list[int]] = defaultdict(list)
    for comment in comments:
        in_order = _words(comment.text or "")
        words = frozenset(in_order)
        scope = _scope(comment), _stance(comment.text or "", in_order)
        # Two sets that overlap enough share one of their first few words, in any fixed order (prefix filtering).
        first = sorted(words, key=lambda word: (-len(word), word))[: len(words) - ceil(LEAST_OVERLAP * len(words)) + 1]
        near = (entries[place] for place in sorted({at for word in first for at in index.get((scope, word), ())}))
        if entry := next((one for one in near if _overlap(words, one.words) >= LEAST_OVERLAP), None):
            entry.count += 1
            if len(entry.copy_ids) < MOST_COPY_IDS:
                entry.copy_ids.append(comment.comment_id)
        elif len(entries) < most:
            for word in first:
                index[scope, word].append(len(entries))
            entries.append(Entry(comment, words))
    return entries


def _words(text: str) -> list[str]:
    """Without case, punctuation, numbers, mentions, links or stretched letters. A text of none is its own word."""
    return _WORD.findall(_REPEATED_LETTER.sub(r"\1", _NOT_WORDS.sub("", text).casefold())) or [text]


def _stance(text: str, words: list[str]) -> Hashable:
    """What near copies must agree in exactly, since one decision covers them all."""
    turning = tuple(word for word in words if word in _stance_words())
    return turning, bool(_QUOTATION_MARK.search(text))


@cache
def _stance_words() -> frozenset[str]:
    return frozenset(_words(_STANCE_WORDS))


def _overlap(one: frozenset[str], other: frozenset[str]) -> float:
    return len(one & other) / len(one | other)


def _scope(comment: Comment) -> Hashable:
    """What copies must share. Two people in distress are two cases, as are threats in two threads."""
    categories = tuple(comment.categories or ())
    writer = (comment.author or comment.comment_id) if "distress" in categories else None
    thread = comment.thread_id if "threat" in categories else None
    return comment.source, (comment.community or "").lower(), comment.flagged, categories, writer, thread


def as_table(entries: list[Entry], display: Display) -> pa.Table:
    def row(entry: Entry) -> dict[str, object]:
        comment, parent = entry.comment, display.parent(entry.comment)
        return asdict(comment) | {
            "categories": comment.categories or [],
            "below_threshold": entry.below_threshold,
            "count": entry.count,
            "text": display.text(comment),
            "author": display.author(comment),
            "parent_author": parent and display.author(parent),
            "parent_text": display.text(parent) if parent and parent.text else None,
            "thread_title": display.title(comment.thread),
            "url": display.link(comment),
            "incident_id": entry.incident_id,
            "copy_ids": entry.copy_ids,
        }

    return pa.Table.from_pylist(list(map(row, entries)), QUEUE)


def as_text(entries: list[Entry], display: Display) -> str:
    """For a terminal, where the table's columns would be too narrow to read."""
    blocks = []
    for number, entry in enumerate(entries, 1):
        comment, parent = entry.comment, display.parent(entry.comment)
        facts = [
            "below threshold" if entry.below_threshold else ", ".join(comment.categories or ["flagged"]),
            f"score {comment.score:.2f}",
            f"{entry.count:,} near copies" if entry.count > 1 else None,
            f"{comment.source} {comment.comment_id}",
            comment.community,
            f"{comment.created_at:%Y-%m-%d %H:%M}",
            comment.status if comment.status != "visible" else None,
        ]
        lines = {
            "Text": _said(comment, display, LONGEST_IN_TERMINAL),
            "Parent": _said(parent, display, LONGEST_PARENT_IN_TERMINAL) if parent and parent.text else None,
            "Thread": display.title(comment.thread),
            "Link": display.link(comment),
            "Incident": entry.incident_id,
        }
        heading = _one_line(f"{number}. {' | '.join(filter(None, facts))}")
        blocks.append("\n".join([heading, *(f"   {name:9}{_one_line(line)}" for name, line in lines.items() if line)]))
    return "".join(f"{block}\n\n" for block in blocks)


def _said(comment: Comment, display: Display, longest: int) -> str:
    return f"{display.author(comment) or 'unknown'}: {shortened(display.text(comment), longest)}"


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())
