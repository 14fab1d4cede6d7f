"""Labelled tables, read onto the driver for fitting and evaluation."""

from collections import defaultdict
from typing import Any

import pyarrow as pa

from threadsift import storage
from threadsift.connectors.batches import to_table
from threadsift.connectors.file_source import default_source
from threadsift.connectors.files.streams import InputFile, find_files
from threadsift.connectors.records import Comment, Reject, Unusable
from threadsift.connectors.tabular.comments import OwnTable, TableOptions, is_null
from threadsift.errors import ThreadsiftError
from threadsift.schemas import LABELLED, conform

VOTE_SHARE = 0.4  # Kennedy et al. 2017: harassment if 2 of 5 raters say so.
_VERDICTS = {"true": 1.0, "yes": 1.0, "y": 1.0, "t": 1.0, "false": 0.0, "no": 0.0, "n": 0.0, "f": 0.0}


def read_labelled(paths: list[str], options: TableOptions, vote_share: float = VOTE_SHARE) -> pa.Table:
    """Several rows with one id are raters' votes, and a label between 0 and 1 is the share who said yes."""
    comments: dict[tuple[str, str], tuple[Comment, float | None]] = {}
    votes = defaultdict(list)
    for place in map(storage.absolute, paths):
        for file in find_files(place, options.encoding):
            for line, comment, vote, weight in _votes(file, options, default_source(place, file)):
                key = comment.source, comment.comment_id
                if comments.setdefault(key, (comment, weight))[0].text != comment.text:
                    raise ThreadsiftError(f"{file.place}, line {line}: id {key[1]} has another text in an earlier row.")
                if vote is not None:
                    votes[key].append(vote)
    if not votes:
        raise ThreadsiftError(f"No row of {', '.join(paths)} has a label.")
    labels = [sum(votes[key]) / len(votes[key]) >= vote_share - 1e-9 if key in votes else None for key in comments]
    rows = to_table([comment for comment, _ in comments.values()])
    weights = pa.array([weight for _, weight in comments.values()], pa.float64())
    return conform(rows.append_column("label", pa.array(labels)).append_column("weight", weights), LABELLED)


def _votes(
    file: InputFile, options: TableOptions, source: str
) -> list[tuple[int, Comment, float | None, float | None]]:
    """A bad row stops everything: there is no `rejects` here, and labels cost too much to lose quietly."""
    found = []
    for line, record, cells in OwnTable(file, options, source).read():
        try:
            if isinstance(record, Reject):
                raise Unusable(record.reason)
            found.append((line, record, _vote(cells.get("label")), _weight(cells.get("weight"))))
        except Unusable as error:
            raise ThreadsiftError(f"{file.place}, line {line}: {error}.") from error
    if found and "label" not in cells:
        raise ThreadsiftError(f"{file.place} has no column named label. Name it with --column label=NAME.")
    return found


def _vote(cell: Any) -> float | None:
    if is_null(cell):
        return None
    vote = _VERDICTS.get(str(cell).strip().lower(), _number(cell))
    if not 0 <= vote <= 1:
        raise Unusable(f"label {str(cell)[:30]!r} is not 1 or 0, true or false, yes or no, or a share of raters")
    return vote


def _weight(cell: Any) -> float | None:
    if is_null(cell):
        return None
    if not 0 <= (weight := _number(cell)) <= 1e6:
        raise Unusable(f"weight {str(cell)[:30]!r} is not a number from 0 to 1,000,000")
    return weight


def _number(cell: Any) -> float:
    try:
        return float(str(cell).replace(",", "."))
    except ValueError:
        return float("nan")
