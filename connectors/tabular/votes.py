"""Reads the files that `import-labels` takes: raters' votes on a labelling batch, and moderators' decisions.

A vote names an item of a batch, such as `b1a2b3c-7`. A decision names a comment by its id.
"""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import msgspec
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from threadsift import storage
from threadsift.connectors.files.archives import unpacked
from threadsift.connectors.files.streams import InputFile, find_files
from threadsift.connectors.records import MICROS
from threadsift.connectors.tabular import cells
from threadsift.connectors.tabular.columns import find_column
from threadsift.connectors.tabular.date_order import DateOrder
from threadsift.connectors.tabular.formats.rows import tables_in
from threadsift.connectors.tabular.formats.table import InputBatch, InputTable, NoHeader
from threadsift.connectors.tabular.labelled import may_hold_labels
from threadsift.connectors.tabular.times import ABSOLUTE_TIME, precision, read_times
from threadsift.errors import ThreadsiftError, UsageError
from threadsift.model_output import CATEGORIES

MODERATOR = "moderator"  # The rater of a decision that names none.
_BATCH_ID = "b[0-9a-f]{6}"
_ITEM = re.compile(rf"{_BATCH_ID}-\d+")
_VERDICT_BY_SPELLING = {
    **dict.fromkeys(["yes", "y", "1", "1.0", "1,0", "true"], "yes"),
    **dict.fromkeys(["no", "n", "0", "0.0", "0,0", "false"], "no"),
    **dict.fromkeys(["unsure", "u", "?"], "unsure"),
}
# A verdict says whether the comment is harassment. Each entry here is a moderator's action as it is stored, another
# spelling that is accepted, and the verdict that the action implies.
_ACTIONS = (
    ("removed", "remove", "yes"),
    ("banned", "ban", "yes"),
    ("rejected", "reject", "yes"),
    ("deleted", "delete", "yes"),
    ("hidden", "hide", "yes"),
    ("warned", "warn", "yes"),
    ("muted", "mute", "yes"),
    ("approved", "approve", "no"),
    ("kept", "keep", "no"),
    ("allowed", "allow", "no"),
    ("ignored", "ignore", "no"),
    ("dismissed", "dismiss", "no"),
    ("ok", "ok", "no"),
    ("skipped", "skip", "unsure"),
    ("escalated", "escalate", "unsure"),
)
_ACTION_BY_SPELLING = {action: action for action, _, _ in _ACTIONS} | {verb: action for action, verb, _ in _ACTIONS}
_IMPLIED_VERDICT = {action: verdict for action, _, verdict in _ACTIONS}
_VERDICT_BY_ACTION = {spelling: _IMPLIED_VERDICT[action] for spelling, action in _ACTION_BY_SPELLING.items()}
_LONGEST_ACTION = 40
_COLUMNS = [
    "item",
    "source",
    "comment_id",
    "copy_ids",
    "rater",
    "verdict",
    "action",
    "categories",
    "voted_at",
    "decided_at",
]
# A row has the cells of `_COLUMNS`, with "" for an empty one, and the parsed `usable_id`, `time` and `time_fault`.
Row = dict[str, Any]


class Vote(NamedTuple):
    """A vote is one person's verdict on one comment.

    A rater's vote has an `item`. A moderator's decision has a `comment_id` instead, and perhaps a `source`.
    """

    item: str | None
    source: str | None
    comment_id: str | None
    rater: str
    verdict: str
    categories: list[str] | None  # None where the rater was not asked, and for a decision.
    voted_at: datetime
    file: str
    line: int
    action: str | None = None  # What a moderator did.


def read_votes(
    paths: list[str], rater: str | None, encoding: str | None, date_order: str | None = None
) -> pd.DataFrame:
    """Returns a row for each vote or decision in the files, with the columns of `Vote`.

    `rater` is the rater of the rows that name none.
    """
    votes: list[Vote] = []
    folder_of_rater: dict[str, PurePosixPath] = {}
    for file in _files(paths, encoding):
        rows = list(_rows(file, date_order))
        decided_rows = _rows_with_verdicts(rows)
        default_rater = _default_rater(file, rows, rater, folder_of_rater) if decided_rows else None
        for line, row in decided_rows:
            try:
                if row["comment_id"] and not row["item"]:
                    moderator = (row["rater"] or rater or MODERATOR).strip().casefold()
                    votes += _parse_decisions(row, moderator, file, line)
                else:
                    votes.append(_parse_vote(row, row["rater"].casefold() or default_rater, file, line))
            except ValueError as error:
                raise ThreadsiftError(f"{file.place}, line {line}: {error}.") from error
    if not votes:
        raise ThreadsiftError(f"No row of {', '.join(paths)} has a verdict. Fill in that column: yes, no or unsure.")
    return pd.DataFrame(votes)


def _files(paths: list[str], encoding: str | None) -> Iterator[InputFile]:
    """Yields the files under the paths, including those inside archives."""
    for path in paths:
        for file in find_files(storage.absolute(path), encoding, may_hold_labels):
            yield from unpacked(file, may_hold_labels)


def _default_rater(
    file: InputFile, rows: list[tuple[int, Row]], given_rater: str | None, folder_of_rater: dict[str, PurePosixPath]
) -> str | None:
    """Returns the rater of a file's votes that name none: the given one, the file's only one, or else the file's name.

    If the name comes from the file, its folder is noted in `folder_of_rater`. The same name from a second folder raises
    an error, since that file may be another person's.
    """
    given_rater = (given_rater or "").strip().casefold()
    if given_rater:
        return given_rater
    named_raters: set[str] = {row["rater"].casefold() for _, row in rows} - {""}
    if len(named_raters) == 1:
        return named_raters.pop()
    if named_raters or not any(row["item"] for _, row in rows):
        return None
    place = PurePosixPath(file.place)
    rater = _rater_from_file_name(place)
    if folder_of_rater.setdefault(rater, place.parent) != place.parent:
        raise UsageError(f"Two folders hold a file named for {rater}. Name each file for its own rater.")
    return rater


def _rows_with_verdicts(rows: list[tuple[int, Row]]) -> list[tuple[int, Row]]:
    """Returns the rows that hold a vote or a decision.

    If any row has a verdict, a row without one counts only if its action implies one. In a file without verdicts,
    every row with an action counts, so that an unknown action is reported.
    """
    if any(row["verdict"] for _, row in rows):
        return [(line, row) for line, row in rows if row["verdict"] or row["action"].lower() in _ACTION_BY_SPELLING]
    return [(line, row) for line, row in rows if row["action"]]


def _rows(file: InputFile, date_order: str | None) -> Iterator[tuple[int, Row]]:
    """Yields each row with its line. A bad row raises an error, since labels are too costly to lose quietly."""
    missing_column_error = ThreadsiftError(
        f"{file.place} lacks the column item or verdict. Keep the batch's own header, "
        "or for moderators' decisions give comment_id and verdict."
    )
    try:
        for table in tables_in(file, _header_score):
            order = DateOrder(table.place, date_order, None, partial(_all_time_cells, table))
            for batch in table.batches():
                if batch.rejects:
                    raise ThreadsiftError(f"{table.place}, line {batch.rejects[0].line}: {batch.rejects[0].reason}.")
                if not any(find_column(name, batch.names) for name in ("item", "comment_id")):
                    raise missing_column_error
                order.note(_time_cells(batch))
                yield from zip(batch.lines.tolist(), _clean_cells(batch, order.value).to_pylist(), strict=True)
    except NoHeader:
        raise missing_column_error from None


def _header_score(names: Sequence[str]) -> int:
    """Counts the known columns. Returns 0 unless there is a `verdict` or `action`, and an `item` or `comment_id`."""
    present = {name for name in _COLUMNS if find_column(name, names)}
    has_verdict = present & {"verdict", "action"}
    has_subject = present & {"item", "comment_id"}
    return len(present) if has_verdict and has_subject else 0


def _all_time_cells(table: InputTable) -> Iterator[pa.Array]:
    return map(_time_cells, table.batches())


def _time_cells(batch: InputBatch) -> pa.Array:
    """Returns each row's unparsed time, or NULL for a vote whose time has no zone.

    The labelling page stamps each vote with a zone, so a stamp without one was rewritten by a spreadsheet. A
    decision's time counts even without a zone, since a tool's log may list the newest decision first.
    """
    spelled = pc.coalesce(batch.text("voted_at"), batch.text("decided_at"))
    is_decision = cells.as_name(batch.text("item")).is_null()
    return pc.if_else(pc.or_(is_decision, precision(spelled) == ABSOLUTE_TIME), spelled, None)


def _clean_cells(batch: InputBatch, date_order: str | None) -> pa.Table:
    """Returns the batch with the columns of a `Row`."""
    # Our CSV files put an apostrophe before what a spreadsheet would take for a formula.
    raw = {name: pc.replace_substring_regex(batch.text(name), r"^'([=+@-])", r"\1") for name in _COLUMNS}
    trimmed = {name: cells.as_name(column) for name, column in raw.items()}
    trimmed["rater"] = cells.as_author(raw["rater"])
    # `as_name` takes "none" for an empty cell, but here it is an answer: the comment is in no category.
    says_none = pc.equal(pc.ascii_lower(pc.utf8_trim_whitespace(raw["categories"])), "none")
    trimmed["categories"] = pc.if_else(says_none, "none", trimmed["categories"])
    trimmed["usable_id"] = cells.as_id(raw["comment_id"])
    times = read_times(_time_cells(batch), date_order)
    columns = {name: pc.replace_substring_regex(column, r"\s+", " ").fill_null("") for name, column in trimmed.items()}
    return pa.table(columns | {"time": times.micros, "time_fault": times.faults})


def _rater_from_file_name(place: PurePosixPath) -> str:
    """Returns the file's name without the batch's id, and without the number that a browser gives a second download."""
    stem = re.sub(rf"\b{_BATCH_ID}(?![^\W_])|\(\d+\)", "", place.stem.casefold()).strip(" -_.")
    if not stem:
        raise UsageError(f"{place} names no rater. Fill in its rater column, or pass --rater NAME.")
    return stem


def _parse_vote(row: Row, rater: str | None, file: InputFile, line: int) -> Vote:
    """Returns a rater's vote on an item of a batch. Raises `ValueError` if the row is unusable."""
    item = row["item"].lower()
    if not _ITEM.fullmatch(item):
        raise ValueError("the item is missing or was changed, and there is no comment_id. Restore it from the batch")
    verdict = _parse_verdict(row["verdict"], _VERDICT_BY_SPELLING)
    if not rater:
        raise ValueError("the rater is blank, and the file has several. Fill it in")
    categories = _parse_categories(row["categories"])
    return Vote(item, None, None, rater, verdict, categories, _voted_at(row, file), file.place, line)


def _parse_decisions(row: Row, rater: str, file: InputFile, line: int) -> list[Vote]:
    """Returns a moderator's decision once for the row's comment, and once for each id in its `copy_ids`.

    The review queue shows near-duplicate comments as one row, and lists the others in `copy_ids`.
    The `categories` in a row of the review queue are the model's, not the moderator's, so they are left out.
    """
    try:
        copy_ids = msgspec.json.decode(row["copy_ids"] or "[]", type=list[str])
    except ValueError:
        raise ValueError("copy_ids is not a JSON list of ids. Restore it from the queue") from None
    if not row["usable_id"]:
        raise ValueError("id was rounded to a float; export the column as text")
    if row["time_fault"]:
        raise ValueError(row["time_fault"])
    ids = dict.fromkeys([row["usable_id"], *copy_ids])
    source = row["source"].lower() or None
    if not row["verdict"] and row["action"].lower() not in _ACTION_BY_SPELLING:
        raise ValueError(f"action {row['action'][:30]!r} does not say if the flag was right. Fill in a column verdict")
    verdict = _parse_verdict(row["verdict"] or row["action"], _VERDICT_BY_SPELLING | _VERDICT_BY_ACTION)
    spelled_action = row["action"].lower()[:_LONGEST_ACTION]
    action: str | None
    if spelled_action:
        action = _ACTION_BY_SPELLING.get(spelled_action, spelled_action)
    else:  # The verdict may itself be an action, such as `removed`.
        action = _ACTION_BY_SPELLING.get(row["verdict"].lower())
    time = _voted_at(row, file)
    return [Vote(None, source, comment_id, rater, verdict, None, time, file.place, line, action) for comment_id in ids]


def _parse_verdict(cell: str, spellings: dict[str, str]) -> str:
    """Returns "yes", "no" or "unsure" for a cell. Raises `ValueError` if the cell is not among `spellings`."""
    if cell.lower() not in spellings:
        raise ValueError(f"verdict {cell[:30]!r} is not yes, no or unsure")
    return spellings[cell.lower()]


def _parse_categories(cell: str) -> list[str] | None:
    """Returns the categories that a cell names. That is an empty list for `none`, and None for an empty cell."""
    with_underscores = re.sub(r"(identity|sexual)[ -]", r"\1_", cell.lower())
    marked = set(re.findall(r"\w+", with_underscores))
    unknown = marked - {"none", *CATEGORIES}
    if unknown:
        raise ValueError(f"category {min(unknown)[:30]!r} is not one of {', '.join(CATEGORIES)}")
    return [name for name in CATEGORIES if name in marked] if cell else None


def _voted_at(row: Row, file: InputFile) -> datetime:
    """Returns the row's own time, or else the time when its file was last modified, or else the present."""
    if row["time"] is not None:
        return datetime.fromtimestamp(row["time"] / MICROS, UTC)
    return datetime.fromtimestamp(file.modified / 1e9, UTC) if file.modified else datetime.now(UTC)
