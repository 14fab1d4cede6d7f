"""Comments as a reader sees them: names replaced by pseudonyms, and the evidence marked."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date, datetime
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from threadsift.analysis.privacy.pseudonyms import NameFinder, is_handle, key_of, pseudonym

Key = tuple[str, str]  # A source, and the id of a comment or a thread.
LONGEST_TITLE, LONGEST_NAME = 200, 80
# Reddit's editor writes these for an empty paragraph or a final space.
BLANK_ENTITIES = re.compile(r"(?i)(?:&(?:amp;)?(?:#x200b|#8203|#x20|#32|#xa0|#160|nbsp);\n*)+")


@dataclass(frozen=True)
class Span:
    start: int
    end: int


@dataclass(frozen=True)
class Comment:
    """A row of `comments`, with the model's verdict on it if that was read."""

    source: str
    comment_id: str
    thread_id: str
    parent_id: str | None
    kind: str
    community: str | None
    created_at: datetime
    day: date
    status: str
    author: str | None
    text: str | None
    url: str | None
    score: float | None = None
    flagged: bool | None = None
    categories: list[str] | None = None
    evidence: list[Span] | None = None

    @property
    def key(self) -> Key:
        return self.source, self.comment_id

    @property
    def thread(self) -> Key:
        return self.source, self.thread_id


class Piece(NamedTuple):
    text: str
    is_evidence: bool


class Display:
    """Shows some comments, their parents and their threads' opening posts, all of which are in `comments`."""

    def __init__(
        self, comments: Iterable[Comment], authors: Mapping[Key, Iterable[str]], secret: bytes, show_names: bool
    ) -> None:
        """`authors` has everyone who wrote in each thread."""
        self.comments = {comment.key: comment for comment in comments}
        self._secret, self.show_names = secret, show_names
        self._openings = {comment.thread: comment for comment in self.comments.values() if comment.kind == "post"}
        self._present: dict[Key, set[str]] = defaultdict(set, {thread: set(names) for thread, names in authors.items()})
        self._handles: dict[str, set[str]] = defaultdict(set)
        for comment in self.comments.values():
            names = {comment.author or "", *(found.name for found in NameFinder().find(comment.text or ""))} - {""}
            self._present[comment.thread] |= names
            # A name that could be a word is replaced only where its owner takes part, and any other everywhere.
            self._handles[comment.source].update(filter(is_handle, names))
        self._everywhere = {source: NameFinder(names) for source, names in self._handles.items()}
        self._finders: dict[Key, NameFinder] = {}

    def parent(self, comment: Comment) -> Comment | None:
        return self.comments.get((comment.source, comment.parent_id or ""))

    def opening(self, thread: Key) -> Comment | None:
        return self._openings.get(thread)

    def title(self, thread: Key) -> str | None:
        """The first line of the opening post."""
        opening = self.opening(thread)
        return shortened(self.text(opening).partition("\n")[0], LONGEST_TITLE) if opening and opening.text else None

    def author(self, comment: Comment) -> str | None:
        return self._name(comment.source, comment.author) if comment.author else None

    def link(self, comment: Comment) -> str | None:
        """None unless it is a web address that gives no name away."""
        url = comment.url or ""
        return url if re.match("(?i)https?://", url) and not self._pseudonyms(comment, url) else None

    def text(self, comment: Comment) -> str:
        return "".join(piece.text for piece in self.pieces(comment))

    def pieces(self, comment: Comment) -> list[Piece]:
        """The whole text. Cut it only afterwards, so that no half of a name shows."""
        letters = list(text := comment.text or "")
        blanks = [(*found.span(), "" if found[0].endswith("\n") else " ") for found in BLANK_ENTITIES.finditer(text)]
        for start, end, replacement in [*blanks, *self._pseudonyms(comment, text)]:
            letters[start:end] = [replacement, *[""] * (end - start - 1)]
        marked = {place for span in comment.evidence or [] for place in range(span.start, span.end)}
        runs = groupby(((letter, place in marked) for place, letter in enumerate(letters)), itemgetter(1))
        return [Piece("".join(letter for letter, _ in run), is_evidence) for is_evidence, run in runs]

    def _name(self, source: str, name: str) -> str:
        return shortened(name, LONGEST_NAME) if self.show_names else pseudonym(key_of(source, name, self._secret))

    def _pseudonyms(self, comment: Comment, text: str) -> list[tuple[int, int, str]]:
        if self.show_names:
            return []
        if comment.thread not in self._finders:
            self._finders[comment.thread] = NameFinder(self._present[comment.thread], self._everywhere[comment.source])
        found = self._finders[comment.thread].find(text)
        return [(start, end, self._name(comment.source, name)) for start, end, name in found]


def shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[:longest]}…"
