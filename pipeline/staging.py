"""The executors' half of ingest: read each unit into staged files."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from threadsift.connectors.batches import Screens, Tally, check_rejects, check_unit, read_batches
from threadsift.connectors.file_source import ReadProgress, shared_out
from threadsift.connectors.records import Input, Unit
from threadsift.errors import ThreadsiftError
from threadsift.features.siphash import siphash
from threadsift.pipeline.maintenance.erase import listed_erasure
from threadsift.progress import Meter, progress
from threadsift.schemas import COMMENTS
from threadsift.settings import Days, fingerprint
from threadsift.spark import GIB, is_local, machine_memory
from threadsift.tables.comments.inputs import as_input_rows
from threadsift.tables.comments.store import KEY
from threadsift.tables.delta import Table
from threadsift.tables.layout import DataFile, SourceDay, files_on, in_groups, rows_by_day
from threadsift.tables.lineage import Reading
from threadsift.tables.reading import by_day, is_on_days, only, scan_files
from threadsift.tables.rewriting import DRIVER_ROWS, map_pieces
from threadsift.tables.runs import Run
from threadsift.tables.warehouse import Warehouse
from threadsift.tables.writing import write_files

READER_MEMORY = 3 * GIB  # A dump's zstd window alone is 2 GiB.


@dataclass
class Staged:
    input: Input
    tally: Tally
    comments: list[DataFile] = field(default_factory=list)  # Each in its table's folder, not yet committed.
    rejects: list[DataFile] = field(default_factory=list)
    input_rows: list[DataFile] = field(default_factory=list)
    error: str | None = None


def screens(warehouse: Warehouse, comments: Table, days: Days) -> Screens:
    """Rows that are left out never reach a file, even a staged one."""
    found: Screens = {}
    if days != Days():
        within = (pc.field("day") >= (days.first or date.min)) & (pc.field("day") <= (days.last or date.max))
        found["outside the days asked for"] = lambda rows: rows.filter(within)
    if closed := {day for day, stored in comments.days.items() if stored.closed}:
        found["older than keep_text_days"] = lambda rows: rows.filter(pc.invert(is_on_days(rows, closed)))
    if (erasure := listed_erasure(warehouse)).forgotten:
        found["forgotten"] = erasure.from_comments
    return found


def stage(run: Run, units: Sequence[Unit], readings: dict[Input, Reading], screens: Screens) -> list[Staged]:
    """Raises if any input is bad. That is left to the driver, since Spark would try a failed task again."""
    rows, rejects, input_rows = map(run.warehouse.layout, ("comments", "rejects", "input_rows"))
    run_id, most_rejected = run.run_id, run.settings.max_reject_share

    context = run.spark.sparkContext
    cores = context.defaultParallelism
    readers = min(cores, max(1, machine_memory() // READER_MEMORY)) if is_local(run.spark) else cores
    shares = shared_out(units, readers)
    parts = list(chain.from_iterable(shares))
    meter = Meter.of(run.scratch, sum(ReadProgress(part).size for part in parts))

    def stage_unit(unit: Unit, add_done: Callable[[int, float], None]) -> Staged:
        staged, reading = Staged(unit.input, Tally(unit.origin)), ReadProgress(unit)
        shared = {"file": unit.origin, "run_id": run_id, "file_id": fingerprint(unit.origin)}

        def comments() -> Iterator[pa.Table]:
            for batch in read_batches(reading.unit, screens, staged.tally, most_rejected):
                if isinstance(batch, list):
                    unusable = pa.Table.from_pylist([shared | vars(reject) for reject in batch])
                    staged.rejects += write_files([unusable], rejects)
                else:
                    add_done(len(batch), reading.advance())
                    yield batch
            add_done(0, reading.size - reading.done)

        try:
            staged.comments = write_files(comments(), rows)
            keys = scan_files(rows, staged.comments, only(COMMENTS, *KEY))
            staged.input_rows = write_files((as_input_rows(some, readings[unit.input]) for some in keys), input_rows)
        except ThreadsiftError as error:
            staged.error = str(error)
        return staged

    def stage_units(of_task: Iterable[Unit]) -> list[Staged]:
        with meter.task() as add_done:
            return [stage_unit(unit, add_done) for unit in of_task]

    tasks = min(len(parts), readers if readers < cores else 8 * cores)
    with progress(f"Reading {len(units):,} input(s)", meter):
        done = iter(context.parallelize(parts, tasks).mapPartitions(stage_units).collect())
    by_unit = [list(islice(done, len(share))) for share in shares]
    if errors := [
        error for unit, found in zip(units, by_unit, strict=True) if (error := _fault(unit, found, most_rejected))
    ]:
        raise ThreadsiftError(errors[0] + (f" {len(errors) - 1} more input(s) failed." if errors[1:] else ""))
    staged = list(chain.from_iterable(by_unit))
    check_rejects([part.tally for part in staged], most_rejected)
    return staged


def _fault(unit: Unit, parts: list[Staged], most_rejected: float) -> str | None:
    if errors := [part.error for part in parts if part.error]:
        return errors[0]
    try:
        check_unit(unit, [part.tally for part in parts], most_rejected)
    except ThreadsiftError as error:
        return str(error)
    return None


def without_repeats(run: Run, comments: Table, staged: list[DataFile], days: set[SourceDay]) -> set[SourceDay]:
    """Those of `days` on which the staged files hold no id twice. Two ids with one hash only cause a needless merge."""
    layout, rows = comments.layout, Counter({day: n for day, n in rows_by_day(staged).items() if day in days})

    def free_days(piece: tuple[set[SourceDay], list[DataFile]]) -> list[SourceDay]:
        hashes = defaultdict(list)
        for batch in scan_files(layout, piece[1], only(COMMENTS, "source", "day", "comment_id"), piece[0]):
            for day, part in by_day(batch).items():
                hashes[day].append(siphash(part["comment_id"], bytes(16)))
        return [day for day, parts in hashes.items() if np.diff(np.sort(np.concatenate(parts))).all()]

    pieces = [(group, files_on(staged, group)) for group in in_groups(rows, DRIVER_ROWS)]
    return {day for found in map_pieces(run, pieces, rows.total(), free_days) for day in found}
