"""Keeps the erasures that have been asked for and are not finished, each as a small JSON file of keyed hashes.

`forget` writes the file before anything else, so whatever stops that job, the next job that writes finishes the
erasure. A name or id is hashed once for each scope. A scope is a source's name, `ANY_OWN_TABLE` for all of the user's
own tables, or `ANY_SOURCE`.
"""

from contextlib import suppress

import msgspec
import pyarrow as pa

from threadsift import storage
from threadsift.analysis.privacy.erasure import ANY_OWN_TABLE, ANY_SOURCE, COMMENT, PERSON, comment_keys
from threadsift.analysis.privacy.people import person_keys
from threadsift.connectors.services.pages import page_places, read_page
from threadsift.errors import UsageError
from threadsift.fingerprints import fingerprint
from threadsift.tables.layout import Damaged
from threadsift.tables.warehouse import Warehouse


class ErasureRequest(msgspec.Struct):
    """An instance is a request to erase one person or one comment."""

    kind: str  # PERSON or COMMENT.
    keys: dict[str, str]  # The hash of the name or id, by scope.
    scopes: list[str] | None  # Where to erase. If None, that follows from `found_in`.
    found_in: list[str] = []  # The sources that have been seen to hold the name or id.

    @property
    def is_ambiguous(self) -> bool:
        """Returns whether several sources hold the name or id, and the user has not said which is meant."""
        return self.scopes is None and len(self.found_in) > 1

    @property
    def problem(self) -> str:
        """Returns what `threadsift status` says while the request is pending."""
        if self.is_ambiguous:
            return f"An erasure is unfinished, as it fits {' and '.join(self.found_in)}. Run `forget` with --source."
        return "An erasure is unfinished. The next job that writes finishes it, once nothing is damaged."


def new_request(warehouse: Warehouse, kind: str, value: str, source: str | None, everywhere: bool) -> ErasureRequest:
    """Returns an unsaved request to erase `value`, which is a person's name or a comment's id."""
    sources = stored_sources(warehouse)
    if source and source not in sources:
        raise UsageError(f"No source {source} is stored. There are: {', '.join(sources) or 'none'}.")
    all_scopes = [ANY_SOURCE, ANY_OWN_TABLE, *sources]
    keys_of = comment_keys if kind == COMMENT else person_keys
    keys = keys_of(pa.array(all_scopes), pa.repeat(value, len(all_scopes)), warehouse.key()).to_pylist()
    chosen_scopes: list[str] | None = None
    if source:
        chosen_scopes = [source]
    elif everywhere:
        chosen_scopes = all_scopes
    return ErasureRequest(kind, dict(zip(all_scopes, keys, strict=True)), chosen_scopes)


def request_check(warehouse: Warehouse) -> None:
    """Asks for all that the table `forgotten` lists to be erased once more, by saving a request that adds nothing."""
    with suppress(Damaged):
        if warehouse.table("forgotten").rows:
            save_request(warehouse, ErasureRequest(PERSON, keys={}, scopes=[]))


def save_request(warehouse: Warehouse, request: ErasureRequest) -> None:
    """Writes the request's file. One with scopes replaces an earlier request for the same name or id without any."""
    storage.write_bytes(_request_file(warehouse, request), msgspec.json.encode(request))
    if request.scopes:
        drop_request(warehouse, msgspec.structs.replace(request, scopes=None))


def drop_request(warehouse: Warehouse, request: ErasureRequest) -> None:
    """Deletes the request's file, if there is one, so that the request is no longer pending."""
    storage.remove_file(_request_file(warehouse, request))


def pending_requests(warehouse: Warehouse) -> list[ErasureRequest]:
    """Returns all the saved requests, which are the erasures that are not finished."""
    places = storage.list_files(warehouse.erasure_requests)
    return [msgspec.json.decode(storage.read_bytes(place), type=ErasureRequest) for place in places]


def _request_file(warehouse: Warehouse, request: ErasureRequest) -> str:
    name = fingerprint(request.kind, request.keys.get(ANY_SOURCE), request.scopes)
    return f"{warehouse.erasure_requests}/{name}.json"


def kept_pages(warehouse: Warehouse) -> list[str]:
    """Returns the paths of the pages of comments that sources have fetched from a service and keep on disk."""
    places: list[str] = []
    for name in warehouse.source_names():
        places += page_places(warehouse.source_state(name))
    return places


def stored_sources(warehouse: Warehouse) -> list[str]:
    """Returns the names of the sources that have comments in the table or in a kept page."""
    sources: set[str] = set()
    for page_place in kept_pages(warehouse):
        sources.update(comment.source for comment in read_page(page_place).comments)
    try:
        sources |= {file.partition["source"] for file in warehouse.table("comments").files()}
    except Damaged:  # The table has lost its log, but its partition folders still name the sources.
        folders = (name for name, _ in storage.list_below(warehouse.layout("comments").place))
        sources |= {name.removeprefix("source=") for name in folders if name.startswith("source=")}
    return sorted(sources)
