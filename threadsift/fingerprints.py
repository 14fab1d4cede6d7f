"""Short hashes of plain values. Warehouses store them, so the text that is hashed must never change."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from typing import TypeAlias

Plain: TypeAlias = "str | int | float | Sequence[Plain] | Mapping[str, Plain] | None"

_NEEDS_ESCAPE = re.compile(r"[\x00-\x1f\x7f\\]")
_SHORT_ESCAPES = {"\\": r"\\", "\t": r"\t", "\n": r"\n", "\r": r"\r"}


def fingerprint(*parts: Plain) -> str:
    """Returns a hash of the inputs of some work, to tell later whether they have changed."""
    return hashlib.sha256(_spelled(parts).encode(errors="backslashreplace")).hexdigest()[:16]


def content_id(*parts: Plain) -> str:
    """Returns an id for a row that has none, from its cells."""
    return hashlib.blake2b(_spelled(parts).encode("ascii", "backslashreplace"), digest_size=8).hexdigest()


def _spelled(value: Plain) -> str:
    """Writes a value as text. Any other type is refused, since its spelling could change with a library."""
    match value:
        case str():
            return _quoted(value)
        case None | int() | float():
            return str(value)
        case tuple() if len(value) == 1:
            return f"({_spelled(value[0])},)"
        case tuple():
            return f"({', '.join(map(_spelled, value))})"
        case list():
            return f"[{', '.join(map(_spelled, value))}]"
        case dict():
            pairs = (f"{_spelled(key)}: {_spelled(item)}" for key, item in value.items())
            return f"{{{', '.join(pairs)}}}"
    raise TypeError(f"A fingerprint takes plain values, and no {type(value).__name__}")


def _quoted(text: str) -> str:
    escaped = _NEEDS_ESCAPE.sub(_escape, text)
    if "'" in text and '"' not in text:
        return f'"{escaped}"'
    return "'" + escaped.replace("'", r"\'") + "'"


def _escape(found: re.Match[str]) -> str:
    return _SHORT_ESCAPES.get(found[0]) or rf"\x{ord(found[0]):02x}"
