"""Reads units of input into staged files: on Spark's executors, or in this process where they would gain nothing.

A unit is the piece of an input that one task reads. A staged file is a Parquet file that lies in its table's folder
but is not yet in the table's Delta log, so no reader sees it. Nothing is committed here.

An input is a file, a table, or whatever a service has sent. "Forgotten" people and comments are those that the `forget`
job has erased, and that must not be stored again.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from threadsift import __version__, storage
from threadsift.analysis.privacy.erasure import Erasure
from threadsift.connectors.batches import Screens, Tally, check_rejects, check_unit, read_batches
from threadsift.connectors.file_source.source import Fault, FileUnit, ReadProgress, sources_of
from threadsift.connectors.records import Input, Unit
from threadsift.errors import ThreadsiftError
from threadsift.fingerprints import fingerprint
from threadsift.machine import GIB, machine_memory, usable_cores
from threadsift.pipeline.ingest.records import InputRecords
from threadsift.progress import Meter, progress
from threadsift.schemas import COMMENTS, select_fields
from threadsift.settings import Days
from threadsift.spark import check_java, is_local
from threadsift.tables.batches import is_on_days, split_by_day
from threadsift.tables.comments.inputs import as_input_rows
from threadsift.tables.comments.store import KEY
from threadsift.tables.delta import StoredTable
from threadsift.tables.layout import DataFile, SourceDay, TableLayout
from threadsift.tables.reading import scan_files
from threadsift.tables.runs import Run
from threadsift.tables.writing import write_files

READER_MEMORY = 3 * GIB  # What one reading task may need. A dump's zstd window alone is 2 GiB.
MOST_THREADS = 4  # For one file. With more, the one thread that decompresses it is the limit.
# Spark takes about as long to start as this process takes to read so many bytes, or so many small files.
DRIVER_BYTES = 32 * 2**20
DRIVER_FILES = 200


@dataclass
class Staged:
    """An instance is the result of reading one unit: its counts, and its uncommitted files for three tables."""

    unit: Unit
    tally: Tally
    content_id: str | None = None  # A hash of the unit's file.
    is_unchanged: bool = False  # The same content is stored already, so the unit was not read.
    comments: list[DataFile] = field(default_factory=list)
    rejects: list[DataFile] = field(default_factory=list)
    input_rows: list[DataFile] = field(default_factory=list)
    forgotten: list[pa.Table] = field(default_factory=list)  # Entries for the table `forgotten`, for erased rows.
    forgotten_days: set[SourceDay] = field(default_factory=set)  # Those rows lie on some of these days.
    error: str | None = None

    def without_forgotten(self, erasure: Erasure, rows: pa.Table) -> pa.Table:
        """Returns the rows without forgotten people and comments, and notes what it has left out."""
        kept = erasure.erase_in_comments(rows)
        if len(kept) < len(rows):
            self.forgotten.append(erasure.find(rows))
            self.forgotten_days.update(split_by_day(rows))
        return kept


def comment_files(staged: Iterable[Staged]) -> list[DataFile]:
    """Returns all the units' staged files for the table `comments`."""
    return [file for part in staged for file in part.comments]


def screens(comments: StoredTable, days: Days) -> Screens:
    """Returns the filters that leave out unwanted rows, each under the reason that the user is shown.

    They drop the rows outside `days`, and those on closed days, whose text has expired. They apply as rows are read, so
    such rows never reach a file, even a staged one.
    """
    filters: Screens = {}
    if days != Days():
        is_in_range = (pc.field("day") >= (days.first or date.min)) & (pc.field("day") <= (days.last or date.max))
        filters["outside the days asked for"] = lambda rows: rows.filter(is_in_range)
    closed_days = {source_day for source_day, day_slice in comments.days.items() if day_slice.closed}
    if closed_days:
        filters["older than keep_text_days"] = lambda rows: rows.filter(pc.invert(is_on_days(rows, closed_days)))
    return filters


@dataclass(frozen=True)
class _UnitStager:
    """An instance holds all that a task needs to stage units.

    It is pickled and sent to executors, so it must hold no `Run`, open table or Spark session.
    """

    run_id: str
    max_reject_share: float
    erasure: Erasure
    screens: Screens
    input_and_reading_ids: dict[Input, tuple[str, str]]
    stored_content_ids: dict[Input, str | None]
    shown_origins: dict[str, str]  # Each unit's origin, with the names of forgotten people blanked.
    comments_layout: TableLayout
    rejects_layout: TableLayout
    input_rows_layout: TableLayout
    meter: Meter

    def stage_units(self, units_and_threads: Iterable[tuple[Unit, int]]) -> list[Staged]:
        """Stages one task's units in turn, each with its number of threads."""
        # `add_done(rows, bytes)` advances the progress meter.
        with self.meter.task() as add_done:
            return [self._stage_unit(unit, threads, add_done) for unit, threads in units_and_threads]

    def _stage_unit(self, unit: Unit, threads: int, add_done: Callable[[int, float], None]) -> Staged:
        """Reads one unit into staged files, unless its content is stored already. A bad input sets `error`."""
        staged = Staged(unit, Tally(unit.origin))
        read_progress = ReadProgress(unit)
        if isinstance(unit, FileUnit):
            # The file is hashed before it is read, so that one that changes meanwhile is read again by the next run.
            content_hash = unit.file.content_hash()
            staged.content_id = content_hash and fingerprint(content_hash, __version__)
            staged.is_unchanged = bool(content_hash) and staged.content_id == self.stored_content_ids[unit.input]
            read_progress = ReadProgress(replace(unit, threads=threads))
        if staged.is_unchanged:
            add_done(0, read_progress.size)
            return staged

        try:
            batches = self._read_comments(staged, read_progress, add_done)
            staged.comments = write_files(batches, self.comments_layout, threads=threads)
            staged.input_rows = self._write_input_rows(staged, threads)
            check_unit(unit, staged.tally, self.max_reject_share)
        except ThreadsiftError as error:
            staged.error = str(error)
        return staged

    def _read_comments(
        self, staged: Staged, read_progress: ReadProgress, add_done: Callable[[int, float], None]
    ) -> Iterator[pa.Table]:
        """Yields the unit's batches of comments. On the way it writes the rejected records to `staged.rejects`."""
        origin = staged.unit.origin
        reject_columns = {"file": self.shown_origins[origin], "run_id": self.run_id, "file_id": fingerprint(origin)}
        filters = dict(self.screens)
        if self.erasure.forgotten:
            filters["forgotten"] = partial(staged.without_forgotten, self.erasure)

        for batch in read_batches(read_progress.unit, filters, staged.tally, self.max_reject_share):
            if isinstance(batch, list):
                rejects = pa.Table.from_pylist([reject_columns | vars(reject) for reject in batch])
                staged.rejects += write_files([rejects], self.rejects_layout)
            else:
                add_done(len(batch), read_progress.advance())
                yield batch
        add_done(0, read_progress.size - read_progress.done)

    def _write_input_rows(self, staged: Staged, threads: int) -> list[DataFile]:
        """Writes the entries for `input_rows` that say which comments the unit's input gave."""
        input_id, reading_id = self.input_and_reading_ids[staged.unit.input]
        key_batches = scan_files(self.comments_layout, staged.comments, select_fields(COMMENTS, *KEY))
        entries = (as_input_rows(keys, input_id, reading_id) for keys in key_batches)
        return write_files(entries, self.input_rows_layout, threads=threads)


def stage(run: Run, units: Sequence[Unit], records: InputRecords, erasure: Erasure, screens: Screens) -> list[Staged]:
    """Reads the units into staged files, and returns a result for each.

    A bad input sets its result's `error` and raises nothing, since Spark would try a failed task again.
    """
    input_and_reading_ids = {unit.input: (records.id_of(unit.input), records.reading_id(unit.input)) for unit in units}
    origins = [unit.origin for unit in units]
    total_bytes = sum(ReadProgress(unit).size for unit in units)
    stager = _UnitStager(
        run_id=run.run_id,
        max_reject_share=run.settings.max_reject_share,
        erasure=erasure,
        screens=screens,
        input_and_reading_ids=input_and_reading_ids,
        stored_content_ids={unit.input: records.stored_content_id(unit.input) for unit in units},
        shown_origins=dict(zip(origins, erasure.erase_in_names(origins), strict=True)),
        comments_layout=run.warehouse.layout("comments"),
        rejects_layout=run.warehouse.layout("rejects"),
        input_rows_layout=run.warehouse.layout("input_rows"),
        meter=Meter.of(run.scratch, total_bytes),
    )

    with progress(f"Reading {len(units):,} input(s)", stager.meter):
        if not run.asks_for_spark and _suits_one_process(units):
            check_java()  # A larger run will need Java, so its absence is reported now.
            return stager.stage_units((unit, min(usable_cores(), MOST_THREADS)) for unit in units)

        context = run.spark_context
        cores = context.defaultParallelism
        readers = cores
        if is_local(context):
            readers = min(cores, max(1, machine_memory() // READER_MEMORY))
        # If memory allows fewer readers than there are cores, the number of tasks is what limits how many run at once.
        most_tasks = readers if readers < cores else 8 * cores
        byte_shares = (ReadProgress(unit).size / max(total_bytes, 1) for unit in units)
        threads = [max(1, min(round(cores * share), MOST_THREADS)) for share in byte_shares]
        units_and_threads = context.parallelize(zip(units, threads, strict=True), min(len(units), most_tasks))
        return units_and_threads.mapPartitions(stager.stage_units).collect()


def _suits_one_process(units: Sequence[Unit]) -> bool:
    """Returns whether the units are a few files, with little to read beside the largest.

    One task would read the largest file in any case, so Spark would gain nothing.
    """
    sizes = [unit.file.size for unit in units if isinstance(unit, FileUnit)]
    are_all_files = len(sizes) == len(units)
    return are_all_files and len(units) <= DRIVER_FILES and sum(sizes) - max(sizes) <= DRIVER_BYTES


def faults_in(staged: list[Staged], max_reject_share: float) -> list[Fault]:
    """Returns a fault for each unit that failed, and for each source whose units have too many rejects together."""
    faults = []
    tallies_by_source = defaultdict[str, list[Tally]](list)
    for part in staged:
        if part.error:
            faults.append(Fault(part.error, sources_of(part.unit)))
            continue
        for source in sources_of(part.unit):
            tallies_by_source[source].append(part.tally)
    for source, tallies in tallies_by_source.items():
        try:
            check_rejects(tallies, max_reject_share)
        except ThreadsiftError as error:
            faults.append(Fault(str(error), frozenset([source])))
    return faults


def discard(run: Run, staged: Iterable[Staged]) -> None:
    """Deletes the staged files of units that will not be committed."""
    for part in staged:
        files_by_table = {"comments": part.comments, "rejects": part.rejects, "input_rows": part.input_rows}
        for table_name, files in files_by_table.items():
            for file in files:
                storage.remove_file(f"{run.warehouse.layout(table_name).place}/{file.path}")
