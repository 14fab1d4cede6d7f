"""The folder that holds the tables, its format version and its secret key."""

import json
import os
import secrets
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from threadsift import schemas, storage
from threadsift.errors import ThreadsiftError
from threadsift.tables.delta import Layout, Table

FORMAT = 1
BY_DAY = ("source", "day")
TABLES = {
    "comments": (schemas.COMMENTS, BY_DAY),
    "scores": (schemas.SCORES, BY_DAY),
    "attacks": (schemas.ATTACKS, BY_DAY),
    "incidents": (schemas.INCIDENTS, BY_DAY),
    "daily_rates": (schemas.DAILY_RATES, BY_DAY),
    "rejects": (schemas.REJECTS, ("file_id",)),
    "batches": (schemas.BATCHES, ()),
    "samples": (schemas.SAMPLES, ()),
    "labels": (schemas.LABELS, ()),
    "alerts": (schemas.ALERTS, ()),
    "forgotten": (schemas.FORGOTTEN, ()),
    "runs": (schemas.RUNS, ()),
}


@dataclass(frozen=True)
class Warehouse:
    root: str

    def layout(self, name: str) -> Layout:
        return Layout(f"{self.root}/{name}", *TABLES[name])

    def table(self, name: str) -> Table:
        return Table(self.layout(name))

    def staging(self, run_id: str = "") -> str:
        """A run's scratch folder, or the folder of them all."""
        return f"{self.root}/staging/{run_id}".removesuffix("/")

    def source_state(self, name: str = "") -> str:
        """A folder in which a source keeps what it has fetched and how far it has come."""
        return f"{self.root}/sources/{name}".removesuffix("/")

    def key(self) -> bytes:
        """What names are hashed with. It is never replaced, since a new one would split each person in two."""
        place = f"{self.root}/secret.key"
        if not storage.exists(place):
            raise ThreadsiftError(f"{place} is missing. Restore it: author keys cannot be continued without it.")
        return bytes.fromhex(storage.read_bytes(place).decode())


def open_warehouse(root: str, create: bool = False) -> Warehouse:
    warehouse, manifest = Warehouse(root), f"{root}/warehouse.json"
    if not storage.exists(manifest):
        if not create:
            raise ThreadsiftError(f"No warehouse at {root}. Make one with `threadsift run FILE... --warehouse DIR`.")
        _check_unused(root)
        _write_once(f"{root}/secret.key", secrets.token_hex(16), mode=0o600)
        for name in TABLES:
            Table.create(warehouse.layout(name))
        # Written last, so that a creation that was cut short is finished by the next run.
        _write_once(manifest, json.dumps({"format": FORMAT}), mode=0o644)
    if (found := json.loads(storage.read_bytes(manifest))["format"]) > FORMAT:
        raise ThreadsiftError(f"{root} has warehouse format {found}, and this threadsift reads {FORMAT}. Upgrade it.")
    return warehouse


def _check_unused(root: str) -> None:
    """Upkeep deletes what no table lists, so we must not move in on somebody's own files."""
    found = {name for name, _ in storage.list_below(root)}
    if "secret.key" not in found and (taken := found & {*TABLES, "staging", "sources", "exports"}):
        raise ThreadsiftError(f"{root} is no warehouse, and already holds {min(taken)}. Give --warehouse a new folder.")


def _write_once(place: str, content: str, mode: int) -> None:
    """The file appears whole, and the first writer wins."""
    if storage.is_remote(place):
        if not storage.exists(place):
            with storage.create(place) as sink:
                sink.write(content.encode())
        return
    Path(place).parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=Path(place).parent) as draft, suppress(FileExistsError):
        draft.write(content)
        draft.flush()
        os.chmod(draft.name, mode)
        os.link(draft.name, place)
