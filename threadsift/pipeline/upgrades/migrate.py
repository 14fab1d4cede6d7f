"""Migrates a warehouse of an earlier format to the current one. Nothing is fetched or scored again.

The manifest, which records the warehouse's format, is marked as migrating before any old table changes. The mark is
cleared last. Each table is converted in one commit, and readers accept each table in any format. So if a run is killed,
the next one converts the remaining tables.
"""

from contextlib import suppress

from threadsift import storage
from threadsift.errors import UsageError
from threadsift.log import log
from threadsift.pipeline.export import choose_destination
from threadsift.pipeline.maintenance.erasure_requests import request_check
from threadsift.pipeline.review.backfills import count_as_known
from threadsift.pipeline.upgrades import format_1, format_2
from threadsift.pipeline.upgrades.old_tables import NEW_TABLES, OldWarehouse
from threadsift.tables.damage import Damage, find_damage
from threadsift.tables.delta import StoredTable
from threadsift.tables.layout import Damaged
from threadsift.tables.runs import Run
from threadsift.tables.warehouse import FORMAT, TABLES, Manifest, key_check


def migrate(run: Run, damage: list[Damage]) -> list[Damage]:
    """Migrates the run's warehouse, and returns the damage that is left to repair.

    That differs from `damage` for format 1, whose lost files cannot be kept in its tables' new logs.
    """
    warehouse = OldWarehouse(run.warehouse.root)
    old_format = warehouse.manifest.format
    is_from_format_1 = has_format_1(run)
    if is_from_format_1:
        format_1.check_can_convert(warehouse, damage)
    log.info("Migrating %s to warehouse format %d", warehouse.root, FORMAT)
    for name, first_format in NEW_TABLES.items():
        if first_format > old_format:
            StoredTable.create(warehouse.layout(name))

    # From here on, an earlier version of threadsift refuses the warehouse.
    warehouse.save_manifest(Manifest(FORMAT, key_check(warehouse.key()), migrating=True))
    if is_from_format_1:
        format_1.convert(run, warehouse, damage)
    for name in TABLES:
        with suppress(Damaged):  # A table that has lost its log gets a current one from `repair`.
            warehouse.table(name).extend_definition()
    with suppress(Damaged):
        comments = warehouse.table("comments")
        format_2.recognise_sections(comments.lineage, run.settings)
        comments.swap([])  # This commits the records of its inputs in the current format.
    with suppress(Damaged):
        count_as_known(warehouse)
    _rename_export_record(run)
    request_check(warehouse)  # Repeats all erasures, since the current format erases names from more places.
    warehouse.save_manifest(Manifest(FORMAT, key_check(warehouse.key())))
    return find_damage(warehouse) if is_from_format_1 else damage


def has_format_1(run: Run) -> bool:
    """Returns whether the conversion from format 1 is unfinished. Its last step deletes the `_notes/` folders."""
    warehouse = run.warehouse
    has_notes = any(storage.list_below(f"{warehouse.layout(name).place}/_notes") for name in TABLES)
    return warehouse.manifest.format == 1 or has_notes or any(_is_format_1_table(run, name) for name in TABLES)


def _is_format_1_table(run: Run, name: str) -> bool:
    """Returns whether the table is still in format 1. One that has lost its Delta log counts as not."""
    with suppress(Damaged):
        return OldWarehouse(run.warehouse.root).table(name).is_format_1
    return False


def _rename_export_record(run: Run) -> None:
    """Moves the record of what the export destination has been sent to the name that the current format gives it.

    If the run's settings do not name the destination, the next nightly run exports every day once more.
    """
    with suppress(UsageError, FileNotFoundError):
        destination = choose_destination(run.settings)
        old_place = run.warehouse.export_lineage(format_2.old_fingerprint(destination))
        storage.write_bytes(run.warehouse.export_lineage(destination.id), storage.read_bytes(old_place))
        storage.remove_file(old_place)
