"""Hides the names of accounts where they appear outside a comment's text: in ids, communities and sources.

A source is the name that comments are stored under, such as `reddit` or the name of a user's file.
"""

import re
from collections.abc import Iterable, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from threadsift.analysis.privacy.erasure import comment_keys
from threadsift.analysis.privacy.pseudonyms import NameFinder, is_handle, key_of, pseudonym, spellings_in
from threadsift.features.context.targets import bare_name
from threadsift.source_traits import SERVICE_SOURCES

ID_KEY = re.compile("id-[0-9a-f]{16}")
_LETTERS = re.compile(r"[^\W\d_]{4,}")
_OWNED_SPACE = re.compile(r"([@#])(\S+)")  # This matches an account's page, as in @name, or a chat, as in #name.
_SHORTEST_NAME = 3
_SHORTEST_NUMBER = 6


def spellings_in_id(id: str) -> set[str]:
    """Returns the parts of an id that could be a name. In an id, a name may run on into a number."""
    spellings = set()
    for candidate in spellings_in(id) | set(_LETTERS.findall(id.lower())):
        min_length = _SHORTEST_NUMBER if candidate.isdigit() else _SHORTEST_NAME
        if len(candidate) >= min_length:
            spellings.add(candidate)
    return spellings


def id_keys(source: str, ids: pa.Array | pa.ChunkedArray, secret: bytes) -> pa.Array:
    """Returns a keyed hash of each id, in the form of `ID_KEY`, to show in place of the id."""
    return pc.binary_join_element_wise("id-", comment_keys(source, ids, secret), "")


class Accounts:
    """An instance knows the accounts of each source that a page may name, and hides those names."""

    def __init__(self, names: Mapping[str, Iterable[str]], secret: bytes) -> None:
        self._secret = secret
        self._spellings: dict[str, set[str]] = {}
        self._finders: dict[str, NameFinder] = {}
        for source, source_names in names.items():
            distinct_names = set(source_names)
            self._spellings[source] = {_normalised_name(name) for name in distinct_names}
            self._finders[source] = NameFinder(filter(is_handle, distinct_names), whole=True)

    def finder(self, source: str) -> NameFinder:
        """Returns a finder for those of the source's names that could not be an ordinary word."""
        return self._finders.get(source) or NameFinder()

    def pseudonym(self, source: str, name: str) -> str:
        """Returns the name to show in place of an account's own, such as `user-1a2b3c4d`."""
        return pseudonym(key_of(source, name, self._secret))

    def id(self, source: str, id: str) -> str:
        """Returns the id, or if it holds a name, a key that `import-labels` takes in its place."""
        if source in SERVICE_SOURCES or self._spellings.get(source, set()).isdisjoint(spellings_in_id(id)):
            return id
        return self.key(source, id)

    def key(self, source: str, id: str) -> str:
        """Returns the keyed hash that can stand in for an id."""
        return str(id_keys(source, pa.array([id]), self._secret)[0])

    def label(self, source: str, text: str) -> str:
        """Returns the name of a community or a source, with a pseudonym for any account in it."""
        space = _OWNED_SPACE.fullmatch(text)
        if space:
            prefix, owner = space.groups()
            if prefix == "@" or _normalised_name(owner) in self._spellings.get(source, ()):
                return f"{prefix}{self.pseudonym(source, owner)}"
        for start, end, name in reversed(self.finder(source).find(text)):
            text = text[:start] + self.pseudonym(source, name) + text[end:]
        return text


def _normalised_name(name: str) -> str:
    """Returns a name in the form in which `spellings_in` would find it."""
    return bare_name(name).lower().replace("’", "'").strip(" _-.[]()")
