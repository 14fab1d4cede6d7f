"""Raters' votes on a batch, and moderators' decisions on comments."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import pandas as pd

from threadsift import storage
from threadsift.connectors.files.streams import InputFile, find_files
from threadsift.connectors.records import Reject
from threadsift.connectors.tabular.comments import identifier, is_null
from threadsift.connectors.tabular.rows import table_rows
from threadsift.errors import ThreadsiftError, UsageError
from threadsift.model_output import CATEGORIES

MODERATOR = "moderator"  # The rater of a decision that names none.
_BATCH = "b[0-9a-f]{6}"
_ITEM = re.compile(rf"{_BATCH}-\d+")
_SPELLINGS = {"yes": "yes y 1 1.0 1,0 true", "no": "no n 0 0.0 0,0 false", "unsure": "unsure u ?"}
_VERDICTS = {spelling: verdict for verdict, spellings in _SPELLINGS.items() for spelling in spellings.split()}
_ACTIONS = {
    **dict.fromkeys(["remove", "removed", "delete", "deleted", "reject", "rejected", "ban", "banned"], "yes"),
    **dict.fromkeys(["approve", "approved", "keep", "kept", "ignore", "ignored", "dismiss", "dismissed"], "no"),
}
_COLUMNS = ["item", "source", "comment_id", "rater", "verdict", "categories", "voted_at"]


class Vote(NamedTuple):
    """A rater's vote has an `item`. A moderator's decision has a `comment_id` instead, and perhaps a `source`."""

    item: str | None
    source: str | None
    comment_id: str | None
    rater: str
    verdict: str
    categories: list[str] | None  # None where none was marked.
    voted_at: datetime
    file: str
    line: int


def read_votes(paths: list[str], rater: str | None, encoding: str) -> pd.DataFrame:
    """A row for each vote, with the columns of `Vote`."""
    votes, folders = [], dict[str, PurePosixPath]()
    for file in (file for path in paths for file in find_files(storage.absolute(path), encoding)):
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
                votes.append(_vote(row, row["rater"].casefold() or usual, file, line))
            except ValueError as error:
                raise ThreadsiftError(f"{file.place}, line {line}: {error}.") from error
    if not votes:
        raise ThreadsiftError(f"No row of {', '.join(paths)} has a verdict. Fill in that column: yes, no or unsure.")
    return pd.DataFrame(votes)


def _rows(file: InputFile) -> Iterator[tuple[int, dict[str, str]]]:
    """A bad row stops everything, since labels cost too much to lose quietly."""

    def is_header(names: Sequence[str]) -> bool:
        return "verdict" in (found := set(map(_plain, names))) and bool(found & {"item", "comment_id"})

    for line, row in table_rows(file, lambda names: ["text", "item"] if is_header(names) else ["text"]):
        if isinstance(row, Reject):
            raise ThreadsiftError(f"{file.place}, line {line}: {row.reason}.")
        if not is_header(list(row)):
            raise ThreadsiftError(
                f"{file.place} lacks the column item or verdict. Keep the batch's own header, "
                "or for moderators' decisions give comment_id and verdict."
            )
        yield line, dict.fromkeys(_COLUMNS, "") | {_plain(name): _spelled(cell) for name, cell in row.items()}


def _plain(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def _spelled(cell: Any) -> str:
    return (
        "" if is_null(cell) else " ".join((",".join(map(str, cell)) if isinstance(cell, list) else str(cell)).split())
    )


def _rater_from_name(place: PurePosixPath) -> str:
    """Without the batch's id, or the number that a browser gives a second download."""
    stem = re.sub(rf"\b{_BATCH}(?![^\W_])|\(\d+\)", "", place.stem.casefold()).strip(" -_.")
    if not stem:
        raise UsageError(f"{place} names no rater. Fill in its rater column, or pass --rater NAME.")
    return stem


def _vote(row: dict[str, str], rater: str | None, file: InputFile, line: int) -> Vote:
    item, comment_id, said = row["item"].lower() or None, None, row["verdict"].lower()
    if not item and row["comment_id"]:
        comment_id, rater, said = identifier(row["comment_id"]), rater or MODERATOR, _ACTIONS.get(said, said)
    elif not _ITEM.fullmatch(item or ""):
        raise ValueError("the item is missing or was changed, and there is no comment_id. Restore it from the batch")
    if not (verdict := _VERDICTS.get(said)):
        raise ValueError(f"verdict {row['verdict'][:30]!r} is not yes, no or unsure")
    if not rater:
        raise ValueError("the rater is blank, and the file has several. Fill it in")
    source = (row["source"].lower() or None) if comment_id else None
    # A queue's `categories` are the model's, and stay in the file when a moderator adds verdicts to it.
    categories = None if comment_id and "score" in row else _categories(row)
    return Vote(item, source, comment_id, rater, verdict, categories, _time(row, file), file.place, line)


def _categories(row: dict[str, str]) -> list[str] | None:
    listed = re.sub(r"(identity|sexual)[ -]", r"\1_", row["categories"].lower())
    marked = set(re.findall(r"\w+", listed))
    if unknown := marked - set(CATEGORIES):
        raise ValueError(f"category {min(unknown)[:30]!r} is not one of {', '.join(CATEGORIES)}")
    return [name for name in CATEGORIES if name in marked] or None


def _time(row: dict[str, str], file: InputFile) -> datetime:
    """The page stamps each vote. One without a stamp, or whose stamp was rewritten, is as old as its file."""
    try:
        if (stamp := datetime.fromisoformat(row["voted_at"])).tzinfo:
            return stamp.astimezone(UTC)
    except ValueError:
        pass
    return datetime.fromtimestamp(file.modified / 1e9, UTC) if file.modified else datetime.now(UTC)
