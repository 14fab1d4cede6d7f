"""Makes a damaged warehouse whole: lost files leave the log, and what they held is read or made again."""

from collections import Counter
from enum import Enum, auto

import pyarrow as pa

from threadsift import storage
from threadsift.connectors.state import load_state, save_state
from threadsift.errors import ThreadsiftError
from threadsift.log import log
from threadsift.pipeline.maintenance.lost_log import data_files, finish_recovery, recover_rows, recovery_marker
from threadsift.schemas import COMMENTS
from threadsift.tables.comments.inputs import FORMAT_1_READING, files_of, gave, input_id
from threadsift.tables.comments.revisions import revise
from threadsift.tables.damage import Damage, find_damage, is_readable, lost_files
from threadsift.tables.delta import Table
from threadsift.tables.layout import ROWS, Damaged, DataFile, SourceDay, files_on, repair_advice
from threadsift.tables.lineage import Lineage, Slice
from threadsift.tables.reading import only
from threadsift.tables.rewriting import map_files, recount
from threadsift.tables.runs import Run
from threadsift.tables.scores import COUNTED, count_scores, scores_slice
from threadsift.tables.warehouse import TABLES, Warehouse

DERIVED = ("attacks", "incidents", "daily_rates")
RECORDS = ("runs", "rejects", "input_rows", "alerts")  # No result depends on these.


class Losses(Enum):
    """Which rows a job may give up. A file that leaves the log can no longer be restored from a backup."""

    REFUSE = auto()  # Only those that can be made again.
    REREAD = auto()  # Also comments whose input files are still there.
    ERASING = auto()  # All but those of `forgotten`, which other jobs must go on missing.
    ACCEPT = auto()


def examine(run: Run, losses: Losses) -> list[Damage]:
    """The damage that this job will repair. Raises if there is some that it may not."""
    warehouse, found = run.warehouse, {damage.table: damage for damage in find_damage(run.warehouse)}
    interrupted = (name for name in TABLES if storage.exists(recovery_marker(warehouse.layout(name))))
    found |= {name: Damage(name, "has lost its _delta_log", lost_log=True) for name in interrupted}
    if losses in (Losses.ERASING, Losses.ACCEPT):
        readable = (name for name in TABLES if not (name in found and found[name].lost_log))
        found |= {name: damage for name in readable if (damage := _unreadable(run, warehouse.table(name)))}
    if losses == Losses.ERASING and "forgotten" in found and not found["forgotten"].lost_log:
        del found["forgotten"]
    for damage in found.values():
        if not _may_repair(warehouse, damage, losses):
            raise ThreadsiftError(f"{damage} {advice(warehouse, damage)}")
    return list(found.values())


def advice(warehouse: Warehouse, damage: Damage) -> str:
    if _can_be_made_again(warehouse, damage):
        return f"{repair_advice(warehouse.root)} Nothing is lost."
    if _has_files_without_log(warehouse, damage) and not warehouse.needs_migration:
        return f"Restore it from a backup, or recover its rows from its files. {repair_advice(warehouse.root)}"
    if _has_files_without_log(warehouse, damage):
        return f"Restore it from a backup. To go on without its rows, delete {warehouse.layout(damage.table).place}."
    return f"Restore what is lost from a backup, or give it up. {repair_advice(warehouse.root)}"


def _unreadable(run: Run, table: Table) -> Damage | None:
    layout, files = table.layout, table.files()
    readable = map_files(run, files, lambda file: is_readable(layout, file))
    lost = [file for file, is_whole in zip(files, readable, strict=True) if not is_whole]
    return lost_files(table, lost) if lost else None


def _may_repair(warehouse: Warehouse, damage: Damage, losses: Losses) -> bool:
    if _can_be_made_again(warehouse, damage):
        return True
    if losses == Losses.REREAD:
        return damage.table == "comments" and not damage.lost_log and _can_be_read_again(warehouse, damage.lost_files)
    return losses != Losses.REFUSE and not (warehouse.needs_migration and _has_files_without_log(warehouse, damage))


def _has_files_without_log(warehouse: Warehouse, damage: Damage) -> bool:
    return damage.lost_log and bool(data_files(warehouse.layout(damage.table)))


def _can_be_made_again(warehouse: Warehouse, damage: Damage) -> bool:
    if damage.table in (*DERIVED, *RECORDS) or not (damage.lost_files or damage.lost_log):
        return True
    if damage.table != "scores":
        return False
    try:
        closed = [day for day, found in warehouse.table("comments").days.items() if found.closed]
    except Damaged:
        return False
    return not (closed if damage.lost_log else files_on(damage.lost_files, closed))


def _can_be_read_again(warehouse: Warehouse, lost: list[DataFile]) -> bool:
    """Whether all that gave rows on those days are files that are still there, and were read in one version only."""
    try:
        lineage, input_rows = warehouse.table("comments").lineage, warehouse.table("input_rows")
    except Damaged:
        return False
    days = {day: found for day, found in lineage.slices().items() if files_on(lost, [day])}
    readings = [reading for reading in lineage.readings.values() if any(gave(reading, day) for day in days)]
    if files_of(input_rows, [FORMAT_1_READING]) or any(found.closed for found in days.values()):
        return False
    return len(set(map(input_id, readings))) == len(readings) > 0 and all(_is_file(one.name) for one in readings)


def _is_file(name: str) -> bool:
    return "/" in name and storage.exists(name)


def repair(run: Run, found: list[Damage]) -> None:
    """Each table in one commit. `score` and `analyse` then see what is left for them to make again."""
    for damage in sorted(found, key=lambda damage: damage.table == "comments"):  # Its repair looks at `scores`.
        log.warning("%s Repairing it.", damage)
        layout, recovered = run.warehouse.layout(damage.table), list[DataFile]()
        if damage.lost_log and not _can_be_made_again(run.warehouse, damage):
            recovered = recover_rows(run, layout)
        elif damage.lost_log:
            recreate(run.warehouse, damage.table)
        table = run.warehouse.table(damage.table)
        kept = recovered + [file for file in table.files() if file not in damage.lost_files]
        if damage.table in DERIVED:
            table.lineage, kept = Lineage(), []
        elif damage.table == "scores":
            _recount_scores(run, table, kept)
        elif damage.table == "comments":
            _recount_comments(run, table, kept)
        elif damage.table == "forgotten" and not recovered:
            log.warning("People and comments that were forgotten can now be stored again. Forget them again.")
        table.swap(recovered, damage.lost_files if kept else table.files())
        if damage.lost_log:
            finish_recovery(layout, recovered)
        run.counts.tables_repaired += 1


def recreate(warehouse: Warehouse, name: str) -> None:
    storage.remove_folder(warehouse.layout(name).place)
    Table.create(warehouse.layout(name))


def lineage_or_none(table: Table) -> Lineage:
    """A lost record starts again from nothing."""
    try:
        return table.lineage
    except Damaged:
        table.lineage = Lineage()
        return table.lineage


def _recount_scores(run: Run, scores: Table, files: list[DataFile]) -> None:
    lineage, counts = lineage_or_none(scores), recount(run, scores, files, COUNTED, count_scores)
    for day in counts.keys() | lineage.slices().keys():
        if day not in counts or counts[day][ROWS] != (lineage.get(day) or Slice()).rows:
            lineage.set(day, scores_slice(counts[day], None) if day in counts else None)


def _recount_comments(run: Run, comments: Table, files: list[DataFile]) -> None:
    lineage = lineage_or_none(comments)
    counts = recount(run, comments, files, only(COMMENTS, "source", "day", "text"), _count_texts)
    before, after = comments.rows_by_day(), Counter({day: found[ROWS] for day, found in counts.items()})
    revise(comments, {day for day in before | after if before[day] != after[day]}, after)
    for day, scored in run.warehouse.table("scores").days.items():
        if day in after and day not in before and scored.scored and not counts[day]["texts"]:
            lineage.days[day[0]][day[1]].closed = True
    if lost := before - after:
        _read_again(run.warehouse, lineage, lost)


def _count_texts(rows: pa.Table) -> Counter[str]:
    return Counter(texts=len(rows) - rows["text"].null_count)


def _read_again(warehouse: Warehouse, lineage: Lineage, lost: Counter[SourceDay]) -> None:
    """No input that gave rows on those days counts as stored any more."""
    first, last = min(day for _, day in lost), max(day for _, day in lost)
    readings = [reading for reading in lineage.readings.values() if any(gave(reading, day) for day in lost)]
    lineage.format_1_inputs = {}
    for reading in readings:
        reading.asked, reading.lost_rows = [], _is_file(reading.name)
    for name in {reading.source_name for reading in readings if reading.source_name}:
        state = load_state(warehouse.source_state(name))
        state.reached = {table: min(day, first) for table, day in state.reached.items()}
        save_state(warehouse.source_state(name), state)
    names = sorted({reading.source_name or reading.name for reading in readings})
    log.warning(
        "%s comment(s) from %s to %s are lost until those days are ingested again%s.",
        *(f"{lost.total():,}", first, last, f" from {', '.join(names[:5])}" if names else ""),
    )
