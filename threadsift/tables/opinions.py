"""Stores the judge's answers in `opinions` as they come, and drops those whose comments have changed.

The judge is a language model that gives a second opinion on comments.
"""

from collections.abc import Collection
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from threadsift.schemas import OPINIONS
from threadsift.tables.delta import StoredTable
from threadsift.tables.layout import DataFile
from threadsift.tables.reading import scan_files
from threadsift.tables.writing import write_files

CommentKey = tuple[str, str]  # A source and a comment's id.


class OpinionWriter:
    """A writer keeps one run's answers in one file, which each commit replaces. A comment has at most one row."""

    def __init__(self, table: StoredTable, to_replace: Collection[CommentKey]) -> None:
        """Moves the stored opinions on the comments in `to_replace` into the run's file.

        An old opinion thus stays in the table until `commit` replaces it with the new one.
        """
        self._table = table
        self._rows: dict[CommentKey, dict[str, Any]] = {}
        self._files: list[DataFile] = []
        if to_replace:
            old_files, new_files, taken_rows = _take_out(table, to_replace)
            self._rows = _by_comment(taken_rows.to_pylist())
            self._files = write_files([taken_rows], table.layout)
            table.swap([*new_files, *self._files], old_files)

    def commit(self, rows: list[dict[str, Any]]) -> None:
        """Stores these answers. Each replaces any row that the run's file has for the same comment."""
        self._rows |= _by_comment(rows)
        written = write_files([pa.Table.from_pylist(list(self._rows.values()), OPINIONS)], self._table.layout)
        self._table.swap(written, self._files)
        self._files = written


def drop_opinions(table: StoredTable, keys: Collection[CommentKey]) -> None:
    """Removes the opinions on these comments from the table, in one commit."""
    if keys:
        old_files, new_files, _ = _take_out(table, keys)
        table.swap(new_files, old_files)


def _by_comment(rows: list[dict[str, Any]]) -> dict[CommentKey, dict[str, Any]]:
    return {(row["source"], row["comment_id"]): row for row in rows}


def _take_out(table: StoredTable, keys: Collection[CommentKey]) -> tuple[list[DataFile], list[DataFile], pa.Table]:
    """Rewrites the table's files without these comments, but commits nothing.

    Returns the old files that hold any of the comments, the new files to replace them, and the rows taken out.
    """
    wanted = pa.array(["/".join(key) for key in keys], pa.string())
    old_files: list[DataFile] = []
    kept_rows: list[pa.Table] = []
    taken_rows = [OPINIONS.empty_table()]
    for file in table.files():
        rows = pa.concat_tables([OPINIONS.empty_table(), *scan_files(table.layout, [file])])
        is_wanted = pc.is_in(pc.binary_join_element_wise(rows["source"], rows["comment_id"], "/"), wanted)
        if pc.any(is_wanted).as_py():
            old_files.append(file)
            kept_rows.append(rows.filter(pc.invert(is_wanted)))
            taken_rows.append(rows.filter(is_wanted))
    return old_files, write_files(kept_rows, table.layout), pa.concat_tables(taken_rows)
