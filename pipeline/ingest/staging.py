"""The executors' half of ingest: read each unit into staged files."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from itertools import chain, islice

import pyarrow as pa
import pyarrow.compute as pc

from threadsift import storage
from threadsift.analysis.privacy.erasure import Erasure
from threadsift.connectors.batches import Screens, Tally, check_rejects, check_unit, read_batches
from threadsift.connectors.field_mapping import FieldMapping
from threadsift.connectors.file_source import Fault, ReadProgress, shared_out, sources_of
from threadsift.connectors.records import Unit
from threadsift.errors import ThreadsiftError
from threadsift.fingerprints import fingerprint
from threadsift.machine import GIB, machine_memory
from threadsift.pipeline.ingest.records import InputRecords
from threadsift.progress import Meter, progress
from threadsift.schemas import COMMENTS
from threadsift.settings import Days
from threadsift.spark import is_local
from threadsift.tables.comments.inputs import as_input_rows
from threadsift.tables.comments.store import KEY
from threadsift.tables.delta import Table
from threadsift.tables.layout import DataFile, SourceDay
from threadsift.tables.reading import by_day, is_on_days, only, scan_files
from threadsift.tables.runs import Run
from threadsift.tables.writing import write_files

READER_MEMORY = 3 * GIB  # A dump's zstd window alone is 2 GiB.
MOST_WRITERS = 4


@dataclass
class Staged:
    """What one unit gave. Its files lie in their tables' folders, and are not yet committed."""

    unit: Unit
    tallies: list[Tally]  # One for each task that shared it.
    comments: list[DataFile] = field(default_factory=list)
    rejects: list[DataFile] = field(default_factory=list)
    input_rows: list[DataFile] = field(default_factory=list)
    forgotten: list[pa.Table] = field(default_factory=list)  # Entries for the rows that were left out as forgotten.
    forgotten_days: set[SourceDay] = field(default_factory=set)  # Those rows lie on some of these.
    error: str | None = None

    @property
    def mappings(self) -> list[FieldMapping]:
        return [mapping for tally in self.tallies for mapping in tally.mappings]

    def without_forgotten(self, erasure: Erasure, rows: pa.Table) -> pa.Table:
        kept = erasure.from_comments(rows)
        if len(kept) < len(rows):
            self.forgotten.append(erasure.find(rows))
            self.forgotten_days.update(by_day(rows))
        return kept


def screens(comments: Table, days: Days) -> Screens:
    """Rows that are left out never reach a file, even a staged one."""
    found: Screens = {}
    if days != Days():
        within = (pc.field("day") >= (days.first or date.min)) & (pc.field("day") <= (days.last or date.max))
        found["outside the days asked for"] = lambda rows: rows.filter(within)
    if closed := {day for day, stored in comments.days.items() if stored.closed}:
        found["older than keep_text_days"] = lambda rows: rows.filter(pc.invert(is_on_days(rows, closed)))
    return found


def stage(run: Run, units: Sequence[Unit], records: InputRecords, erasure: Erasure, screens: Screens) -> list[Staged]:
    """A bad input gives an `error` and raises none, since Spark would try a failed task again."""
    ids = {unit.input: (records.id_of(unit.input), records.reading_id(unit.input)) for unit in units}
    origins = [unit.origin for unit in units]
    shown_origins = dict(zip(origins, erasure.from_names(origins), strict=True))
    rows, rejects, input_rows = map(run.warehouse.layout, ("comments", "rejects", "input_rows"))
    run_id, most_rejected = run.run_id, run.settings.max_reject_share

    context = run.spark.sparkContext
    cores = context.defaultParallelism
    readers = min(cores, max(1, machine_memory() // READER_MEMORY)) if is_local(run.spark) else cores
    shares = shared_out(units, readers)
    parts = list(chain.from_iterable(shares))
    writers = min(MOST_WRITERS, max(1, cores // len(parts))) if is_local(run.spark) else 1  # Cores without a task.
    meter = Meter.of(run.scratch, sum(ReadProgress(part).size for part in parts))

    def stage_unit(unit: Unit, add_done: Callable[[int, float], None]) -> Staged:
        tally, reading = Tally(unit.origin), ReadProgress(unit)
        staged = Staged(unit, [tally])
        shared = {"file": shown_origins[unit.origin], "run_id": run_id, "file_id": fingerprint(unit.origin)}

        erasing = {"forgotten": partial(staged.without_forgotten, erasure)} if erasure.forgotten else {}

        def comments() -> Iterator[pa.Table]:
            for batch in read_batches(reading.unit, screens | erasing, tally, most_rejected):
                if isinstance(batch, list):
                    unusable = pa.Table.from_pylist([shared | vars(reject) for reject in batch])
                    staged.rejects += write_files([unusable], rejects)
                else:
                    add_done(len(batch), reading.advance())
                    yield batch
            add_done(0, reading.size - reading.done)

        try:
            staged.comments = write_files(comments(), rows, threads=writers)
            keys = scan_files(rows, staged.comments, only(COMMENTS, *KEY))
            staged.input_rows = write_files((as_input_rows(some, *ids[unit.input]) for some in keys), input_rows)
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
    return [_joined(unit, found, most_rejected) for unit, found in zip(units, by_unit, strict=True)]


def _joined(unit: Unit, parts: list[Staged], most_rejected: float) -> Staged:
    whole = Staged(unit, [])
    for part in parts:
        whole.tallies += part.tallies
        whole.comments += part.comments
        whole.rejects += part.rejects
        whole.input_rows += part.input_rows
        whole.forgotten += part.forgotten
        whole.forgotten_days |= part.forgotten_days
        whole.error = whole.error or part.error
    try:
        check_unit(unit, whole.tallies, most_rejected)
    except ThreadsiftError as error:
        whole.error = whole.error or str(error)
    return whole


def faults_in(staged: list[Staged], most_rejected: float) -> list[Fault]:
    """Returns the units' own errors, and one for each source whose units have too many rejects together."""
    faults = [Fault(part.error, sources_of(part.unit)) for part in staged if part.error]
    tallies = defaultdict[str, list[Tally]](list)
    for part in staged:
        for source in () if part.error else sources_of(part.unit):
            tallies[source] += part.tallies
    for source, of_source in tallies.items():
        try:
            check_rejects(of_source, most_rejected)
        except ThreadsiftError as error:
            faults.append(Fault(str(error), frozenset([source])))
    return faults


def discard(run: Run, staged: Iterable[Staged]) -> None:
    for part in staged:
        for name, files in ("comments", part.comments), ("rejects", part.rejects), ("input_rows", part.input_rows):
            for file in files:
                storage.remove_file(f"{run.warehouse.layout(name).place}/{file.path}")
