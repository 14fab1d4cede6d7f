"""Takes a wrongly read input, or a whole source, out of `comments`. Unlike `forget`, it lets them be read again."""

from collections import Counter
from fnmatch import fnmatchcase
from pathlib import Path

import pyarrow.compute as pc

from threadsift import storage
from threadsift.errors import UsageError
from threadsift.settings import fingerprint
from threadsift.tables.comments.inputs import files_of, gave, given_by, given_by_others, reading_id
from threadsift.tables.comments.revisions import revise
from threadsift.tables.comments.store import KEY, Corrections, commit_comments, merge_comments
from threadsift.tables.delta import Table
from threadsift.tables.lineage import Reading
from threadsift.tables.rewriting import rewrite
from threadsift.tables.runs import Run


def remove_inputs(run: Run, names: list[str]) -> int:
    """Returns how many of their rows stay because another input gave them too."""
    comments, input_rows = run.warehouse.table("comments"), run.warehouse.table("input_rows")
    readings = [reading for name in names for reading in _readings_named(comments, name)]
    theirs, others = given_by(run, input_rows, readings), given_by_others(run, input_rows, readings)
    shared = others.join(theirs, KEY, "left_semi")
    for (sharer,) in shared.select("reading_id").distinct().collect():
        if other := comments.lineage.readings.get(sharer):
            other.asked, other.overwrites = [], True
    kept = shared.select(*KEY).distinct().count()
    days = {day for day in comments.days if any(gave(reading, day) for reading in readings)}
    change = merge_comments(run, comments, [], set(), Corrections(theirs.join(others, KEY, "left_anti"), None, days))
    _forget_readings(run, comments, readings)
    commit_comments(run, comments, change)
    input_rows.swap([], files_of(input_rows, readings))
    return kept


def _readings_named(comments: Table, name: str) -> list[Reading]:
    """A file, a folder or a pattern, whether or not it is still there, or a table."""
    place = storage.absolute(name, Path.cwd())
    found = [
        reading
        for reading in comments.lineage.readings.values()
        if reading.name in (name, place) or reading.name.startswith(f"{place}/") or fnmatchcase(reading.name, place)
    ]
    if not found:
        raise UsageError(
            f"No stored input is called {place}. What threadsift 0.1 stored can only be removed with --source NAME."
        )
    return found


def remove_source(run: Run, source: str) -> None:
    comments, input_rows = run.warehouse.table("comments"), run.warehouse.table("input_rows")
    if not (files := [file for file in comments.files() if file.partition["source"] == source]):
        stored = sorted({stored_source for stored_source, _ in comments.days})
        raise UsageError(f"No source {source} is stored. There are: {', '.join(stored) or 'none'}.")
    readings = [reading for reading in comments.lineage.readings.values() if reading.gave.pop(source, None)]
    for reading in readings:
        reading.asked = []
    _forget_readings(run, comments, [reading for reading in readings if not reading.gave])
    comments.lineage.format_1_inputs = {}
    revise(comments, {day for day in comments.days if day[0] == source}, Counter())
    comments.swap([], files)
    run.counts.withdrawn += sum(file.rows for file in files)
    edited = rewrite(run, input_rows, input_rows.files(), lambda rows: rows.filter(pc.field("source") != source))
    input_rows.swap(edited.added, edited.removed)


def _forget_readings(run: Run, comments: Table, readings: list[Reading]) -> None:
    for reading in readings:
        comments.lineage.readings.pop(reading_id(reading), None)
    rejects, ids = run.warehouse.table("rejects"), {fingerprint(reading.name) for reading in readings}
    if files := [file for file in rejects.files() if file.partition["file_id"] in ids]:
        rejects.swap([], files)
