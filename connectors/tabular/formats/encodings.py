"""Tells whether a CSV file is UTF-8 or, as Excel saves it, Windows-1252."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from charset_normalizer import from_bytes

from threadsift.connectors.files.streams import InputFile
from threadsift.errors import ThreadsiftError

_SAMPLE_LINES = 100
_PREVIEWED_BLOCKS = 16


def with_encoding(file: InputFile, is_preview: bool) -> InputFile:
    """Returns the file with its encoding set, from its byte-order mark or --encoding if it has either.

    Otherwise the file is UTF-8 if at least half of its first non-ASCII lines are valid UTF-8, and else Windows-1252.
    """
    declared = file.declared_encoding(next(file.blocks(), b""))
    if declared:
        return replace(file, encoding=declared)
    sample = list(islice(_non_ascii_lines(file, is_preview), _SAMPLE_LINES))
    # charset-normalizer would take a UTF-8 file with one damaged byte for Windows-1252, and garble all of it.
    not_utf8 = [line for line in sample if line.decode(errors="ignore").encode() != line]
    if 2 * len(not_utf8) <= len(sample):
        return replace(file, encoding="utf-8")
    is_plausible_1252 = bool(from_bytes(b"\n".join(not_utf8), cp_isolation=["cp1252"], threshold=1))
    if not is_plausible_1252:
        raise ThreadsiftError(f"{file.place} is not UTF-8, UTF-16 or Windows-1252. Name its encoding with --encoding.")
    return replace(file, encoding="windows-1252")


def _non_ascii_lines(file: InputFile, is_preview: bool) -> Iterator[bytes]:
    """Yields the lines that have a byte beyond ASCII. For a preview, it looks only at the start of the file."""
    for chunk in islice(file.chunks(), _PREVIEWED_BLOCKS if is_preview else None):
        if not chunk.content.isascii():
            yield from (line for line in chunk.content.splitlines() if not line.isascii())
