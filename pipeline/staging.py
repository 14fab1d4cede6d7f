"""The executors' half of ingest: read each unit into staged files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from threadsift.analysis.privacy.erasure import Erasure
from threadsift.connectors.batches import Screens, Tally, check_rejects, check_unit, read_batches
from threadsift.connectors.file_source import shared_out
from threadsift.connectors.records import Unit
from threadsift.errors import ThreadsiftError
from threadsift.features.siphash import siphash
from threadsift.schemas import COMMENTS
from threadsift.settings import Days, fingerprint
from threadsift.spark import GIB, is_local, machine_memory
from threadsift.tables.delta import DataFile, Partition, Table
from threadsift.tables.reading import only, scan_files
from threadsift.tables.runs import Run
from threadsift.tables.warehouse import Warehouse
from threadsift.tables.writing import write_files

READER_MEMORY = 3 * GIB  # A dump's zstd window alone is 2 GiB.


@dataclass
class Staged:
    tally: Tally
    comments: list[DataFile] = field(default_factory=list)  # Each in its table's folder, not yet committed.
    rejects: list[DataFile] = field(default_factory=list)
    error: str | None = None


def screens(warehouse: Warehouse, comments: Table, days: Days) -> Screens:
    """Rows that are left out never reach a file, even a staged one."""
    found: Screens = {}
    if days != Days():
        within = (pc.field("day") >= (days.first or date.min)) & (pc.field("day") <= (days.last or date.max))
        found["outside the days asked for"] = lambda rows: rows.filter(within)
    if closed := pa.array([key for key, notes in comments.notes["days"].items() if notes.get("text_dropped")]):
        day = pc.binary_join_element_wise(pc.field("source"), pc.field("day").cast(pa.string()), pc.scalar("/"))
        found["older than keep_text_days"] = lambda rows: rows.filter(~day.isin(closed))
    if forgotten := warehouse.table("forgotten").dataset().to_table():
        found["forgotten"] = Erasure(forgotten, warehouse.key()).from_comments
    return found


def stage(run: Run, units: Sequence[Unit], screens: Screens) -> list[Staged]:
    """Raises if any input is bad. That is left to the driver, since Spark would try a failed task again."""
    rows, rejects = run.warehouse.layout("comments"), run.warehouse.layout("rejects")
    run_id, most_rejected = run.run_id, run.settings.max_reject_share

    def stage_unit(unit: Unit) -> Staged:
        staged = Staged(Tally(unit.origin))
        shared = {"file": unit.origin, "run_id": run_id, "file_id": fingerprint(unit.origin)}

        def comments() -> Iterator[pa.Table]:
            for batch in read_batches(unit, screens, staged.tally, most_rejected):
                if isinstance(batch, list):
                    unusable = pa.Table.from_pylist([shared | vars(reject) for reject in batch])
                    staged.rejects += write_files([unusable], rejects)
                else:
                    yield batch

        try:
            staged.comments = write_files(comments(), rows)
        except ThreadsiftError as error:
            staged.error = str(error)
        return staged

    context = run.spark.sparkContext
    cores = context.defaultParallelism
    readers = min(cores, max(1, machine_memory() // READER_MEMORY)) if is_local(run.spark) else cores
    shares = shared_out(units, readers)
    parts = list(chain.from_iterable(shares))
    tasks = min(len(parts), readers if readers < cores else 8 * cores)
    done = iter(context.parallelize(parts, tasks).map(stage_unit).collect())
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


def without_repeats(run: Run, comments: Table, days: dict[Partition, list[DataFile]]) -> set[Partition]:
    """The days whose files hold no id twice. Two ids with one hash only send their day the long way."""

    def is_free(day: tuple[Partition, list[str]]) -> bool:
        batches = scan_files(day[1], only(COMMENTS, "comment_id"))
        hashes = np.concatenate([siphash(batch["comment_id"], bytes(16)) for batch in batches])
        hashes.sort()
        return bool((hashes[1:] != hashes[:-1]).all())

    places, context = [(day, comments.places(files)) for day, files in days.items()], run.spark.sparkContext
    if not places:
        return set()
    return set(
        context.parallelize(places, min(len(places), context.defaultParallelism)).filter(is_free).keys().collect()
    )
