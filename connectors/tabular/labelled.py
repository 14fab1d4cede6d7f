"""Reads a user's tables of labelled comments onto the driver, for training and evaluation.

A shape says how to recognise and read one tool's exports.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import cast

import pyarrow as pa

from threadsift import storage
from threadsift.connectors.batches import as_records, to_table
from threadsift.connectors.files.archives import unpacked
from threadsift.connectors.files.streams import find_files
from threadsift.connectors.mappings.field_mapping import KnownMappings
from threadsift.connectors.mappings.shape import Shape
from threadsift.connectors.records import Comment, Unusable
from threadsift.connectors.tabular.cells import as_name
from threadsift.connectors.tabular.columns import LABEL_SYNONYMS
from threadsift.connectors.tabular.input_rows import InputRows
from threadsift.connectors.tabular.options import TableOptions
from threadsift.connectors.tabular.reader import UserTableReader, user_table_readers
from threadsift.connectors.tabular.shapes import TOOL_SHAPES
from threadsift.connectors.tabular.source_names import default_source
from threadsift.errors import ThreadsiftError
from threadsift.model_output import CATEGORIES
from threadsift.schemas import LABELLED, conform, with_columns

VOTE_SHARE = 0.4  # Kennedy et al. 2017: harassment if 2 of 5 raters say so.
_FLOAT_TOLERANCE = 1e-9  # So that a mean which equals the share is not missed through rounding.
_VOTED_FIELDS = ("label", *CATEGORIES)
_VERDICTS = {"true": 1.0, "yes": 1.0, "y": 1.0, "t": 1.0, "false": 0.0, "no": 0.0, "n": 0.0, "f": 0.0}


@dataclass(frozen=True)
class _LabelledRow:
    """A labelled row is one line of a table: a comment with one rater's votes, or with the shares of several."""

    line: int
    comment: Comment
    votes: dict[str, float]  # By `label` or category. A blank cell is no vote.
    weight: float | None
    language: str | None


def read_labelled(
    paths: list[str], options: TableOptions, vote_share: float = VOTE_SHARE, shapes: Sequence[Shape] = TOOL_SHAPES
) -> pa.Table:
    """Returns one row for each comment, whose label is true if at least `vote_share` of its raters said yes.

    Several rows with one id are different raters' votes, and a label between 0 and 1 is the share who said yes. A
    column that is named for a category is read like `label`.
    """
    rows_by_comment = _rows_by_comment(_tables(paths, options, shapes))
    columns = {}
    for name in _VOTED_FIELDS:
        columns[name] = pa.array([_outcome_of_vote(rows, name, vote_share) for rows in rows_by_comment], pa.bool_())
    if columns["label"].null_count == len(rows_by_comment):
        raise ThreadsiftError(f"No row of {', '.join(paths)} has a label.")
    first_rows = [rows[0] for rows in rows_by_comment]
    columns["weight"] = pa.array([row.weight for row in first_rows], pa.float64())
    columns["language"] = pa.array([row.language for row in first_rows], pa.string())
    return conform(with_columns(to_table([row.comment for row in first_rows]), columns), LABELLED)


def _rows_by_comment(tables: Iterator[UserTableReader]) -> list[list[_LabelledRow]]:
    """Groups the tables' rows by source and id. Raises if the rows of one id differ in their text."""
    groups: dict[tuple[str, str], list[_LabelledRow]] = {}
    for table in tables:
        for row in _labelled_rows(table):
            group = groups.setdefault((row.comment.source, row.comment.comment_id), [])
            group.append(row)
            if group[0].comment.text != row.comment.text:
                where = f"{table.table.place}, line {row.line}"
                raise ThreadsiftError(f"{where}: id {row.comment.comment_id} has another text in an earlier row.")
    return list(groups.values())


def _tables(paths: list[str], options: TableOptions, shapes: Sequence[Shape]) -> Iterator[UserTableReader]:
    """Yields a reader for each table under the paths, including those inside archives."""
    for place in map(storage.absolute, paths):
        for file in find_files(place, options.encoding, may_hold_labels):
            for member in unpacked(file, may_hold_labels):
                yield from user_table_readers(
                    member, options, default_source(place, file.place), shapes, KnownMappings()
                )


def may_hold_labels(path: str) -> bool:
    """Tells whether to read a file for labels. They are costly to miss, so only documents and the like are left out."""
    path = path.lower()
    return not path.endswith((".html", ".md", ".pdf", ".png", ".jpg", "readme.txt", "thumbs.db", "desktop.ini"))


def _outcome_of_vote(rows: list[_LabelledRow], name: str, vote_share: float) -> bool | None:
    """Tells whether the mean vote for the field `name` reaches `vote_share`. Returns None if nobody voted."""
    votes = [row.votes[name] for row in rows if name in row.votes]
    if not votes:
        return None
    return sum(votes) / len(votes) >= vote_share - _FLOAT_TOLERANCE


def _labelled_rows(table: UserTableReader) -> list[_LabelledRow]:
    """Returns all rows of a table. A bad row raises an error, since labels are too costly to lose quietly."""
    place = table.table.place
    labelled: list[_LabelledRow] = []
    input_rows = InputRows(extra_fields=list(LABEL_SYNONYMS))
    input_rows.add(table)
    for rows in input_rows.finish():
        if rows.rejects:
            raise ThreadsiftError(f"{place}, line {rows.rejects[0].line}: {rows.rejects[0].reason}.")
        labels = pa.table({name: as_name(rows.comments[name].combine_chunks()) for name in LABEL_SYNONYMS})
        comments = cast(list[Comment], as_records(rows))
        for line, comment, cells in zip(rows.comments["line"].to_pylist(), comments, labels.to_pylist(), strict=True):
            try:
                votes = {name: _parse_vote(name, cells[name]) for name in _VOTED_FIELDS if cells[name]}
                weight = _parse_weight(cells["weight"]) if cells["weight"] else None
            except Unusable as error:
                raise ThreadsiftError(f"{place}, line {line}: {error}.") from error
            language = cells["language"].lower() if cells["language"] else None
            labelled.append(_LabelledRow(line, comment, votes, weight, language))
    if labelled and not table.fields.get("label"):
        raise ThreadsiftError(f"{place} has no column named label. Name it with --column label=NAME.")
    return labelled


def _parse_vote(name: str, cell: str) -> float:
    """Returns 1 for yes, 0 for no, or the share of raters that the cell gives."""
    vote = _VERDICTS.get(cell.lower(), _number_or_nan(cell))
    if not 0 <= vote <= 1:
        raise Unusable(f"{name} {cell[:30]!r} is not 1 or 0, true or false, yes or no, or a share of raters")
    return vote


def _parse_weight(cell: str) -> float:
    """Returns the weight in a cell. Raises Unusable unless it is a number from 0 to a million."""
    weight = _number_or_nan(cell)
    if not 0 <= weight <= 1e6:
        raise Unusable(f"weight {cell[:30]!r} is not a number from 0 to 1,000,000")
    return weight


def _number_or_nan(cell: str) -> float:
    """Returns the number in a cell, which may have a decimal comma, or NaN if there is none."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return float("nan")
