"""Reads the `_notes/` of a format 1 table as a lineage, which is the record of what each of its days was made from."""

import json
from collections import Counter
from collections.abc import Iterable
from datetime import date
from typing import Any

from threadsift import storage
from threadsift.tables.layout import DataFile, SourceDay, TableLayout
from threadsift.tables.lineage import Lineage, MadeFrom, Slice

APPLICATION = "threadsift"  # The id of the Delta application transaction whose version names the current notes file.


def read_notes(layout: TableLayout, number: int | None, files: Iterable[DataFile]) -> Lineage:
    """Returns the lineage that the notes file with this number, if any, and the table's data files amount to.

    Later formats give each day a revision, a token that changes with the day's rows. Format 1 used a run's id for that.
    """
    notes = {} if number is None else json.loads(storage.read_bytes(f"{layout.place}/_notes/{number}.json"))
    day_rows: Counter[SourceDay] = Counter()
    for file in files:
        day_rows[file.partition["source"], file.partition["day"]] += file.rows
    lineage = Lineage(rows=day_rows.total(), inherited=notes.get("inputs", {}))

    if layout.name in ("comments", "scores"):
        for (source, day), rows in day_rows.items():
            day_notes = notes.get("days", {}).get(f"{source}/{day}", {})
            lineage.set_day((source, day), _slice_from_notes(lineage, day_notes, rows))
    else:
        rules_key = lineage.settings_key(notes["rules"]) if notes.get("rules") else ""
        for source_and_date, run_id in notes.get("made_from", {}).items():
            source, iso_date = source_and_date.rsplit("/", 1)
            lineage.set_day((source, date.fromisoformat(iso_date)), Slice(run_id, MadeFrom((run_id,), rules_key)))
    return lineage


def _slice_from_notes(lineage: Lineage, day_notes: dict[str, Any], rows: int) -> Slice:
    """Returns the lineage entry for a day of `comments` or `scores`, and adds any scoring settings to `lineage`."""
    day_slice = Slice(day_notes.get("revision") or day_notes.get("run_id", ""), rows=rows)
    day_slice.next_day = day_notes.get("next_day", "")
    day_slice.closed = day_notes.get("text_dropped", False)
    stamps = day_notes.get("made_from")
    if stamps:
        settings = {
            "model_id": day_notes["model_id"],
            "thresholds": {"score": day_notes["threshold"]},
            "looks_ahead": "next_day" in stamps,
        }
        settings_key = lineage.settings_key(settings)
        day_slice.made_from = MadeFrom(tuple(stamp or "" for stamp in stamps.values()), settings_key)
        day_slice.scored = day_notes.get("scored", 0)
        day_slice.flagged = day_notes.get("flagged", 0)
        day_slice.score_sum = day_notes.get("score", 0)
    return day_slice
