"""Cleans and checks Arrow columns of text, for the readers of both Reddit dumps and users' tables."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from threadsift.connectors.records import LONGEST_ID, LONGEST_TEXT
from threadsift.connectors.text.placeholders import status_of


def null_where(cells: pa.Array, mask: pa.Array) -> pa.Array:
    """Returns the cells with NULL wherever `mask` is true."""
    return pc.if_else(mask.fill_null(False), None, cells) if mask.true_count else cells


def changed_where(cells: pa.Array, mask: pa.Array, change: Callable[[str], str | None]) -> pa.Array:
    """Returns the cells with `change` applied wherever `mask` is true, so that slow Python sees only those cells."""
    if not mask.true_count:
        return cells
    mask = mask.fill_null(False)
    replacements = pa.array(map(change, cells.filter(mask).to_pylist()), pa.string())
    return pc.replace_with_mask(cells, mask, replacements)


def status_and_text(status: pa.Array, title: pa.Array, body: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Returns each row's status (`visible`, `deleted` or `removed`), and its title and body joined into one text.

    A notice such as `[removed]` in the title or the body is left out of the text, and sets the status.
    """
    status, title = _without_notices(status, title)
    status, body = _without_notices(status, body)
    if title.null_count == len(title):
        return status, body
    return status, pc.coalesce(pc.binary_join_element_wise(title, body, "\n\n"), title, body)


def _without_notices(status: pa.Array, texts: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Returns the new statuses, and the texts with NULL in place of each notice such as `[removed]`.

    A row with a notice gets the status that the notice names, unless its status is already `deleted`.
    """
    may_be_notice = pc.starts_with(texts, "[")
    if not may_be_notice.true_count:
        return status, texts
    notice_status = changed_where(pc.if_else(may_be_notice, texts, None), may_be_notice, status_of)
    is_notice = pc.not_equal(notice_status, "visible").fill_null(False)
    sets_status = pc.and_(is_notice, pc.not_equal(status, "deleted"))
    return pc.if_else(sets_status, notice_status, status), null_where(texts, is_notice)


def where_too_long(text: pa.Array, comment_id: pa.Array, thread_id: pa.Array) -> pa.Array:
    """Returns the reason to reject each row whose text or ids are too long, and NULL for the other rows."""
    return pc.coalesce(
        _where_longer("text", text, LONGEST_TEXT),
        _where_longer("id", comment_id, LONGEST_ID),
        _where_longer("id", thread_id, LONGEST_ID),
    )


def _where_longer(field: str, values: pa.Array, max_characters: int) -> pa.Array:
    """Returns a reason that names `field` for each value that is too long, and NULL for the others."""
    # Counting bytes is far cheaper than counting characters, and no text has fewer bytes than characters.
    is_long = np.array(pc.greater(pc.binary_length(values), max_characters).fill_null(False))
    if is_long.any():
        is_long = np.array(pc.greater(pc.utf8_length(values), max_characters).fill_null(False))
    return pc.if_else(is_long, f"{field} is longer than {max_characters:,} characters", pa.scalar(None, pa.string()))
