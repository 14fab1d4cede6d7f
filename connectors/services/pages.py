"""Keeps the pages that a web source has fetched but not yet stored, and the cursors that say how far it has come.

A page holds the records of one API reply. It is saved in one file with the cursors that the reply advanced, so a crash
leaves both or neither. Once its rows are stored, its cursors are copied into the source's state and the page is
deleted. Only pages hold texts and names: the state holds none.

The argument `state` is the source's own folder in the warehouse.

A unit is the piece of input that one Spark task reads. A reject stands for an item that cannot be stored.
"""

import uuid
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, TypeVar

import msgspec

from threadsift import storage
from threadsift.connectors.history.state import load_state, read_versioned, save_state
from threadsift.connectors.records import MICROS, Comment, Input, Reject, Request, Unit
from threadsift.settings import Days

FORMAT = 1
T = TypeVar("T")


class Page(msgspec.Struct):
    """A page is a saved file with the records of one reply from a service, and the cursors that the reply moved."""

    format: int
    origin: str  # Ends up in `rejects`, so it names no person.
    comments: list[Comment]
    rejects: list[Reject]
    cursors: dict[str, Any]


@dataclass(frozen=True)
class PageUnit:
    """This unit reads one saved page."""

    place: str
    origin: str

    @property
    def input(self) -> Input:
        """Returns the input that all pages share. It has no version, so a page is never skipped as already stored."""
        return Input("pages")

    def read(self) -> Iterator[Comment | Reject]:
        """Yields the page's comments, and then its rejects."""
        page = read_page(self.place)
        yield from page.comments
        yield from page.rejects


class Pages:
    """This gives access to the saved pages and the cursors of one source. Opening it writes nothing."""

    def __init__(self, state: str) -> None:
        self._state_folder = state
        self._pages_folder = f"{state}/pages"
        self._saved_state = load_state(state)
        self.cursors = self._saved_state.cursors
        self._last_number = self._saved_state.through
        self.units: list[PageUnit] = []
        for place in page_places(state):
            page = read_page(place)
            self.units.append(PageUnit(place, page.origin))
            number = int(_number_prefix(place))
            if number > self._last_number:  # The saved state does not have this page's cursors yet.
                self.cursors |= page.cursors
                self._last_number = number

    def cursor(self, key: str, shape: type[T]) -> T | None:
        """Returns the cursor that is saved under `key` as a `shape`, or None if there is none."""
        return msgspec.convert(self.cursors[key], shape) if key in self.cursors else None

    def keep(self, what: str, records: Iterable[Comment | Reject], cursors: Mapping[str, object]) -> None:
        """Saves the records as a page that is described as `what`, and moves the cursors with it."""
        moved = msgspec.to_builtins(cursors)
        # The random part keeps two runs at once from overwriting each other's pages.
        name = f"{self._last_number + 1:010d}-{uuid.uuid4().hex[:8]}"
        page = Page(FORMAT, origin=f"{what} ({name})", comments=[], rejects=[], cursors=moved)
        for record in records:
            if isinstance(record, Comment):
                page.comments.append(record)
            else:
                page.rejects.append(record)
        if not page.comments and not page.rejects:
            self.note(moved)
            return
        place = f"{self._pages_folder}/{name}.json"
        write_page(place, page)
        self.units.append(PageUnit(place, page.origin))
        self.cursors |= moved
        self._last_number += 1

    def note(self, cursors: Mapping[str, object]) -> None:
        """Updates these cursors without saving a page, and writes all cursors to the source's state."""
        self.cursors |= msgspec.to_builtins(cursors)
        state = msgspec.structs.replace(self._saved_state, through=self._last_number, cursors=self.cursors)
        save_state(self._state_folder, state)


def page_places(state: str) -> list[str]:
    """Returns the paths of the saved pages, oldest first. Other files, such as a file manager's, are passed over."""
    return [place for place in storage.list_files(f"{state}/pages") if _number_prefix(place).isdecimal()]


def _number_prefix(place: str) -> str:
    """Returns the first ten characters of the file's name, which in a page's name are its number."""
    return place.rpartition("/")[2][:10]


def release(request: Request, units: list[Unit]) -> None:
    """Deletes committed pages. Rows outside the run's days were not committed, so they are kept for a later run."""
    places = [unit.place for unit in units if isinstance(unit, PageUnit)]
    if places:
        Pages(request.state).note({})  # This copies the pages' cursors into the state.
    for place in places:
        if request.days != Days():
            page = read_page(place)
            waiting = [comment for comment in page.comments if not is_within(comment, request.days)]
            if waiting:
                # Under the same origin, reading it again would replace the rejects that are now stored.
                origin = page.origin.removesuffix(", the rest") + ", the rest"
                write_page(place, Page(FORMAT, origin, comments=waiting, rejects=[], cursors={}))
                request.counts["rows kept for a run that includes their day"] += len(waiting)
                continue
        storage.remove_file(place)


def is_within(comment: Comment, days: Days) -> bool:
    """Returns whether the comment was written on one of these UTC days."""
    return datetime.fromtimestamp(comment.created_at // MICROS, UTC).date() in days


def read_page(place: str) -> Page:
    """Loads the page at a path or URL. Raises if it is damaged or in a newer format."""
    return read_versioned(place, Page, FORMAT)


def write_page(place: str, page: Page) -> None:
    storage.write_bytes(place, msgspec.json.encode(page))
