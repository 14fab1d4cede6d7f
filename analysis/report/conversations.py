"""Comments as a reader sees them: after their parents, under pseudonyms, cut to length, with the evidence marked."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from typing import Any

from threadsift.analysis.privacy.pseudonyms import Pseudonyms, is_handle, names_in, pseudonym

Row = dict[str, Any]
MOST_CHARACTERS, MOST_OF_PARENT, LEAD_IN, MOST_OF_NAME = 900, 400, 200, 80
# These would reorder or hide the text around them.
_CONTROLS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


@dataclass(frozen=True)
class Turn:
    author: str
    community: str | None
    thread_id: str
    created_at: datetime
    pieces: list[tuple[str, bool]]  # The text, each piece with whether it is evidence. Empty if there is none.
    status: str
    score: float | None  # None for a parent that is shown as context.
    url: str | None


@dataclass(frozen=True)
class Speakers:
    """Everyone on a page. `comments` have their `parent`, `score` and `evidence`."""

    comments: Iterable[Row]
    key: bytes
    show_names: bool

    def conversation(self, attacks: list[Row]) -> list[Turn]:
        """Each attack after its parent, unless that has been shown already."""
        rows: dict[str, tuple[Row, bool]] = {}
        for attack in attacks:
            if attack["parent"]:
                rows.setdefault(attack["parent_id"], (attack["parent"], False))
            rows[attack["comment_id"]] = attack, True
        # A name that is also a word is replaced only where its owner takes part.
        known = self._handles | {name for _, name in _people(attacks)}
        return [self._turn(row, is_attack, known) for row, is_attack in rows.values()]

    def name(self, person_key: str) -> str:
        return self._names.get(person_key, pseudonym(person_key)) if self.show_names else pseudonym(person_key)

    @cached_property
    def _names(self) -> dict[str, str]:
        return {Pseudonyms(source, self.key, ()).key_of(name): _short(name) for source, name in _people(self.comments)}

    @cached_property
    def _handles(self) -> set[str]:
        return {name for _, name in _people(self.comments) if is_handle(name)}

    def _turn(self, row: Row, is_attack: bool, known: set[str]) -> Turn:
        names = Pseudonyms(row["source"], self.key, known)
        text, community, url = row["text"] or "", row["community"], row["url"] or ""
        replacements = [] if self.show_names else names.replacements(text)
        if not self.show_names and community and community.startswith("u_"):
            community = f"u_{names.of(community[2:])}"
        is_linked = re.match("(?i)https?://", url) and (self.show_names or not names.replacements(url))
        evidence = (row.get("evidence") or []) if is_attack else []
        return Turn(
            self.name(names.key_of(row["author"])) if row["author"] else "nobody known",
            community and _short(community),
            row["thread_id"],
            row["created_at"],
            _pieces(text, evidence, replacements, MOST_CHARACTERS if is_attack else MOST_OF_PARENT),
            row["status"],
            row.get("score") if is_attack else None,
            url if is_linked else None,
        )


def _people(comments: Iterable[Row]) -> set[tuple[str, str]]:
    """The source and name of everyone who wrote, or is named in, these comments and their parents."""
    rows = (row for comment in comments for row in (comment, comment["parent"]) if row)
    return {(row["source"], name) for row in rows for name in (row["author"], *names_in(row["text"] or "")) if name}


def _short(name: str) -> str:
    return _CONTROLS.sub(" ", name[:MOST_OF_NAME])


def _pieces(
    text: str, evidence: list[Row], replacements: list[tuple[int, int, str]], most: int
) -> list[tuple[str, bool]]:
    """Names are replaced before the text is cut, so that no half of one shows."""
    letters = list(_CONTROLS.sub(" ", text))
    for start, end, stand_in in replacements:
        letters[start:end] = [stand_in, *[""] * (end - start - 1)]
    marked = {place for span in evidence for place in range(span["start"], span["end"])}
    first = max(0, min(min(marked, default=0) - LEAD_IN, len(letters) - most))
    shown = [(letter, place in marked) for place, letter in enumerate(letters[first : first + most], first)]
    shown = [("… ", False)] * (first > 0) + shown + [(" …", False)] * (first + most < len(letters))
    return [("".join(letter for letter, _ in run), is_marked) for is_marked, run in groupby(shown, itemgetter(1))]
