"""Chooses the rows of the review queue from comments in order of urgency, and folds near copies into one row.

Two comments are near copies if they share most of their words and have the same stance. A text's stance is its
pronouns, negations and words of reporting, and whether it quotes.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from functools import cache, lru_cache
from math import ceil
from typing import NamedTuple

from threadsift.analysis.review.display import Slot, StoredComment
from threadsift.features.text.word_classes import WORD_CLASSES

LEAST_OVERLAP = 2 / 3  # The words of two near copies have at least this Jaccard similarity.
MOST_COPY_IDS = 1000  # The ids of a row's copies must fit in one cell of a spreadsheet.
_NOT_WORDS = re.compile(r"(?i)https?://\S+|(?:@|\bu/)\S+|['’]")
_WORD = re.compile(r"[^\W\d_]+")
_REPEATED_LETTER = re.compile(r"(.)\1+")
_QUOTATION_MARK = re.compile(r'["“”„«»>]')
_OTHER_NEGATIONS = """aint wasnt werent doesnt didnt wont wouldnt shouldnt couldnt havent hasnt cannot neither nor
    hardly nicht kein keine keiner nie nunca ni nadie não nao nem değil degil hiç"""
# One of these can turn a text into its opposite: they say who is meant, deny it, or report it.
_STANCE_WORDS = " ".join(
    [*(WORD_CLASSES[name] for name in ("you", "self", "third person", "negation", "report")), _OTHER_NEGATIONS]
)


class Candidate(NamedTuple):
    """A candidate is a comment that may enter the queue, with only the fields that `fold_copies` needs."""

    number: int  # This is its position in the query's result.
    comment_id: str
    text: str
    kind: str  # A key of its source, community, topics and `Slot`, which decide whether the queue has room for it.
    scope: str  # A key of what near copies must share besides their words, such as their community and topics.


@dataclass
class Copies:
    """An instance is one group of near copies: the most urgent of them, and the ids of the others."""

    first: Candidate
    words: frozenset[str]
    count: int = 1
    copy_ids: list[str] = field(default_factory=list)


@dataclass
class Entry:
    """An entry is one row of the queue. It stands for `count` near copies of its comment."""

    comment: StoredComment
    count: int
    copy_ids: list[str]
    incident_id: str | None = None
    below_threshold: bool = False


class Turns:
    """An instance chooses the first `most` entries of the queue, with the communities taking turns (round robin).

    A candidate's `Slot` gives its section of the queue (`part`) and its community (`team`). The SQL query already
    orders the candidates round robin, but there each near copy uses up one of its community's turns. Here a group of
    copies takes only one turn.
    """

    def __init__(self, most: int) -> None:
        self._most = most
        self._turns_taken = Counter[Slot]()
        # This maps each admitted candidate's number to its position: its section, and its community's turn there.
        self._positions: dict[int, tuple[int, int]] = {}
        self._last_position = (0, 0)

    def admits(self, number: int, slot: Slot | None = None) -> bool:
        """Tells whether the candidate with this number may be among the first. Once refused, a slot stays refused."""
        slot = slot or Slot(part=0, team="")
        position = (slot.part, self._turns_taken[slot] + 1)
        if len(self._positions) < self._most:
            self._last_position = max(self._last_position, position)
        elif position >= self._last_position:
            return False
        self._turns_taken[slot] += 1
        self._positions[number] = position
        return True

    def first(self) -> list[int]:
        """Returns the numbers of the chosen candidates, in the order of the queue."""
        numbers = sorted(self._positions, key=lambda number: self._positions[number])
        return numbers[: self._most]


def fold_copies(candidates: Iterable[Candidate], admits: Callable[[Candidate], bool]) -> list[Copies]:
    """Returns the groups of near copies among the candidates.

    A candidate that is no copy of an earlier group starts a new one if `admits` accepts it. A kind that `admits` has
    refused is not offered to it again. All candidates are read even so, because a late one may be a copy.
    """
    groups: list[Copies] = []
    index_by_scope: dict[str, _CopyIndex] = {}
    refused_kinds: set[str] = set()
    for candidate in candidates:
        index = index_by_scope.get(candidate.scope)
        if index is None and candidate.kind in refused_kinds:
            continue
        wording = _Wording.of(candidate.text)
        group = index.group_of(wording) if index else None
        if group:
            group.count += 1
            if len(group.copy_ids) < MOST_COPY_IDS:
                group.copy_ids.append(candidate.comment_id)
        elif candidate.kind not in refused_kinds and admits(candidate):
            new_group = Copies(candidate, wording.words)
            groups.append(new_group)
            index_by_scope.setdefault(candidate.scope, _CopyIndex()).add(new_group, wording)
        else:
            refused_kinds.add(candidate.kind)
    return groups


class _Wording(NamedTuple):
    """A wording is what near copies are compared by: a text's set of words, and its stance."""

    words: frozenset[str]
    stance: Hashable

    @staticmethod
    def of(text: str) -> "_Wording":
        """Returns the wording of a text."""
        words = _words(text)
        return _Wording(frozenset(words), _stance(text, words))

    def rarest_words(self) -> list[str]:
        """Returns enough words that two near copies must have one of them in common (prefix filtering).

        It takes the longest words, because those tend to be rare.
        """
        count = len(self.words) - ceil(LEAST_OVERLAP * len(self.words)) + 1
        return sorted(sorted(self.words), key=len, reverse=True)[:count]


class _CopyIndex:
    """An index finds the group that a text is a near copy of, without comparing the text with every group."""

    def __init__(self) -> None:
        self._by_stance: dict[Hashable, dict[str, list[Copies]]] = {}

    def add(self, group: Copies, wording: _Wording) -> None:
        """Indexes a group under its wording's stance and each of its rarest words."""
        by_word = self._by_stance.setdefault(wording.stance, defaultdict(list))
        for word in wording.rarest_words():
            by_word[word].append(group)

    def group_of(self, wording: _Wording) -> Copies | None:
        """Returns the earliest group that the wording is a near copy of, if there is one."""
        by_word = self._by_stance.get(wording.stance)
        if by_word is None:
            return None
        groups_by_number = {}
        for word in wording.rarest_words():
            for group in by_word.get(word, ()):
                groups_by_number[group.first.number] = group
        for number in sorted(groups_by_number):
            group = groups_by_number[number]
            if _jaccard_similarity(wording.words, group.words) >= LEAST_OVERLAP:
                return group
        return None


def _words(text: str) -> list[str]:
    """Returns the words without case, punctuation, numbers, mentions, links or stretched letters.

    A text that has no words counts as one word itself.
    """
    if "/" in text or "@" in text:
        text_of_words = _NOT_WORDS.sub("", text)
    else:
        text_of_words = text.replace("'", "").replace("’", "")
    words = list(map(_unstretched, _WORD.findall(text_of_words.casefold())))
    return words or [text]


@lru_cache(2**16)
def _unstretched(word: str) -> str:
    """Collapses each run of one letter, so that "sooo" and "so" are the same word."""
    return _REPEATED_LETTER.sub(r"\1", word)


def _stance(text: str, words: list[str]) -> Hashable:
    """Returns the text's stance words in order, and whether it has a quotation mark.

    Near copies must agree in these exactly, because one decision covers them all.
    """
    stance_words = _stance_words()
    words_used = tuple([word for word in words if word in stance_words])
    return words_used, bool(_QUOTATION_MARK.search(text))


@cache
def _stance_words() -> frozenset[str]:
    return frozenset(_words(_STANCE_WORDS))


def _jaccard_similarity(words: frozenset[str], other_words: frozenset[str]) -> float:
    return len(words & other_words) / len(words | other_words)
