"""The review queue: comments in order of urgency, with near copies folded into one row."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from functools import cache
from math import ceil

from threadsift.analysis.review.display import Comment, Key, Slot
from threadsift.features.text.word_classes import WORD_CLASSES

LEAST_OVERLAP = 2 / 3  # Of two near copies' words together, the share that both have.
MOST_COPY_IDS = 1000  # They must fit in one cell of a spreadsheet.
_NOT_WORDS = re.compile(r"(?i)https?://\S+|(?:@|\bu/)\S+|['’]")
_WORD, _REPEATED_LETTER = re.compile(r"[^\W\d_]+"), re.compile(r"(.)\1+")
_QUOTATION_MARK = re.compile(r'["“”„«»>]')
_OTHER_NEGATIONS = """aint wasnt werent doesnt didnt wont wouldnt shouldnt couldnt havent hasnt cannot neither nor
    hardly nicht kein keine keiner nie nunca ni nadie não nao nem değil degil hiç"""
# One of these can turn a text into its opposite: they say who is meant, deny it, or report it.
_STANCE_WORDS = " ".join(
    [*(WORD_CLASSES[name] for name in ("you", "self", "third person", "negation", "report")), _OTHER_NEGATIONS]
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


class Turns:
    """Chooses the first `most` entries of a queue in which teams take turns.

    Copies use up no turn. So a team with many of them falls behind in the order of the query, and catches up here.
    """

    def __init__(self, most: int) -> None:
        self._most = most
        self._taken = Counter[Slot]()
        self._places: dict[Key, tuple[int, int]] = {}
        self._last = (0, 0)

    def admits(self, comment: Comment) -> bool:
        slot = comment.slot or Slot(0, "")
        place = slot.part, self._taken[slot] + 1
        if len(self._places) < self._most:
            self._last = max(self._last, place)
        elif place >= self._last:
            return False
        self._taken[slot] += 1
        self._places[comment.key] = place
        return True

    def first(self, entries: list[Entry]) -> list[Entry]:
        admitted = [entry for entry in entries if entry.comment.key in self._places]
        return sorted(admitted, key=lambda entry: self._places[entry.comment.key])[: self._most]


def fold_copies(comments: Iterable[Comment], admits: Callable[[Comment], bool]) -> list[Entry]:
    """Makes an entry of each comment that is admitted and is no copy. All are read, as a late one may be a copy."""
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
        elif admits(comment):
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
    topics = frozenset(comment.topics or ())
    writer = (comment.author or comment.comment_id) if "distress" in topics else None
    thread = comment.thread_id if "threat" in topics else None
    # Copies may differ in their numbers, but two phone numbers are two cases.
    spans = (span for span in comment.evidence or () if span.category in (comment.watched or ()))
    matches = frozenset((comment.text or "")[span.start : span.end] for span in spans)
    place = comment.source, (comment.community or "").lower()
    return place, comment.flagged, topics, comment.slot, writer, thread, matches
