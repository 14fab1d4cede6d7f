"""Short stand-ins for names, the same on every report of a warehouse."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import pyarrow as pa

from threadsift.analysis.incidents.targets import NAME
from threadsift.analysis.privacy.people import person_keys

# What follows one of these is a name: a mention, a Reddit profile, or a link to a profile on Reddit, X or the Guardian.
_BEFORE_NAME = r"@|\bu/|\buser/(?:id/)?|\br/u\\?_|\b(?:twitter|x)\.com/(?!i/)"
NAMED = re.compile(rf"(?i)(?:{_BEFORE_NAME})(?=({NAME}))")  # A name may begin another's prefix, as in @u/name.
MAY_NAME = r"(?i)@|u/|user/|r/u|(twitter|x)\.com/"  # In every text that `NAMED` matches, and simple enough for Arrow.
SHORTEST_BARE_NAME = 3


def pseudonym(person_key: str) -> str:
    """It shows the start of the key, so that a query can find the person's other comments."""
    return f"user-{person_key[:8]}"


def names_in(text: str) -> set[str]:
    return {name.replace("\\", "") for name in NAMED.findall(text)}


def is_handle(name: str) -> bool:
    """Whether it could not be an ordinary word or number."""
    return not name.isdigit() and not (name.isalpha() and name[1:].islower())


@dataclass(frozen=True)
class Pseudonyms:
    source: str
    key: bytes
    known: Iterable[str]  # Names to replace even without an @ or u/.

    def key_of(self, name: str) -> str:
        return str(person_keys(self.source, pa.array([name.replace("\\", "")]), self.key)[0])

    def of(self, name: str) -> str:
        return pseudonym(self.key_of(name))

    def replacements(self, text: str) -> list[tuple[int, int, str]]:
        """The start, end and pseudonym of each name in a text, in order and without overlaps."""
        spans = [match.span(1) for match in NAMED.finditer(text)]
        folded = text.replace("\\", "").lower()
        for name in self.known:
            if len(name) >= SHORTEST_BARE_NAME and name.lower() in folded:
                spelled = re.escape(name).replace("_", r"\\?_")
                spans += (match.span() for match in re.finditer(rf"(?i)(?<![^\W_]){spelled}(?![^\W_])", text))
        found: list[tuple[int, int, str]] = []
        for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
            if not found or start >= found[-1][1]:
                found.append((start, end, self.of(text[start:end])))
        return found
