"""Takes forgotten people and comments out of rows, knowing them only by keyed hashes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from threadsift.analysis.incidents.targets import NAME
from threadsift.analysis.privacy.people import keyed, person_keys
from threadsift.analysis.privacy.pseudonyms import MAY_NAME, NAMED
from threadsift.features.compiled import Array
from threadsift.schemas import FORGOTTEN, with_columns

ANY_SOURCE = "*"
PERSON, COMMENT = "person", "comment"
NAMING = "naming"  # Somebody else's comment that names a forgotten person without an @ or u/.
MOST_WORDS = 4  # In a name such as Marigold Thorn or j.doe.
_WORD = re.compile(NAME)
# A bare word is taken for a name only if it could not be an ordinary word or number.
_HANDLE = re.compile(rf"(?<![\w-])(?=[\w\\-]*[^\W\d_])(?=[\w\\-]*[\d_]){NAME}")


def comment_keys(rows: pa.Table, key: bytes) -> pa.Array:
    return keyed(pc.binary_join_element_wise(rows["source"], rows["comment_id"], "/"), key)


def entries(kind: str, keys: pa.Array) -> pa.Table:
    return pa.table([pa.repeat(kind, len(keys)), keys], FORGOTTEN)


@dataclass(frozen=True)
class Erasure:
    forgotten: pa.Table
    key: bytes

    def find(self, comments: pa.Table, name: str | None) -> pa.Table:
        """The entries for `forgotten` that follow from those it has: each comment by a person in it, or naming one.

        Comments are listed too because a later dump may hold the same text under a deleted account.
        """
        theirs = self._is_person(comments["source"], comments["author"]) | self._is_comment(comments)
        found = [entries(COMMENT, comment_keys(comments.filter(theirs), self.key))]
        if name:
            spelled = re.escape(name).replace("_", r"\\?_")
            naming = comments.filter(pc.match_substring_regex(comments["text"], spelled, ignore_case=True))
            found.append(entries(NAMING, comment_keys(naming, self.key)))
        return pa.concat_tables(found)

    def from_comments(self, rows: pa.Table) -> pa.Table:
        rows = rows.filter(~(self._is_person(rows["source"], rows["author"]) | self._is_comment(rows)))
        texts = rows["text"].combine_chunks()
        is_naming = self._listed(NAMING, comment_keys(rows, self.key))
        to_search = is_naming | np.array(pc.match_substring_regex(texts, MAY_NAME).fill_null(False))
        to_search &= np.array(texts.is_valid())
        blanked = self._blanked(rows.filter(to_search), is_naming[to_search])
        return self._without_profiles(with_columns(rows, {"text": pc.replace_with_mask(texts, to_search, blanked)}))

    def from_scores(self, rows: pa.Table) -> pa.Table:
        rows = self.without_comments(rows)
        is_target = self._listed(PERSON, rows["target_key"])
        cleared = {name: pc.if_else(is_target, None, rows[name]) for name in ("target_key", "target_by")}
        return self._without_profiles(with_columns(rows, cleared))

    def without_comments(self, rows: pa.Table) -> pa.Table:
        return rows.filter(~self._is_comment(rows))

    def _blanked(self, rows: pa.Table, is_naming: Array) -> pa.Array:
        """A name gives way to as many underscores, so that evidence offsets hold."""
        texts = rows["text"].to_pylist()
        spans = [(row, *span) for row, text in enumerate(texts) for span in _possible_names(text, is_naming[row])]
        sources = rows["source"].take(pa.array([row for row, _, _ in spans], pa.int64()))
        spelled = pa.array([texts[row][start:end].replace("\\", "") for row, start, end in spans], pa.string())
        for row, start, end in (spans[at] for at in np.flatnonzero(self._is_person(sources, spelled))):
            texts[row] = texts[row][:start] + "_" * (end - start) + texts[row][end:]
        return pa.array(texts, pa.string())

    def _without_profiles(self, rows: pa.Table) -> pa.Table:
        """A Reddit profile is a community named `u_` and its owner."""
        communities = rows["community"]
        owners = pc.if_else(pc.starts_with(communities, "u_"), pc.utf8_slice_codeunits(communities, 2), None)
        return with_columns(rows, {"community": pc.if_else(self._is_person(rows["source"], owners), None, communities)})

    def _is_person(self, sources: pa.ChunkedArray, names: pa.Array | pa.ChunkedArray) -> Array:
        here, anywhere = (self._listed(PERSON, person_keys(scope, names, self.key)) for scope in (sources, ANY_SOURCE))
        return np.asarray(here | anywhere)

    def _is_comment(self, rows: pa.Table) -> Array:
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
    for start in (mention.start(1) for mention in NAMED.finditer(text)):
        yield from ((start, word.end()) for word in islice(_WORD.finditer(text, start), MOST_WORDS))
    if with_handles:
        yield from (handle.span() for handle in _HANDLE.finditer(text))
