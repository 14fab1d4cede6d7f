"""Prepares comments for a reader: it replaces names by pseudonyms, and marks the evidence.

Evidence is the parts of a text that made the model flag it, or that match one of the user's watched lists. The judge is
a language model that gives a second opinion on comments.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from datetime import date, datetime

from threadsift.analysis.privacy.accounts import Accounts
from threadsift.analysis.privacy.pseudonyms import NameFinder
from threadsift.analysis.review.excerpts import TextPiece, excerpt
from threadsift.schemas import COMMENTS

SourceAndId = tuple[str, str]  # A source, and the id of a comment or a thread.
LONGEST_TITLE = 200
LONGEST_NAME = 80
# Reddit's editor writes these for an empty paragraph or a final space.
BLANK_ENTITIES = re.compile(r"(?i)(?:&(?:amp;)?(?:#x200b|#8203|#x20|#32|#xa0|#160|nbsp);\n*)+")


@dataclass(frozen=True)
class EvidenceSpan:
    """A span is one range of characters in a comment's text that is evidence."""

    start: int
    end: int
    category: str | None = None  # This may also name a watched list. It is None for the evidence of `score`.


@dataclass(frozen=True)
class Slot:
    """A slot says in which section of the review queue a comment waits, and with which group it takes turns there."""

    part: int  # The section's number. The most urgent section comes first.
    # Within a section, comments are taken from each team in turn (round robin). A team is one source's community,
    # except that all threats and distress share one team.
    team: str


@dataclass(frozen=True)
class StoredComment:
    """An instance is one row of `comments`, with the model's verdict on it if that was read too."""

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
    evidence: list[EvidenceSpan] | None = None
    watched: list[str] | None = None
    opinion: list[str] | None = None  # These are the judge's categories. The list is empty if it rejected the comment.
    topics: list[str] | None = None  # These are the model's and the judge's categories, and the watched lists.
    probabilities: dict[str, float | None] | None = None  # The keys are categories.
    slot: Slot | None = None

    @property
    def key(self) -> SourceAndId:
        """Returns the pair that identifies the comment across sources."""
        return self.source, self.comment_id

    @property
    def thread(self) -> SourceAndId:
        """Returns the pair that identifies the comment's thread across sources."""
        return self.source, self.thread_id

    @property
    def decisive_spans(self) -> list[EvidenceSpan]:
        """Returns the evidence that an excerpt must show: that of the most serious category that has any."""
        evidence = self.evidence or []
        most_serious_first = ["threat", "distress", *(self.watched or ()), "identity_attack", "sexual_harassment", None]
        for category in most_serious_first:
            spans = [span for span in evidence if span.category == category]
            if spans:
                return spans
        return evidence


STORED_FIELDS = [column.name for column in fields(StoredComment) if column.name in COMMENTS.names]


class Display:
    """A display gives the texts, names, ids and links of some comments in the form in which a reader may see them.

    Unless `show_names` is set, people's names are hidden everywhere. The parents and opening posts that it should find
    must be among `comments`.
    """

    def __init__(
        self,
        comments: Iterable[StoredComment],
        authors: Mapping[SourceAndId, Iterable[str]],
        secret: bytes,
        show_names: bool,
        stored_names: Mapping[str, Iterable[str]] | None = None,
    ) -> None:
        """Collects the names to hide.

        `authors` has everyone who wrote in each thread, and `stored_names` has other authors of each source.
        A name that could be a word is replaced only in threads where its owner writes, and any other name everywhere.
        """
        self.comments = {comment.key: comment for comment in comments}
        self.show_names = show_names
        self._openings = {comment.thread: comment for comment in self.comments.values() if comment.kind == "post"}
        self._authors_by_thread: dict[SourceAndId, set[str]] = defaultdict(set)
        for thread, names in authors.items():
            self._authors_by_thread[thread] = set(names)
        names_by_source: dict[str, set[str]] = defaultdict(set)
        for source, names in (stored_names or {}).items():
            names_by_source[source] = set(names)
        for comment in self.comments.values():
            if comment.author:
                self._authors_by_thread[comment.thread].add(comment.author)
                names_by_source[comment.source].add(comment.author)
            mentions = NameFinder().find(comment.text or "")
            names_by_source[comment.source].update(mention.name for mention in mentions)
        self._accounts = Accounts(names_by_source, secret)
        self._finders: dict[SourceAndId, NameFinder] = {}

    def id(self, source: str, id: str) -> str:
        """Returns the id of a comment or a thread, or a key in its place if it holds a name."""
        return id if self.show_names else self._accounts.id(source, id)

    def key(self, source: str, id: str) -> str:
        """Returns the keyed hash that can stand in for an id."""
        return self._accounts.key(source, id)

    def community(self, source: str, name: str | None) -> str | None:
        """Returns a community's name, with a pseudonym for any account in it."""
        return name if self.show_names or not name else self._accounts.label(source, name)

    def source(self, name: str) -> str:
        """Returns a source's name, with a pseudonym for any account in it.

        A source is named after its file by default, and a file is often named after an account.
        """
        return name if self.show_names else self._accounts.label(name, name)

    def parent(self, comment: StoredComment) -> StoredComment | None:
        """Returns the comment that this one replies to, if it is among the comments."""
        return self.comments.get((comment.source, comment.parent_id or ""))

    def opening(self, thread: SourceAndId) -> StoredComment | None:
        """Returns the thread's opening post, if it is among the comments."""
        return self._openings.get(thread)

    def title(self, thread: SourceAndId) -> str | None:
        """Returns the first line of the thread's opening post, shortened."""
        opening = self.opening(thread)
        if not (opening and opening.text):
            return None
        first_line, _, _ = opening.text.partition("\n")
        return shortened(self.text(replace(opening, text=first_line)), LONGEST_TITLE)

    def author(self, comment: StoredComment) -> str | None:
        """Returns the author's pseudonym, or the name with `show_names`. Returns None if the author is unknown."""
        return self._shown_name(comment.source, comment.author) if comment.author else None

    def link(self, comment: StoredComment) -> str | None:
        """Returns the comment's URL, or None unless that is a web address that gives no name away."""
        url = comment.url or ""
        if not re.match("(?i)https?://", url) or self._name_replacements(comment, url):
            return None
        return url

    def text(self, comment: StoredComment) -> str:
        """Returns the whole text as one string, with pseudonyms for names unless `show_names` is set."""
        return "".join(piece.text for piece in self.pieces(comment))

    def pieces(self, comment: StoredComment) -> list[TextPiece]:
        """Returns the whole text with names replaced, split into pieces that are evidence and pieces that are not.

        Cut a text only after this step, so that no half of a name shows.
        """
        characters = self._shown_characters(comment)
        decisive_starts = {span.start for span in comment.decisive_spans}
        pieces = []
        position = 0
        for start, end in _merged_ranges(comment.evidence or []):
            is_decisive = any(start <= decisive_start < end for decisive_start in decisive_starts)
            pieces.append(TextPiece("".join(characters[position:start]), is_evidence=False))
            pieces.append(TextPiece("".join(characters[start:end]), is_evidence=True, is_decisive=is_decisive))
            position = end
        pieces.append(TextPiece("".join(characters[position:]), is_evidence=False))
        return [piece for piece in pieces if piece.text]

    def excerpt(self, comment: StoredComment, room: int) -> list[TextPiece]:
        """Returns up to `room` characters of the text, around its decisive evidence."""
        return excerpt(self.pieces(comment), room)

    def short_text(self, comment: StoredComment, room: int) -> str:
        """Returns the same as `excerpt`, as one string."""
        return "".join(piece.text for piece in self.excerpt(comment, room))

    def _shown_characters(self, comment: StoredComment) -> list[str]:
        """Returns what to show for each character of the stored text, so that the evidence's offsets still hold.

        A replacement takes the position of the first character that it replaces, and the others become empty strings.
        """
        text = comment.text or ""
        replacements = []
        for blank in BLANK_ENTITIES.finditer(text):
            replacements.append((blank.start(), blank.end(), "" if blank[0].endswith("\n") else " "))
        replacements += self._name_replacements(comment, text)
        characters = list(text)
        for start, end, replacement in replacements:
            characters[start:end] = [replacement] + [""] * (end - start - 1)
        return characters

    def _shown_name(self, source: str, name: str) -> str:
        return shortened(name, LONGEST_NAME) if self.show_names else self._accounts.pseudonym(source, name)

    def _name_replacements(self, comment: StoredComment, text: str) -> list[tuple[int, int, str]]:
        """Returns the start, end and pseudonym of each name in `text`, which is the comment's text or its URL."""
        if self.show_names:
            return []
        if comment.thread not in self._finders:
            source_finder = self._accounts.finder(comment.source)
            self._finders[comment.thread] = NameFinder(self._authors_by_thread[comment.thread], source_finder)
        mentions = self._finders[comment.thread].find(text)
        return [(start, end, self._shown_name(comment.source, name)) for start, end, name in mentions]


def shortened(text: str, longest: int) -> str:
    """Returns the text, or its first `longest` characters and an ellipsis if it is longer."""
    return text if len(text) <= longest else f"{text[:longest]}…"


def _merged_ranges(spans: list[EvidenceSpan]) -> list[tuple[int, int]]:
    """Returns the spans' starts and ends in order, with those that touch or overlap joined."""
    merged: list[tuple[int, int]] = []
    for start, end in sorted((span.start, span.end) for span in spans):
        if merged:
            last_start, last_end = merged[-1]
            if start <= last_end:
                merged[-1] = (last_start, max(end, last_end))
                continue
        merged.append((start, end))
    return merged
