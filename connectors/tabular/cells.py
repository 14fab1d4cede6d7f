"""One cell of a user's table as a name, an id or a truth value."""

import re
from typing import Any

from threadsift.connectors.placeholders import PLACEHOLDERS
from threadsift.connectors.records import Unusable

# As programs spell them. `Nan` and `None` can be people's names, so an author's cell is compared with its case.
_NULLS = {"", "null", "NULL", "nan", "NaN", "NA", "n/a", "N/A", "#N/A", "\\N", "<NA>", "NaT"}
_NULLS_IN_ANY_CASE = {"none", *(spelling.lower() for spelling in _NULLS)}
_NOBODY = {*PLACEHOLDERS, "Deleted User"}
_TRUE = {"true", "t", "yes", "y", "1", "1.0"}
_AS_FLOAT = re.compile(r"(\d+)\.0+|\d([.,]\d+)?[eE]\+\d+")
_NAME_IN_RECORD = [
    re.compile(rf"""["']{key}["']: ?["']([^"']+)""")
    for key in ("acct", "username", "screen_name", "login", "handle", "name")
]


def is_blank(value: Any) -> bool:
    if type(value) is str:
        return not value or value.isspace()
    return value is None or value != value or value == []


def is_null(value: Any) -> bool:
    return value.strip().lower() in _NULLS_IN_ANY_CASE if type(value) is str else value is None or is_blank(value)


def is_true(value: Any) -> bool:
    return value is not None and str(value).strip().lower() in _TRUE


def as_text(value: Any) -> str | None:
    """A list is a text in pieces, each a string or a record with a `text`, as chat exports hold formatted text."""
    if is_blank(value):
        return None
    if isinstance(value, list):
        pieces = [piece.get("text") if isinstance(piece, dict) else piece for piece in value]
        if not all(isinstance(piece, str) for piece in pieces):
            raise Unusable("text is a list of values")
        return "".join(map(str, pieces))
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def as_name(value: Any) -> str | None:
    """None also for a list, which is no name."""
    if value is None or isinstance(value, list):
        return None
    name = (value if type(value) is str else as_text(value) or "").strip()
    return None if name.lower() in _NULLS_IN_ANY_CASE else name


def as_author(value: Any) -> str | None:
    name = "" if isinstance(value, list) else (as_text(value) or "").strip()
    if name.startswith("{") and ":" in name:  # A whole account, which pandas has written into one cell.
        return next((found[1] for pattern in _NAME_IN_RECORD if (found := pattern.search(name))), None)
    if name.endswith(".0") and name[:-2].isdecimal():
        return name[:-2]
    return None if name in _NULLS or name in _NOBODY else name


def is_deleted_account(value: Any) -> bool:
    return type(value) is str and value.strip() in _NOBODY


def identifier(value: Any) -> str | None:
    """An id as text. Programs that hold a column with blanks as floats write 17 as 17.0, and round long ids."""
    spelled = None if type(value) is bool else as_name(value)
    if not spelled or not (number := _AS_FLOAT.fullmatch(spelled)):
        return spelled
    if not number[1] or int(number[1][:20]) >= 2**53:
        raise Unusable("id was rounded to a float; export the column as text")
    return number[1]


def is_rounded(value: Any) -> bool:
    return not is_null(value) and bool(_AS_FLOAT.fullmatch(str(value))) and optional_identifier(value) is None


def optional_identifier(value: Any) -> str | None:
    try:
        return identifier(value)
    except Unusable:
        return None
