"""Raters' files: what the labelling page saves, or a batch's CSV filled in with a spreadsheet."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import PurePosixPath
from typing import Any

import pandas as pd

from threadsift import storage
from threadsift.connectors.files.streams import InputFile, find_files
from threadsift.connectors.records import Reject
from threadsift.connectors.tabular.comments import is_null
from threadsift.connectors.tabular.rows import table_rows
from threadsift.errors import ThreadsiftError, UsageError

_BATCH = "b[0-9a-f]{6}"
_ITEM = re.compile(rf"{_BATCH}-\d+")
_SPELLINGS = {"yes": "yes y 1 1.0 1,0 true", "no": "no n 0 0.0 0,0 false", "unsure": "unsure u ?"}
_VERDICTS = {spelling: verdict for verdict, spellings in _SPELLINGS.items() for spelling in spellings.split()}


def read_votes(paths: list[str], rater: str | None, encoding: str) -> pd.DataFrame:
    """Each vote's `item`, `rater`, `verdict` and `voted_at`, and the `file` that it is in."""
    votes, folders = [], dict[str, PurePosixPath]()
    for file in (file for path in paths for file in find_files(storage.absolute(path), encoding)):
        rows, place = list(_rows(file)), PurePosixPath(file.place)
        cast = [(line, row) for line, row in rows if row["verdict"]]
        named = {row["rater"].casefold() for _, row in rows} - {""}
        usual = (rater or "").strip().casefold() or (next(iter(named)) if len(named) == 1 else None)
        if cast and not named and not usual:
            usual = _rater_from_name(place)
            if folders.setdefault(usual, place.parent) != place.parent:
                raise UsageError(f"Two folders hold a file named for {usual}. Name each file for its own rater.")
        for line, row in cast:
            try:
                votes.append((*_vote(row, row["rater"].casefold() or usual), _time(row, file), file.place))
            except ValueError as error:
                raise ThreadsiftError(f"{file.place}, line {line}: {error}.") from error
    if not votes:
        raise ThreadsiftError(f"No row of {', '.join(paths)} has a verdict. Fill in that column: yes, no or unsure.")
    return pd.DataFrame(votes, columns=["item", "rater", "verdict", "voted_at", "file"])


def _rows(file: InputFile) -> Iterator[tuple[int, dict[str, str]]]:
    """A bad row stops everything, since labels cost too much to lose quietly."""

    def fields_in(names: Sequence[str]) -> list[str]:
        # The reader takes the first line with several fields for the header, and insists that one of them be `text`.
        return ["text", "item"] if {"item", "verdict"} <= {name.strip().lower() for name in names} else ["text"]

    for line, row in table_rows(file, fields_in):
        if isinstance(row, Reject):
            raise ThreadsiftError(f"{file.place}, line {line}: {row.reason}.")
        cells = {name.strip().lower(): _spelled(cell) for name, cell in row.items()}
        if not {"item", "verdict"} <= cells.keys():
            raise ThreadsiftError(f"{file.place} lacks the column item or verdict. Keep the batch's own header.")
        yield line, {"rater": "", "voted_at": ""} | cells


def _spelled(cell: Any) -> str:
    return "" if is_null(cell) else " ".join(str(cell).split())


def _rater_from_name(place: PurePosixPath) -> str:
    """Without the batch's id, or the number that a browser gives a second download."""
    stem = re.sub(rf"\b{_BATCH}(?![^\W_])|\(\d+\)", "", place.stem.casefold()).strip(" -_.")
    if not stem:
        raise UsageError(f"{place} names no rater. Fill in its rater column, or pass --rater NAME.")
    return stem


def _vote(row: dict[str, str], rater: str | None) -> tuple[str, str, str]:
    if not _ITEM.fullmatch(item := row["item"].lower()):
        raise ValueError("the item is missing or was changed. Restore it from the batch")
    if not (verdict := _VERDICTS.get(row["verdict"].lower())):
        raise ValueError(f"verdict {row['verdict'][:30]!r} is not yes, no or unsure")
    if not rater:
        raise ValueError("the rater is blank, and the file has several. Fill it in")
    return item, rater, verdict


def _time(row: dict[str, str], file: InputFile) -> datetime:
    """The page stamps each vote. One without a stamp, or whose stamp was rewritten, is as old as its file."""
    try:
        if (stamp := datetime.fromisoformat(row["voted_at"])).tzinfo:
            return stamp.astimezone(UTC)
    except ValueError:
        pass
    return datetime.fromtimestamp(file.modified / 1e9, UTC) if file.modified else datetime.now(UTC)
