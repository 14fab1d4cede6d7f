"""Takes forgotten people and comments out of rows, knowing them only by keyed hashes."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from threadsift.analysis.privacy.people import keyed, keys_as_spelled, person_keys
from threadsift.analysis.privacy.pseudonyms import MAY_NAME, NAMED
from threadsift.features.compiled import Array
from threadsift.features.text.person_words import NAME
from threadsift.schemas import FORGOTTEN, with_columns

ANY_SOURCE = "*"
PERSON, COMMENT = "person", "comment"
NAMING = "naming"  # Somebody else's comment that names a forgotten person without an @ or u/.
MOST_WORDS = 4  # In a name such as Marigold Thorn or j.doe.
_MAY_HOLD_NAMES = ["text", "url", "community"]
_WORD = re.compile(NAME)
# Where forums put a name in an address, beyond the sites that `NAMED` knows.
_BEFORE_NAME_IN_LINK = r"/~|/(?:users|members?|profiles?|people|authors?|channel)/|[?&](?:user|username|author|u)="
_IN_LINK = re.compile(rf"(?i)(?:{_BEFORE_NAME_IN_LINK})(?=({NAME}))")
_MAY_NAME = f"{MAY_NAME}|{_BEFORE_NAME_IN_LINK}"
# A bare word is taken for a name only if it could not be an ordinary word or number.
_LETTER, _DIGIT_OR_UNDERSCORE = re.compile(r"[^\W\d_]"), re.compile(r"[\d_]")


def comment_keys(rows: pa.Table, key: bytes) -> pa.Array:
    return keyed(pc.binary_join_element_wise(rows["source"], rows["comment_id"], "/"), key)


def entries(kind: str, keys: pa.Array) -> pa.Table:
    return pa.table([pa.repeat(kind, len(keys)), keys], FORGOTTEN)


@dataclass(frozen=True)
class Erasure:
    forgotten: pa.Table
    key: bytes
    owners_of: Callable[[pa.ChunkedArray], pa.ChunkedArray]  # The person whom each community names, or NULL.

    def find(self, comments: pa.Table, name: str | None) -> pa.Table:
        """The entries for `forgotten` that follow from those it has: each comment by a person in it, or naming one.

        Comments are listed too because a later dump may hold the same text under a deleted account.
        """
        theirs = comments.filter(self._is_person(comments["source"], comments["author"]))
        # Days that format 1 scored know a person by the name as it was stored, such as with its @.
        spelled = pc.unique(keys_as_spelled(theirs["source"], theirs["author"], self.key))
        found = [entries(COMMENT, comment_keys(theirs, self.key)), entries(PERSON, spelled)]
        if name:
            pattern = re.escape(name).replace("_", r"\\?_")
            for column in _MAY_HOLD_NAMES:
                naming = comments.filter(pc.match_substring_regex(comments[column], pattern, ignore_case=True))
                found.append(entries(NAMING, comment_keys(naming, self.key)))
        return pa.concat_tables(found)

    def from_comments(self, rows: pa.Table) -> pa.Table:
        rows = self.without_theirs(rows)
        is_owner = self._is_person(rows["source"], self.owners_of(rows["community"]))
        rows = with_columns(rows, {"community": pc.if_else(is_owner, None, rows["community"])})
        return self._without_names(rows, _MAY_HOLD_NAMES)

    def from_scores(self, rows: pa.Table) -> pa.Table:
        rows = self.without_comments(rows)
        is_target = self._listed(PERSON, rows["target_key"])
        cleared = {name: pc.if_else(is_target, None, rows[name]) for name in ("target_key", "target_by")}
        return self._without_names(with_columns(rows, cleared), ["community"])

    def without_theirs(self, comments: pa.Table) -> pa.Table:
        return comments.filter(~(self._is_person(comments["source"], comments["author"]) | self._is_comment(comments)))

    def without_comments(self, rows: pa.Table) -> pa.Table:
        return rows.filter(~self._is_comment(rows))

    def _without_names(self, rows: pa.Table, columns: list[str]) -> pa.Table:
        is_naming, blanked = self._listed(NAMING, comment_keys(rows, self.key)), {}
        for column in columns:
            values = rows[column].combine_chunks()
            to_search = is_naming | np.array(pc.match_substring_regex(values, _MAY_NAME).fill_null(False))
            to_search &= np.array(values.is_valid())
            found = self._blanked(rows["source"].filter(to_search), values.filter(to_search), is_naming[to_search])
            blanked[column] = pc.replace_with_mask(values, to_search, found)
        return with_columns(rows, blanked)

    def _blanked(self, sources: pa.ChunkedArray, values: pa.Array, is_naming: Array) -> pa.Array:
        """A name gives way to as many underscores, so that evidence offsets hold."""
        texts = values.to_pylist()
        spans = [(row, *span) for row, text in enumerate(texts) for span in _possible_names(text, is_naming[row])]
        sources = sources.take(pa.array([row for row, _, _ in spans], pa.int64()))
        spelled = pa.array([unquote(texts[row][start:end].replace("\\", "")) for row, start, end in spans], pa.string())
        for row, start, end in (spans[at] for at in np.flatnonzero(self._is_person(sources, spelled))):
            texts[row] = texts[row][:start] + "_" * (end - start) + texts[row][end:]
        return pa.array(texts, pa.string())

    def _is_person(self, sources: pa.ChunkedArray, names: pa.Array | pa.ChunkedArray) -> Array:
        here, anywhere = (self._listed(PERSON, person_keys(scope, names, self.key)) for scope in (sources, ANY_SOURCE))
        return np.asarray(here | anywhere)

    def _is_comment(self, rows: pa.Table) -> Array:
        """Format 1 could list an id for any source."""
        anywhere = with_columns(rows, {"source": pa.repeat(ANY_SOURCE, len(rows))})
        return np.asarray(
            self._listed(COMMENT, comment_keys(rows, self.key))
            | self._listed(COMMENT, comment_keys(anywhere, self.key))
        )

    def _listed(self, kind: str, keys: pa.Array | pa.ChunkedArray) -> Array:
        listed = self.forgotten.filter(pc.field("kind") == kind)["key"].combine_chunks()
        return np.array(pc.is_in(keys, listed), bool)


def _possible_names(text: str, with_handles: bool) -> Iterator[tuple[int, int]]:
    """Starts and ends. A hash doesn't tell how many words a name has, so each length is tried."""
    for start in (mention.start(1) for mention in chain(NAMED.finditer(text), _IN_LINK.finditer(text))):
        if text[start : start + 2].lower() == "u/":  # As in @u/name, whose name has a mention of its own.
            continue
        yield from ((start, word.end()) for word in islice(_WORD.finditer(text, start), MOST_WORDS))
    if with_handles:
        words = _WORD.finditer(text)
        yield from (word.span() for word in words if _LETTER.search(word[0]) and _DIGIT_OR_UNDERSCORE.search(word[0]))
