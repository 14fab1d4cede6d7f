"""Removes forgotten people and comments from rows of the warehouse's tables.

The table `forgotten` lists them only as keyed hashes. So to find a name in a text, everything there that could be a
name is hashed and looked up. An "own table" is a user's own export, as opposed to a service such as Reddit.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from threadsift.analysis.privacy.people import keyed_hashes, keys_as_spelled, person_keys
from threadsift.analysis.privacy.pseudonyms import MAY_NAME, NAMED, name_spans, pseudonym
from threadsift.features.compiled import Array
from threadsift.features.text.person_words import NAME
from threadsift.schemas import FORGOTTEN, with_columns
from threadsift.source_traits import SERVICE_SOURCES

# A name or id is hashed together with a scope, which is its source or one of these two.
ANY_SOURCE = "*"
ANY_OWN_TABLE = "*tables"  # The next export of a user's own table may come under another name.
# These are the kinds of entry in `forgotten`.
PERSON = "person"
COMMENT = "comment"
CONTENT = "content"  # This identifies a comment of an own table by its id and its time or text, in any source.
MOST_WORDS = 4  # A name, such as Marigold Thorn or j.doe, is taken to have at most this many words.
_COLUMNS_WITH_NAMES = ["text", "url", "community"]
_WORD = re.compile(NAME)
# Forums put a name after one of these in an address. `NAMED` knows only a few large sites.
_BEFORE_NAME_IN_LINK = r"/~|/(?:users|members?|profiles?|people|authors?|channel)/|[?&](?:user|username|author|u)="
_IN_LINK = re.compile(rf"(?i)(?:{_BEFORE_NAME_IN_LINK})(?=({NAME}))")
# A bare word is taken for a name only if it could not be an ordinary word or number.
_LETTER = re.compile(r"[^\W\d_]")
_DIGIT_OR_UNDERSCORE = re.compile(r"[\d_]")
_FROM_DIGIT_TO_SPACE = re.compile(r"[\d_][^ ]*")
# Arrow runs these three patterns first, so that Python searches only the texts that may hold a name.
_MAY_HOLD_HANDLE = r"\pL[\\-]*[\d_]|[\d_]-*\pL"
_MAY_MENTION = f"{MAY_NAME}|{_BEFORE_NAME_IN_LINK}"
_MAY_HOLD_NAME = f"{_MAY_MENTION}|{_MAY_HOLD_HANDLE}"
_MICROS_IN_DAY = 86_400 * 10**6


def comment_keys(sources: pa.ChunkedArray | pa.Array | str, ids: pa.ChunkedArray | pa.Array, key: bytes) -> pa.Array:
    """Returns the keyed hash of each comment's source and id."""
    return keyed_hashes(pc.binary_join_element_wise(sources, ids, "/"), key)


def content_keys(comments: pa.Table, key: bytes) -> list[pa.Array]:
    """Returns two keyed hashes of each comment that do not depend on its source. Either may be NULL.

    The first is of its id and text. The second is of its id, exact time and author, and so still matches after an edit.
    """
    micros = comments["created_at"].cast(pa.int64()).to_numpy()
    # A time at midnight, or on the first day of 1970, is only a date or a stand-in for a missing time.
    is_exact = (micros > _MICROS_IN_DAY) & (micros % _MICROS_IN_DAY != 0)
    times = pa.array(micros, mask=~is_exact).cast(pa.string())
    ids = comments["comment_id"]
    authors = pc.utf8_lower(comments["author"]).fill_null("")
    by_text = pc.binary_join_element_wise(ids, "text", comments["text"], "/")
    by_time = pc.binary_join_element_wise(ids, times, authors, "/")
    return [keyed_hashes(by_text, key), keyed_hashes(by_time, key)]


def entries(kind: str, keys: pa.Array) -> pa.Table:
    """Returns a row of `forgotten` for each key that is not NULL."""
    keys = keys.drop_null()
    return pa.table([pa.repeat(kind, len(keys)), keys], FORGOTTEN)


@dataclass(frozen=True)
class Erasure:
    """An erasure holds the entries of `forgotten`, and removes what they list from rows of any table."""

    forgotten: pa.Table
    key: bytes
    owners_of: Callable[[pa.ChunkedArray], pa.ChunkedArray]  # This gives the person whom each community names, or NULL.
    former_sources: Mapping[str, Sequence[str]]  # What was erased under a source's former names is erased in it too.
    sources: Sequence[str]  # These are all known sources. A name outside a comment may be from any of them.

    def find(self, comments: pa.Table) -> pa.Table:
        """Returns further entries for `forgotten`: every key of the erased comments among these, and of their authors.

        A person's comments are listed too, because a later dump may hold the same text under a deleted account.
        """
        is_by_forgotten = self._is_forgotten_person(comments["source"], comments["author"])
        by_forgotten = comments.filter(is_by_forgotten)
        erased = comments.filter(is_by_forgotten | self._is_forgotten_comment(comments))
        new_entries = []
        # `scores` may know a person by the name as it was stored, such as with its @.
        for hash_names in person_keys, keys_as_spelled:
            author_keys = hash_names(by_forgotten["source"], by_forgotten["author"], self.key)
            new_entries.append(entries(PERSON, pc.unique(author_keys)))
        new_entries.append(entries(COMMENT, comment_keys(erased["source"], erased["comment_id"], self.key)))
        from_own_tables = erased.filter(_is_own_table(erased["source"]))
        for keys in content_keys(from_own_tables, self.key):
            new_entries.append(entries(CONTENT, keys))
        return pa.concat_tables(new_entries)

    def erase_in_comments(self, rows: pa.Table) -> pa.Table:
        """Drops the erased rows of `comments`, and blanks forgotten names in the others."""
        rows = self.without_erased_comments(rows)
        is_owner = self._is_forgotten_person(rows["source"], self.owners_of(rows["community"]))
        rows = with_columns(rows, {"community": pc.if_else(is_owner, None, rows["community"])})
        return self._without_names(rows, _COLUMNS_WITH_NAMES)

    def erase_in_scores(self, rows: pa.Table) -> pa.Table:
        """Drops the erased rows of `scores`, and clears forgotten people from the others' targets and communities."""
        rows = self.without_listed_ids(rows)
        is_target = self._is_forgotten_key(PERSON, rows["target_key"])
        cleared = {name: pc.if_else(is_target, None, rows[name]) for name in ("target_key", "target_by")}
        return self._without_names(with_columns(rows, cleared), ["community"])

    def erase_in_votes(self, rows: pa.Table) -> pa.Table:
        """Drops the votes on erased comments. A forgotten rater's other votes stay, under a pseudonym."""
        rows = self.without_listed_ids(rows)
        raters = rows["rater"].combine_chunks()
        rater_keys = person_keys(ANY_SOURCE, raters, self.key).to_pylist()
        pseudonyms = pa.array([pseudonym(key) if key else None for key in rater_keys])
        is_forgotten = self._is_forgotten_person(rows["source"], raters)
        return with_columns(rows, {"rater": pc.if_else(is_forgotten, pseudonyms.cast(pa.string()), raters)})

    def erase_in_names(self, labels: Sequence[str]) -> list[str]:
        """Blanks forgotten names in short texts that are not comments, such as file names. Any word may be a name."""
        if not self.forgotten or not labels:
            return list(labels)
        spans = _spans_in(labels, _runs_of_words)
        names = pa.array([labels[row][start:end] for row, start, end in spans], pa.string())
        is_name = np.zeros(len(spans), bool)
        for scope in ANY_SOURCE, ANY_OWN_TABLE, *self.sources:
            is_name |= self._is_forgotten_key(PERSON, person_keys(scope, names, self.key))
        return _blanked(list(labels), (spans[index] for index in np.flatnonzero(is_name)))

    def without_erased_comments(self, comments: pa.Table) -> pa.Table:
        """Drops the comments that a forgotten person wrote, or that are listed by their id or their content."""
        is_by_forgotten = self._is_forgotten_person(comments["source"], comments["author"])
        is_erased = is_by_forgotten | self._is_forgotten_comment(comments)
        is_from_own_table = _is_own_table(comments["source"])
        for keys in content_keys(comments.filter(is_from_own_table), self.key):
            is_erased[is_from_own_table] |= self._is_forgotten_key(CONTENT, keys)
        return comments.filter(~is_erased)

    def without_listed_ids(self, rows: pa.Table) -> pa.Table:
        """Drops the rows, of any table, whose `comment_id` is listed."""
        return rows.filter(~self._is_forgotten_comment(rows))

    def _without_names(self, rows: pa.Table, columns: list[str]) -> pa.Table:
        """Blanks forgotten people's names in these columns."""
        blanked_columns = {}
        for column in columns:
            values = rows[column].combine_chunks()
            to_search = _matches(values, _MAY_HOLD_NAME)
            if column == "url":  # A service's links are made of ids, which look like handles but are not.
                to_search &= _is_own_table(rows["source"]) | _matches(values, MAY_NAME)
            blanked = self._blank_names(rows["source"].filter(to_search), values.filter(to_search))
            blanked_columns[column] = pc.replace_with_mask(values, to_search, blanked)
        return with_columns(rows, blanked_columns)

    def _blank_names(self, sources: pa.ChunkedArray, values: pa.Array) -> pa.Array:
        """Returns the texts with underscores in place of each handle or mention that names a forgotten person."""
        texts = values.to_pylist()
        spans = _spans_in(texts, _handles)
        rows_with_mentions = pc.indices_nonzero(pc.match_substring_regex(values, _MAY_MENTION)).to_pylist()
        for row in rows_with_mentions:
            spans += [(row, start, end) for start, end in _mentioned_names(texts[row])]
        span_sources = sources.take(pa.array([row for row, _, _ in spans], pa.int64()))
        # Markdown puts backslashes into a name, and a link percent-encodes it.
        names = [unquote(texts[row][start:end].replace("\\", "")) for row, start, end in spans]
        is_name = self._is_forgotten_person(span_sources, pa.array(names, pa.string()))
        return pa.array(_blanked(texts, (spans[index] for index in np.flatnonzero(is_name))), pa.string())

    def _is_forgotten_person(self, sources: pa.ChunkedArray, names: pa.Array | pa.ChunkedArray) -> Array:
        return self._is_listed_in_any_scope(PERSON, sources, lambda scope: person_keys(scope, names, self.key))

    def _is_forgotten_comment(self, rows: pa.Table) -> Array:
        """Returns whether each row's `comment_id` is listed in `forgotten`."""
        return self._is_listed_in_any_scope(
            COMMENT, rows["source"], lambda scope: comment_keys(scope, rows["comment_id"], self.key)
        )

    def _is_listed_in_any_scope(self, kind: str, sources: pa.ChunkedArray, keys_in: Callable[[Any], pa.Array]) -> Array:
        """Returns whether each row is listed under its source, or under any other scope that covers its source.

        `keys_in` hashes the rows in a given scope.
        """
        if not len(self._keys_by_kind[kind]):
            return np.zeros(len(sources), bool)
        is_listed = self._is_forgotten_key(kind, keys_in(sources)) | self._is_forgotten_key(kind, keys_in(ANY_SOURCE))
        scopes = [(ANY_OWN_TABLE, _is_own_table(sources))]
        for source, former_names in self.former_sources.items():
            scopes += [(former, np.array(pc.equal(sources, source), bool)) for former in former_names]
        for scope, is_within in scopes:
            if is_within.any():
                is_listed |= is_within & self._is_forgotten_key(kind, keys_in(scope))
        return np.asarray(is_listed)

    def _is_forgotten_key(self, kind: str, keys: pa.Array | pa.ChunkedArray) -> Array:
        return np.array(pc.is_in(keys, self._keys_by_kind[kind]), bool)

    @cached_property
    def _keys_by_kind(self) -> dict[str, pa.Array]:
        """Returns the hashes in `forgotten`, by their kind of entry."""
        keys = self.forgotten["key"]
        kinds = self.forgotten["kind"]
        return {kind: keys.filter(pc.equal(kinds, kind)).combine_chunks() for kind in (PERSON, COMMENT, CONTENT)}


def _is_own_table(sources: pa.ChunkedArray) -> Array:
    """Returns whether each source is a user's own table rather than a service."""
    return ~np.array(pc.is_in(sources, pa.array(SERVICE_SOURCES)), bool)


def _matches(values: pa.Array, pattern: str) -> Array:
    return np.array(pc.match_substring_regex(values, pattern).fill_null(False))


def _spans_in(
    texts: Sequence[str], find_spans: Callable[[str], Iterable[tuple[int, int]]]
) -> list[tuple[int, int, int]]:
    """Returns the row, start and end of each span that `find_spans` finds in the texts."""
    spans = []
    for row, text in enumerate(texts):
        for start, end in find_spans(text):
            spans.append((row, start, end))
    return spans


def _blanked(texts: list[str], spans: Iterable[tuple[int, int, int]]) -> list[str]:
    """Replaces each span, given as row, start and end, by as many underscores, so that evidence offsets still hold."""
    characters: dict[int, list[str]] = {}
    for row, start, end in spans:
        if row not in characters:
            characters[row] = list(texts[row])
        characters[row][start:end] = "_" * (end - start)
    return ["".join(characters[row]) if row in characters else text for row, text in enumerate(texts)]


def _mentioned_names(text: str) -> Iterator[tuple[int, int]]:
    """Yields the start and end of each possible name after an @, a u/ or the path of a profile link.

    A hash does not tell how many words a name has, so each length is tried.
    """
    for mention in chain(NAMED.finditer(text), _IN_LINK.finditer(text)):
        start = mention.start(1)
        if text[start : start + 2].lower() == "u/":  # In @u/name, the name has a match of its own.
            continue
        for word in islice(_WORD.finditer(text, start), MOST_WORDS):
            yield start, word.end()


def _handles(text: str) -> Iterator[tuple[int, int]]:
    """Yields the start and end of each word that has both a letter and a digit or an underscore."""
    for match in _FROM_DIGIT_TO_SPACE.finditer(text):
        after_last_space = text.rfind(" ", 0, match.start()) + 1
        for word in _WORD.finditer(text, after_last_space, match.end()):
            if _DIGIT_OR_UNDERSCORE.search(word[0]) and _LETTER.search(word[0]):
                yield word.span()


def _runs_of_words(label: str) -> Iterator[tuple[int, int]]:
    """Yields the start and end of each word, and of each short run of words, since any of them may be a name."""
    yield from name_spans(label)
    yield from (word.span() for word in _WORD.finditer(label))
