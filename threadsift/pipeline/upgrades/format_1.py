"""Converts a warehouse of format 1 to the current format.

Format 1 had a partition for each day, no record of which input gave which row, and kept each table's lineage (the
record of what each day was made from) in a folder `_notes/`.
"""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice

import pyarrow as pa
import pyarrow.compute as pc

from threadsift import storage
from threadsift.analysis.privacy.people import bare_names, keys_as_spelled
from threadsift.connectors.history.state import Delivery, load_state, save_state
from threadsift.connectors.reddit.profiles import without_profile_names
from threadsift.errors import ThreadsiftError
from threadsift.fingerprints import fingerprint
from threadsift.pipeline.export import exported_from, record_export
from threadsift.pipeline.maintenance.repair import (
    DERIVED,
    LOGS,
    has_files_without_log,
    lineage_or_empty,
    recreate,
)
from threadsift.pipeline.upgrades.old_tables import OldWarehouse
from threadsift.schemas import COMMENTS, SCORES, select_fields
from threadsift.tables.batches import split_by_day
from threadsift.tables.comments.inputs import as_input_rows, files_of
from threadsift.tables.comments.revisions import revise
from threadsift.tables.comments.store import KEY
from threadsift.tables.damage import Damage
from threadsift.tables.delta import StoredTable
from threadsift.tables.layout import LARGE_DAY, DataFile, SourceDay, TableLayout, large_days
from threadsift.tables.lineage import Lineage, new_revision
from threadsift.tables.reading import scan_files
from threadsift.tables.rewriting import DRIVER_ROWS, map_pieces
from threadsift.tables.runs import Run, past_runs
from threadsift.tables.warehouse import TABLES, Warehouse, wrong_key
from threadsift.tables.writing import OUR_FILE, new_path, write_files

AUTHORS_TO_CHECK = 200
INPUT_ID = fingerprint("", "format 1")  # In `input_rows`, this one input stands for all that format 1 stored.
_DELIVERIES_KEPT = 14


def check_can_convert(warehouse: Warehouse, damage: list[Damage]) -> None:
    """Raises if the conversion would lose the rows of a table without a log, or if the secret key is the wrong one."""
    for table_damage in damage:
        if table_damage.table not in (*DERIVED, *LOGS, "scores") and has_files_without_log(warehouse, table_damage):
            place = warehouse.layout(table_damage.table).place
            raise ThreadsiftError(
                f"{table_damage} Restore it from a backup. To go on without its rows, delete {place}."
            )
    _check_key(warehouse, damage)


def _check_key(warehouse: Warehouse, damage: list[Damage]) -> None:
    """Checks that the secret key reproduces a stored `author_key`, since format 1 has no other record of its key."""
    key = warehouse.key()
    if warehouse.manifest.key_check:
        return
    if any(table_damage.lost_log and table_damage.table in ("comments", "scores") for table_damage in damage):
        return
    lost_paths = {file.path for table_damage in damage for file in table_damage.lost_files}
    sample = list(islice(_authors_and_keys(warehouse, lost_paths), AUTHORS_TO_CHECK))
    if not sample:
        return
    sources, authors, stored_keys = (pa.array(column) for column in zip(*sample, strict=True))
    for names in (authors, bare_names(authors)):
        if pc.any(pc.equal(keys_as_spelled(sources, names, key), stored_keys)).as_py():
            return
    raise wrong_key(warehouse.root)


def _authors_and_keys(warehouse: Warehouse, lost_paths: set[str]) -> Iterator[tuple[str, str, str]]:
    """Yields the source, the author's name and the stored `author_key` of some scored comments."""
    comments = warehouse.table("comments")
    scores = warehouse.table("scores")
    for score_file in scores.files():
        if score_file.path in lost_paths:
            continue
        keys = next(
            scan_files(scores.layout, [score_file], select_fields(SCORES, *KEY, "day", "author_key"))
        ).drop_null()
        comment_files = [file for file in comments.files(split_by_day(keys)) if file.path not in lost_paths]
        for rows in scan_files(comments.layout, comment_files, select_fields(COMMENTS, *KEY, "author")):
            joined = rows.drop_null().join(keys, KEY, join_type="inner").slice(0, AUTHORS_TO_CHECK)
            columns = [joined[name].to_pylist() for name in ("source", "author", "author_key")]
            yield from zip(*columns, strict=True)


def convert(run: Run, warehouse: OldWarehouse, damage: list[Damage]) -> None:
    """Converts the records of exports and sources, then each table, and last deletes what only format 1 needed.

    Lost files are left out. The lineage still counts their rows, so the repair that follows sees the loss.
    """
    lost_files = {table_damage.table: table_damage.lost_files for table_damage in damage}
    for table_damage in damage:
        if table_damage.lost_log:
            recreate(warehouse, table_damage.table)
    if "comments" not in lost_files and "scores" not in lost_files:
        _convert_exports(warehouse)
    if "runs" not in lost_files:
        _convert_sources(warehouse)
    for name in TABLES:
        table = warehouse.table(name)
        if table.is_format_1 and table.layout.by_day:
            _convert_table(run, table, lost_files.get(name))
    _drop_old_log(warehouse.table("comments"))

    old_folders = [f"{warehouse.layout(name).place}/_notes" for name in TABLES]
    old_folders += [f"{warehouse.source_state(name)}/read" for name in warehouse.source_names()]
    for folder in old_folders:
        storage.remove_folder(folder)


def _convert_table(run: Run, table: StoredTable, lost_files: list[DataFile] | None) -> None:
    """Rewrites a table without its partitions by day, in one commit. `lost_files` is None unless it is damaged."""
    layout = table.layout
    lineage = lineage_or_empty(table)
    files = [file for file in table.files() if file not in (lost_files or [])]
    if layout.name in DERIVED and lost_files is not None:  # The table is emptied, and `analyse` makes it again.
        table.lineage = Lineage()
        files = []
    large = large_days(table.rows_by_day())
    total_rows = sum(file.rows for file in files)

    written: list[DataFile] = []
    changed_days: set[SourceDay] = set()
    convert_piece = partial(_convert_piece, layout, large)
    for piece_files, piece_days in map_pieces(run, list(_group_into_pieces(files)), total_rows, convert_piece):
        written += piece_files
        changed_days |= piece_days
    changed_days &= set(table.days)

    if layout.name == "comments":  # Format 1 took `@name` and `name` for two people, so those days are scored again.
        revise(table, changed_days, table.rows_by_day())
        _commit_input_rows(run, table, files)
    else:  # The names of Reddit profiles have gone from these days, so they are exported again.
        for source, day in changed_days:
            lineage.days[source][day].revision = new_revision()
    table.redefine(written)


def _convert_piece(
    layout: TableLayout, large: frozenset[SourceDay], piece: list[DataFile]
) -> tuple[list[DataFile], set[SourceDay]]:
    """Writes some files' rows in the current format. Returns the new files, and the days on which names now differ."""
    changed_days: set[SourceDay] = set()

    def converted_batches(schema: pa.Schema | None) -> Iterator[pa.Table]:
        for batch in scan_files(layout, piece, schema):
            converted = without_profile_names(batch) if layout.name == "scores" else batch
            if (layout.name == "comments" and _has_prefixed_author(batch)) or not converted.equals(batch):
                # A file of format 1 holds one day, so the first row tells the batch's.
                changed_days.add((batch["source"][0].as_py(), batch["day"][0].as_py()))
            yield converted

    old_file = piece[0]
    if layout.name != "comments" or not _can_be_copied(old_file):
        return write_files(converted_batches(None), layout, large=large), changed_days

    for _ in converted_batches(select_fields(COMMENTS, "source", "day", "author")):
        pass  # The file is read only to fill `changed_days`.
    # The file is copied to a new path, since one commit cannot both remove a path and add it.
    partition = {"source": old_file.partition["source"]}
    new_file = replace(old_file, path=new_path(partition), partition=partition)
    storage.copy_file(f"{layout.place}/{old_file.path}", f"{layout.place}/{new_file.path}")
    return [new_file], changed_days


def _has_prefixed_author(comments: pa.Table) -> bool:
    """Returns whether any author is spelled otherwise than as a bare name, as `@name` is."""
    return bool(pc.any(pc.not_equal(bare_names(comments["author"]), comments["author"])).as_py())


def _can_be_copied(file: DataFile) -> bool:
    """Returns whether a file can serve in the current format as it is.

    Another engine's file cannot, as it has no column `day`. A small file is put together with others.
    """
    return bool(OUR_FILE.fullmatch(file.path)) and file.rows >= LARGE_DAY


def _group_into_pieces(files: list[DataFile]) -> Iterator[list[DataFile]]:
    """Yields each task's files: one that can be copied goes alone, and the others in groups of about `DRIVER_ROWS`."""
    group: list[DataFile] = []
    group_rows = 0
    for file in files:
        if _can_be_copied(file):
            yield [file]
            continue
        group.append(file)
        group_rows += file.rows
        if group_rows >= DRIVER_ROWS:
            yield group
            group = []
            group_rows = 0
    if group:
        yield group


def _commit_input_rows(run: Run, comments: StoredTable, files: list[DataFile]) -> None:
    """Lists the files' comments in `input_rows` under one made-up input, since the real ones are unknown.

    That keeps the removal of a later input from taking these comments along.
    """
    input_rows = run.warehouse.table("input_rows")
    comments_layout = comments.layout
    input_rows_layout = input_rows.layout

    def write_entries(piece: list[DataFile]) -> list[DataFile]:
        batches = scan_files(comments_layout, piece, select_fields(COMMENTS, *KEY))
        return write_files((as_input_rows(rows, INPUT_ID, INPUT_ID) for rows in batches), input_rows_layout)

    written = map_pieces(run, list(_group_into_pieces(files)), sum(file.rows for file in files), write_entries)
    input_rows.swap(list(chain.from_iterable(written)), files_of(input_rows, [INPUT_ID]))


def _convert_sources(warehouse: Warehouse) -> None:
    """Writes each source's saved state from the counts in `runs`, by which format 1 told how far a source had come."""
    runs = past_runs(warehouse)
    comment_files = warehouse.table("comments").files()
    reddit_days = [file.last_day for file in comment_files if file.partition["source"] == "reddit"]
    suffix = ": stored"
    source_names: set[str] = set()
    for run in runs:
        source_names.update(key.removesuffix(suffix) for key in run.details if key.endswith(suffix))

    for name in source_names:
        state = load_state(warehouse.source_state(name))
        runs_with_rows = [run for run in runs if run.details.get(name + suffix)]
        state.has_worked = True
        state.deliveries = [
            Delivery(run.started_at, run.details[name + suffix]) for run in runs_with_rows[-_DELIVERIES_KEPT:]
        ]
        # The count of streams marks a source that was read from BigQuery.
        bigquery_nights = [
            run.started_at.date()
            for run in runs_with_rows
            if run.job == "nightly" and f"{name}: streams" in run.details
        ]
        if bigquery_nights and reddit_days:
            # `reached` is the newest day that each of the source's tables has delivered.
            state.reached = {"": min(bigquery_nights[-1], max(reddit_days))}
        save_state(warehouse.source_state(name), state)


def _convert_exports(warehouse: Warehouse) -> None:
    """Converts the records of which days each export destination has been sent, and deletes the old ones."""
    for place in storage.list_files(f"{warehouse.root}/exports"):
        if not place.endswith(".json"):
            continue
        # For each date, a record lists pairs: the run that scored it, and whether its text had been dropped.
        stamps_by_date = json.loads(storage.read_bytes(place))
        with_text = any(closed for _, closed in chain.from_iterable(stamps_by_date.values()))
        up_to_date_days = {}
        for (source, day), made_from in exported_from(warehouse, with_text).items():
            sent_run_ids = [run_id for run_id, _ in stamps_by_date.get(str(day), [])]
            if made_from.inputs[0] in sent_run_ids:
                up_to_date_days[source, day] = made_from
        destination_id = place.rpartition("/")[2].removesuffix(".json")
        record_export(warehouse.export_lineage(destination_id), up_to_date_days)
    storage.remove_folder(f"{warehouse.root}/exports")


def _drop_old_log(comments: StoredTable) -> None:
    """Checkpoints the table, and deletes the entries of its Delta log before the current version.

    An engine that compacted the table may have copied names and texts into their statistics.
    """
    comments.delta.create_checkpoint()
    folder = f"{comments.layout.place}/_delta_log"
    for place in storage.list_files(folder):
        version = place.rpartition("/")[2][:20]  # The name of a log file starts with its version in 20 digits.
        if version.isdecimal() and int(version) < comments.delta.version():
            storage.remove_file(place)
