"""Finds people's names in a text, and gives each a short pseudonym that is the same throughout a warehouse."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

import pyarrow as pa

from threadsift.analysis.privacy.common_words import is_common_word
from threadsift.analysis.privacy.people import person_keys
from threadsift.features.context.targets import bare_name
from threadsift.features.text.person_words import NAME
from threadsift.features.text.word_classes import WORD_CLASSES

# What follows one of these is a name: a mention, a Reddit profile, or a link to a profile on Reddit, X or the Guardian.
_BEFORE_NAME = r"@|\bu/|\buser/(?:id/)?|\br/u\\?_|(?<!pic\.)\b(?:twitter|x)\.com/(?!(?:i|hashtag|intent)/|search\?)"
NAMED = re.compile(rf"(?i)(?:{_BEFORE_NAME})(?=({NAME}))")  # A name may begin another's prefix, as in @u/name.
# This matches every text that `NAMED` matches, and is simple enough for Arrow's regular expressions.
MAY_NAME = r"(?i)@|u/|user/|r/u|(twitter|x)\.com/"
_APOSTROPHES = "'’‘ʼ`´"
_PLAIN_APOSTROPHES = str.maketrans(dict.fromkeys(_APOSTROPHES, "'"))
# This matches an e-mail address, or a mention such as @john.doe, @o'brien or @ann@example.social, without a final 's.
_LONG_NAME = re.compile(
    rf"(?i)(?<=@){NAME}(?:(?:[.@]|[{_APOSTROPHES}](?!s\b)){NAME})+|(?<![\w.+-])[\w.+-]{{1,64}}@[\w-]+(?:\.[\w-]+)+"
)
_WORD = re.compile(r"[^\W_]+")
_LONGEST_ORDINARY_NUMBER = 5
# A link's registered domain and the end of a picture link name no person. The matched group is never replaced.
_NO_NAME_IN_LINK = re.compile(
    r"(?i)(?:https?://|\bwww\.)(?:[\w-]+\.)*?([\w-]+(?:\.(?:co|com|org|ac|gov))?\.[a-z]+)(?!\.?[\w-])"
    r"|\b(pic\.(?:twitter|x)\.com/\w+)"
)
_MOST_PIECES = 6  # One name has at most this many runs of letters and digits.


class Mention(NamedTuple):
    """A mention is one place in a text where a person's name appears."""

    start: int
    end: int
    name: str  # For a known person, this is their own spelling rather than the text's.


def pseudonym(person_key: str) -> str:
    """Returns the name to show for a person. It holds the start of their key, so that a query can find their rows."""
    return f"user-{person_key[:8]}"


def key_of(source: str, name: str, secret: bytes) -> str:
    """Returns the keyed hash of one person's name."""
    return str(person_keys(source, pa.array([name]), secret)[0])


def is_handle(name: str) -> bool:
    """Returns whether the name could not be an ordinary word or number, nor a phrase such as "thank you"."""
    bare = bare_name(name)
    words = _WORD.findall(bare)
    if " " in bare:
        return not all(map(_is_ordinary, words))
    if bare.isdigit():
        return not _is_ordinary(bare)
    return len(bare) > 2 and not is_common_word(bare)


def spellings_in(text: str) -> set[str]:
    """Returns each stretch of the text that could be a name, in lower case and with plain apostrophes."""
    lower = text.lower().replace("\\_", "_").translate(_PLAIN_APOSTROPHES)
    return {lower[start:end] for start, end in name_spans(lower)}


def name_spans(text: str) -> list[tuple[int, int]]:
    """Returns the start and end of each stretch that could be a name. `-` and `_` may join its pieces or end it."""
    pieces = [piece.span() for piece in _WORD.finditer(text)]
    spans = []
    for index, (start, _) in enumerate(pieces):
        for _, end in pieces[index : index + _MOST_PIECES]:
            spans.append((start, end))
    return spans


class NameFinder:
    """A finder locates names in texts: mentions, links to profiles, and the `known` names even without an @ or u/."""

    def __init__(self, known: Iterable[str] = (), also: "NameFinder | None" = None, whole: bool = False) -> None:
        """Indexes the known names.

        `also` is a finder with more names, which several finders can share. A name such as "Ann Lee" is also found by
        each of its words alone. With `whole`, that holds only for those that could not be an ordinary word.
        """
        self._also = also
        # Each spelling is filed under its longest word, so a thread of many people costs no more for each text.
        self._by_word: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for name in sorted(known):
            for spelling in _spellings_of(name, whole):
                words = _WORD.findall(spelling.lower())
                if len(spelling) > 1 and words:
                    self._by_word[max(words, key=len)].append((spelling, name))

    def find(self, text: str) -> list[Mention]:
        """Returns the names in the text, in order and without overlaps.

        Of two that start together the longer wins, and then a known one.
        """
        protected_spans = [link.span(link.lastindex or 0) for link in _NO_NAME_IN_LINK.finditer(text)]
        candidates = []
        for mention in self._known_names(text):
            if not any(start <= mention.start < end for start, end in protected_spans):
                candidates.append(mention)
        candidates.extend(_marked_names(text))
        candidates.sort(key=lambda mention: (mention.start, -mention.end))

        mentions: list[Mention] = []
        for mention in candidates:
            if not mentions or mention.start >= mentions[-1].end:
                mentions.append(mention)
            elif mention.end > mentions[-1].end:
                mentions[-1] = mentions[-1]._replace(end=mention.end)
        return mentions

    def _known_names(self, text: str) -> Iterator[Mention]:
        """Yields each place where a known name appears. The places may overlap."""
        if self._also:
            yield from self._also._known_names(text)
        for word in dict.fromkeys(_WORD.findall(text.lower())):
            for spelling, name in self._by_word.get(word, ()):
                pattern = _name_pattern(spelling, is_whole=" " not in name or " " in spelling)
                if pattern:
                    for match in re.finditer(pattern, text):
                        yield Mention(match.start(), match.end(), name)


def _spellings_of(name: str, handles_only: bool) -> list[str]:
    """Returns the name without its prefix, and each capitalised word of a name that has several.

    With `handles_only`, such a word is left out if it could be an ordinary word.
    """
    bare = re.sub(r"^(?:@|/?u/)", "", name)
    parts = [part for part in bare.split() if part != bare and part.istitle() and part.isalpha()]
    if handles_only:
        parts = [part for part in parts if is_handle(part)]
    return [bare, *parts]


def _marked_names(text: str) -> Iterator[Mention]:
    """Yields the names that the text itself marks as such: mentions, links to profiles and e-mail addresses."""
    spans = [match.span(1) for match in NAMED.finditer(text)]
    spans += [match.span() for match in _LONG_NAME.finditer(text)]
    for start, end in spans:
        yield Mention(start, end, text[start:end].replace("\\", ""))


def _name_pattern(spelling: str, is_whole: bool) -> str | None:
    """Returns a regular expression for the ways to write a name, or None if it cannot be told from a word.

    A whole name matches in any letter case. One word of a longer name matches only with its capital.
    """
    if _is_ordinary(spelling):
        # Replacing an ordinary word everywhere would garble the text, and give the name away. So a name such as "Will"
        # matches only with its capital in mid-sentence.
        return rf"(?<=[a-z,] ){spelling}\b" if is_whole and spelling.istitle() else None
    variants = {"_": r"\\?_", " ": r"\s+"} | dict.fromkeys(_APOSTROPHES, f"[{_APOSTROPHES}]")
    letters = "".join(variants.get(letter, re.escape(letter)) for letter in spelling)
    flags = "(?i)" if is_whole else ""
    return rf"{flags}(?<![^\W_]){letters}(?![^\W_])"


def _is_ordinary(name: str) -> bool:
    """Returns whether a name is a short number, or a very common word such as "will" or "you"."""
    if name.isdigit():
        return len(name) <= _LONGEST_ORDINARY_NUMBER
    return name.isalpha() and name.lower() in _ordinary_words()


@cache
def _ordinary_words() -> frozenset[str]:
    """Returns English stop words, and the words of the model's word classes, such as pronouns and insults."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS  # It is slow to import, and seldom needed.

    return frozenset(ENGLISH_STOP_WORDS).union(*(words.split() for words in WORD_CLASSES.values()))
