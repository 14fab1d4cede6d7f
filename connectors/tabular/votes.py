"""Raters' votes on a batch, and moderators' decisions on comments."""

import json
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import msgspec
import pandas as pd

from threadsift import storage
from threadsift.connectors.files.archives import unpacked
from threadsift.connectors.files.streams import InputFile, find_files
from threadsift.connectors.records import MICROS, Reject
from threadsift.connectors.tabular.cells import as_author, identifier, is_null
from threadsift.connectors.tabular.columns import words
from threadsift.connectors.tabular.formats.rows import tables_in
from threadsift.connectors.tabular.formats.table import NoHeader
from threadsift.connectors.tabular.labelled import may_hold_labels
from threadsift.connectors.tabular.times import to_micros
from threadsift.errors import ThreadsiftError, UsageError
from threadsift.model_output import CATEGORIES

MODERATOR = "moderator"  # The rater of a decision that names none.
_BATCH = "b[0-9a-f]{6}"
_ITEM = re.compile(rf"{_BATCH}-\d+")
_SPELLINGS = {"yes": "yes y 1 1.0 1,0 true", "no": "no n 0 0.0 0,0 false", "unsure": "unsure u ?"}
_VERDICTS = {spelling: verdict for verdict, spellings in _SPELLINGS.items() for spelling in spellings.split()}
_ACTION_SPELLINGS = {
    "yes": "remove removed ban banned reject rejected delete deleted hide hidden",
    "no": "approve approved keep kept allow allowed ignore ignored dismiss dismissed ok",
    "unsure": "skip skipped escalate escalated",
}
_ACTIONS = {action: verdict for verdict, actions in _ACTION_SPELLINGS.items() for action in actions.split()}
_COLUMNS = ["item", "source", "comment_id", "copy_ids", "rater", "verdict", "categories", "voted_at", "decided_at"]


class Vote(NamedTuple):
    """A rater's vote has an `item`. A moderator's decision has a `comment_id` instead, and perhaps a `source`."""

    item: str | None
    source: str | None
    comment_id: str | None
    rater: str
    verdict: str
    categories: list[str] | None  # None where the rater was not asked, and for a decision.
    voted_at: datetime
    file: str
    line: int


def read_votes(paths: list[str], rater: str | None, encoding: str | None) -> pd.DataFrame:
    """A row for each vote, with the columns of `Vote`."""
    votes, folders = [], dict[str, PurePosixPath]()
    files = (file for path in paths for file in find_files(storage.absolute(path), encoding, may_hold_labels))
    for file in (member for found in files for member in unpacked(found, may_hold_labels)):
        rows, place = list(_rows(file)), PurePosixPath(file.place)
        cast = [(line, row) for line, row in rows if row["verdict"]]
        named = {row["rater"].casefold() for _, row in rows} - {""}
        usual = (rater or "").strip().casefold() or (next(iter(named)) if len(named) == 1 else None)
        if cast and not named and not usual and any(row["item"] for _, row in rows):
            usual = _rater_from_name(place)
            if folders.setdefault(usual, place.parent) != place.parent:
                raise UsageError(f"Two folders hold a file named for {usual}. Name each file for its own rater.")
        for line, row in cast:
            try:
                if row["comment_id"] and not row["item"]:
                    votes += _decisions(row, (row["rater"] or rater or MODERATOR).strip().casefold(), file, line)
                else:
                    votes.append(_vote(row, row["rater"].casefold() or usual, file, line))
            except ValueError as error:
                raise ThreadsiftError(f"{file.place}, line {line}: {error}.") from error
    if not votes:
        raise ThreadsiftError(f"No row of {', '.join(paths)} has a verdict. Fill in that column: yes, no or unsure.")
    return pd.DataFrame(votes)


def _rows(file: InputFile) -> Iterator[tuple[int, dict[str, str]]]:
    """A bad row stops everything, since labels cost too much to lose quietly."""
    lacking = ThreadsiftError(
        f"{file.place} lacks the column item or verdict. Keep the batch's own header, "
        "or for moderators' decisions give comment_id and verdict."
    )
    try:
        for table in tables_in(file, _header_score):
            for row in table.rows():
                if isinstance(row, Reject):
                    raise ThreadsiftError(f"{table.place}, line {row.line}: {row.reason}.")
                cells = {_plain(name): cell for name, cell in row.cells.items()}
                if not cells.keys() & {"item", "comment_id"}:
                    raise lacking
                yield row.line, {name: _spelled(name, cells.get(name)) for name in _COLUMNS}
    except NoHeader:
        raise lacking from None


def _header_score(names: Sequence[str]) -> int:
    found = set(map(_plain, names)).intersection(_COLUMNS)
    return len(found) if "verdict" in found and found & {"item", "comment_id"} else 0


def _plain(name: str) -> str:
    return "_".join(words(name))


def _spelled(name: str, cell: Any) -> str:
    if name == "rater":
        cell = as_author(cell)
    elif isinstance(cell, list):
        cell = json.dumps(cell)
    elif is_null(cell) and not (name == "categories" and cell is not None and str(cell).strip().lower() == "none"):
        cell = None
    return "" if cell is None else " ".join(str(cell).split())


def _rater_from_name(place: PurePosixPath) -> str:
    """Without the batch's id, or the number that a browser gives a second download."""
    stem = re.sub(rf"\b{_BATCH}(?![^\W_])|\(\d+\)", "", place.stem.casefold()).strip(" -_.")
    if not stem:
        raise UsageError(f"{place} names no rater. Fill in its rater column, or pass --rater NAME.")
    return stem


def _vote(row: dict[str, str], rater: str | None, file: InputFile, line: int) -> Vote:
    if not _ITEM.fullmatch(item := row["item"].lower()):
        raise ValueError("the item is missing or was changed, and there is no comment_id. Restore it from the batch")
    verdict = _verdict(row["verdict"], _VERDICTS)
    if not rater:
        raise ValueError("the rater is blank, and the file has several. Fill it in")
    return Vote(item, None, None, rater, verdict, _categories(row["categories"]), _time(row, file), file.place, line)


def _decisions(row: dict[str, str], rater: str, file: InputFile, line: int) -> list[Vote]:
    """A row of the queue also stands for its near copies. Its `categories` are the model's, not the moderator's."""
    try:
        copies = msgspec.json.decode(row["copy_ids"] or "[]", type=list[str])
    except ValueError:
        raise ValueError("copy_ids is not a JSON list of ids. Restore it from the queue") from None
    # Our CSV files put an apostrophe before what a spreadsheet would take for a formula.
    ids = [identifier(re.sub(r"^'(?=[=+@-])", "", row["comment_id"])), *copies]
    source, verdict = row["source"].lower() or None, _verdict(row["verdict"], _VERDICTS | _ACTIONS)
    # A tool's log may list the newest first, so its times count even without a zone.
    spelled = row["voted_at"] or row["decided_at"]
    time = datetime.fromtimestamp(to_micros(spelled, _refuse_order) / MICROS, UTC) if spelled else _time(row, file)
    return [Vote(None, source, own_id, rater, verdict, None, time, file.place, line) for own_id in dict.fromkeys(ids)]


def _refuse_order(spelled: str) -> bool:
    raise ValueError(f"{spelled} could be day/month or month/day. Write times as 2026-03-04 14:00")


def _verdict(cell: str, spellings: dict[str, str]) -> str:
    if cell.lower() not in spellings:
        raise ValueError(f"verdict {cell[:30]!r} is not yes, no or unsure")
    return spellings[cell.lower()]


def _categories(cell: str) -> list[str] | None:
    marked = set(re.findall(r"\w+", re.sub(r"(identity|sexual)[ -]", r"\1_", cell.lower())))
    if unknown := marked - {"none", *CATEGORIES}:
        raise ValueError(f"category {min(unknown)[:30]!r} is not one of {', '.join(CATEGORIES)}")
    return [name for name in CATEGORIES if name in marked] if cell else None


def _time(row: dict[str, str], file: InputFile) -> datetime:
    """The page stamps each vote. One without a stamp, or whose stamp was rewritten, is as old as its file."""
    try:
        if (stamp := datetime.fromisoformat(row["voted_at"] or row["decided_at"])).tzinfo:
            return stamp.astimezone(UTC)
    except ValueError:
        pass
    return datetime.fromtimestamp(file.modified / 1e9, UTC) if file.modified else datetime.now(UTC)
