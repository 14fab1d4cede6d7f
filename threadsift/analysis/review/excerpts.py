"""Cuts a long comment down to an excerpt around its decisive evidence.

Evidence is the parts of a text that made the model flag it. The evidence for its most serious category is decisive.
"""

from itertools import accumulate
from typing import NamedTuple

LONGEST_WORD = 20  # A cut moves this far at most, to fall between two words.


class TextPiece(NamedTuple):
    """A piece is a stretch of a comment's text that is either all evidence for its flag, or not evidence at all."""

    text: str
    is_evidence: bool
    is_decisive: bool = False


def excerpt(pieces: list[TextPiece], room: int) -> list[TextPiece]:
    """Returns up to `room` characters that hold as many decisive pieces as can be, with "…" for what is left out."""
    text = "".join(piece.text for piece in pieces)
    if len(text) <= room:
        return pieces
    piece_ends = accumulate(len(piece.text) for piece in pieces)
    spans = [(end - len(piece.text), end) for piece, end in zip(pieces, piece_ends, strict=True)]
    decisive_spans = [span for span, piece in zip(spans, pieces, strict=True) if piece.is_decisive]
    evidence_start, evidence_end = _densest_range(decisive_spans, room)
    start, end = _window_around(text, evidence_start, evidence_end, room)

    kept = []
    if start > 0:
        kept.append(TextPiece("… ", is_evidence=False))
    for piece, (piece_start, piece_end) in zip(pieces, spans, strict=True):
        if piece_start < end and start < piece_end:
            kept.append(piece._replace(text=text[max(start, piece_start) : min(end, piece_end)]))
    if end < len(text):
        kept.append(TextPiece(" …", is_evidence=False))
    return kept


def _densest_range(spans: list[tuple[int, int]], room: int) -> tuple[int, int]:
    """Returns the start and end of the longest run of spans that fits into `room`, or (0, 0) if there are no spans."""
    if not spans:
        return 0, 0
    runs = []
    for index, (run_start, _) in enumerate(spans):
        fitting = [(start, end) for start, end in spans[index:] if end - run_start <= room]
        runs.append(fitting or [spans[index]])
    longest_run = max(runs, key=len)
    first_start, _ = longest_run[0]
    _, last_end = longest_run[-1]
    return first_start, last_end


def _window_around(text: str, evidence_start: int, evidence_end: int, room: int) -> tuple[int, int]:
    """Returns the start and end of up to `room` characters centred on the evidence, cut between words if possible."""
    lead_in = max(0, room - (evidence_end - evidence_start)) // 2
    start = max(0, min(evidence_start - lead_in, len(text) - room))
    end = start + room
    if start > 0:
        first_space = text.find(" ", start, min(evidence_start, start + LONGEST_WORD))
        start = max(start, first_space + 1)
    if end < len(text):
        last_space = text.rfind(" ", max(evidence_end, end - LONGEST_WORD), end + 1)
        if last_space > 0:
            end = last_space
    return start, end
