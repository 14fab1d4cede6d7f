"""Finds or creates a warehouse: the folder that holds the tables, their format version and a secret key."""

import hmac
import re
import secrets
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from threadsift import schemas, storage
from threadsift.errors import ThreadsiftError, UsageError
from threadsift.storage.yarn import check_lasting
from threadsift.tables.delta import StoredTable
from threadsift.tables.layout import TableLayout

FORMAT = 3
# Each table's columns, and the one that it is partitioned by.
TABLES = {
    "comments": (schemas.COMMENTS, "source"),
    "scores": (schemas.SCORES, "source"),
    "attacks": (schemas.ATTACKS, "source"),
    "incidents": (schemas.INCIDENTS, "source"),
    "daily_rates": (schemas.DAILY_RATES, "source"),
    "rejects": (schemas.REJECTS, "file_id"),
    "input_rows": (schemas.INPUT_ROWS, "input_id"),
    "batches": (schemas.BATCHES, None),
    "samples": (schemas.SAMPLES, None),
    "labels": (schemas.LABELS, None),
    "opinions": (schemas.OPINIONS, None),
    "alerts": (schemas.ALERTS, None),
    "forgotten": (schemas.FORGOTTEN, None),
    "runs": (schemas.RUNS, None),
}


class Manifest(msgspec.Struct, omit_defaults=True):
    """A manifest is the content of a warehouse's `warehouse.json`."""

    format: int
    key_check: str | None = None  # A hash that identifies the secret key without revealing it.
    migrating: bool = False  # Some tables may still have an earlier format.


@dataclass(frozen=True)
class Warehouse:
    """A warehouse is a folder of Delta tables. It opens them, and knows where its other files lie."""

    root: str

    def layout(self, name: str) -> TableLayout:
        """Returns the table's folder, columns and partitioning, without opening it."""
        return TableLayout(self.root, name, *TABLES[name])

    def table(self, name: str) -> StoredTable:
        """Opens the table as it is now."""
        return StoredTable(self.layout(name))

    def staging(self, run_id: str = "") -> str:
        """Returns a run's scratch folder, or without `run_id` the folder that holds them all."""
        return f"{self.root}/staging/{run_id}".removesuffix("/")

    def source_state(self, name: str = "") -> str:
        """Returns the folder in which a source keeps what it has fetched and how far it has come."""
        return f"{self.root}/sources/{name}".removesuffix("/")

    def source_names(self) -> list[str]:
        """Returns the names of the sources that have a state folder."""
        return sorted(name for name, info in storage.list_below(self.source_state()) if not info.is_file)

    def export_lineage(self, destination_id: str) -> str:
        """Returns the path of the record of which days have been exported to a destination."""
        return f"{self.root}/lineage/exports/{destination_id}.json"

    @property
    def alerts_lineage(self) -> str:
        """Returns the path of the record of how many urgent items each day had at the last digest of alerts."""
        return f"{self.root}/lineage/alerts.json"

    @property
    def erasure_requests(self) -> str:
        """Returns the folder that has a file for each erasure that is not finished."""
        return f"{self.root}/erasures"

    @property
    def manifest(self) -> Manifest:
        """Returns the content of `warehouse.json`, which is read anew each time."""
        place = f"{self.root}/warehouse.json"
        try:
            return msgspec.json.decode(storage.read_bytes(place), type=Manifest)
        except msgspec.DecodeError as error:
            raise ThreadsiftError(f"{place} is damaged ({error}). Restore it from a backup.") from error

    def save_manifest(self, manifest: Manifest) -> None:
        """Replaces `warehouse.json` atomically."""
        storage.write_bytes(f"{self.root}/warehouse.json", msgspec.json.encode(manifest))

    @property
    def needs_migration(self) -> bool:
        """Returns whether the warehouse has an earlier format, or its migration is unfinished."""
        manifest = self.manifest
        return manifest.format < FORMAT or manifest.migrating

    def key(self) -> bytes:
        """Returns the secret key that names are hashed with, after checking that it is this warehouse's.

        Under another key each person would count as two, and people who were forgotten would come back.
        """
        key = _read_key(self.root)
        if self.manifest.key_check not in (None, key_check(key)):
            raise wrong_key(self.root)
        return key


def key_check(key: bytes) -> str:
    """Returns a short hash by which a key can be recognised, but not recovered."""
    return hmac.new(key, b"threadsift key check", "sha256").hexdigest()[:16]


def wrong_key(root: str) -> ThreadsiftError:
    """Returns the error for a `secret.key` that is malformed, or is not this warehouse's."""
    return ThreadsiftError(f"{root}/secret.key is not the key that this warehouse was made with. Restore that one.")


def _read_key(root: str) -> bytes:
    """Returns the 16 bytes that `secret.key` holds in hexadecimal. Raises if it is missing or malformed."""
    place = f"{root}/secret.key"
    if not storage.exists(place):
        raise ThreadsiftError(f"{place} is missing. Restore it: author keys cannot be continued without it.")
    with suppress(ValueError):
        key = bytes.fromhex(storage.read_bytes(place).decode())
        if len(key) == 16:
            return key
    raise wrong_key(root)


def check_place(root: str) -> None:
    """Refuses a place in which a new warehouse would not work, or not last."""
    check_lasting(root)
    # delta-rs would write its log into another folder, named with the percent-escapes.
    escaped = re.search(r"[^A-Za-z0-9/:._~=@+,-]", root)
    if storage.is_hdfs(root) and escaped:
        raise UsageError(f"A warehouse on HDFS cannot have {escaped[0]!r} in its path: {root}. Choose another folder.")


def find_warehouse(root: str, create: bool = False) -> Warehouse:
    """Returns the warehouse at `root`. With `create`, makes one if there is none.

    Its tables can be opened only if it needs no migration. `pipeline.upgrades` opens any warehouse.
    """
    warehouse = Warehouse(root)
    manifest_path = f"{root}/warehouse.json"
    if not storage.exists(manifest_path):
        if not create:
            raise ThreadsiftError(f"No warehouse at {root}. Make one with `threadsift run FILE... --warehouse DIR`.")
        _create_warehouse(warehouse, manifest_path)
    version = warehouse.manifest.format
    if version > FORMAT:
        raise ThreadsiftError(f"{root} has warehouse format {version}, and this threadsift reads {FORMAT}. Upgrade it.")
    return warehouse


def _create_warehouse(warehouse: Warehouse, manifest_path: str) -> None:
    """Writes the key, the empty tables and the manifest. Refuses a folder that has already been used."""
    root = warehouse.root
    _check_unused(root)
    comments = warehouse.layout("comments")
    if StoredTable.exists(comments) and StoredTable(comments).delta.version():
        raise ThreadsiftError(f'{manifest_path} is missing. Restore it, or write {{"format": 1}} into it.')
    storage.write_once(f"{root}/secret.key", secrets.token_hex(16).encode(), mode=0o600)
    for name in TABLES:
        StoredTable.create(warehouse.layout(name))
    # The manifest is written last, so that a creation that was cut short is finished by the next run.
    manifest = Manifest(FORMAT, key_check(_read_key(root)))
    storage.write_once(manifest_path, msgspec.json.encode(manifest), mode=0o644)


def _check_unused(root: str) -> None:
    """Checks that nobody's own files are where the warehouse's would go. Upkeep deletes what no table lists."""
    present = {name for name, _ in storage.list_below(root)}
    taken = present & {*TABLES, "staging", "sources", "lineage", "erasures"}
    if taken and "secret.key" not in present:
        raise ThreadsiftError(f"{root} is no warehouse, and already holds {min(taken)}. Give --warehouse a new folder.")
