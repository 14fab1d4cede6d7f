"""`SEEDS=10 pytest tests/services/test_any_history.py` makes a longer trial."""

import os
import random
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from support.samples import DAY, INSULT, START, random_dump, write_dump
from support.warehouses import everything_in, optimize, rows_of, vacuum

from threadsift.tables import upkeep, writing

PEOPLE = [f"person_{letter}" for letter in "abcdefg"]


@dataclass
class History:
    """A warehouse, and what a fresh one must be given to equal it."""

    cli: object
    warehouse: Path
    rng: random.Random
    waiting: list
    files: list = field(default_factory=list)
    forgotten: list = field(default_factory=list)

    def job(self, *args):
        self.cli(*args, "--warehouse", self.warehouse)

    def ingest(self):
        """Mostly the next rows in time, with some from any day and some that were seen before."""
        rows, self.waiting = self.waiting[:30], self.waiting[30:]
        rows += self.rng.sample(self.waiting, min(5, len(self.waiting)))
        self.files.append(write_dump(self.warehouse.with_name(f"{len(self.files)}.jsonl"), rows))
        self.job("ingest", self.files[-1])

    def score(self):
        self.job("score")

    def forget(self):
        self.forgotten.append(self.rng.choice(PEOPLE))
        self.job("forget", "--author", self.forgotten[-1])

    def optimize(self):
        optimize(self.warehouse)

    def vacuum(self):
        vacuum(self.warehouse)


def forum(rng):
    rows = random_dump(rng.random(), comments=110, threads=4, days=10)
    for row in rows:
        row["author"] = rng.choice(PEOPLE)
        if "body" in row and rng.random() < 0.4:
            row["body"] = rng.choice([INSULT, f"u/{rng.choice(PEOPLE)} {INSULT}"])
    edits = [
        row | {"body": rng.choice(["Edited.", "[removed]"]), "edited": START + 20 * DAY}
        for row in rng.sample(rows[4:], 6)
    ]
    return rows + edits


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 2))))
def test_any_mix_of_jobs_optimize_and_vacuum_ends_in_the_tables_of_a_backfill(cli, tmp_path, monkeypatch, seed):
    monkeypatch.setattr(upkeep, "MOST_SMALL_FILES", 2)
    monkeypatch.setattr(writing, "LARGE_DAY", 25)
    rng = random.Random(seed)
    history = History(cli, tmp_path / "lived in", rng, forum(rng))
    steps = [*["ingest"] * 3, *["score", "forget", "optimize", "vacuum"] * 2, "optimize"]
    for step in ["ingest", *rng.sample(steps, len(steps)), "score"]:
        getattr(history, step)()
    history.job("status")

    fresh = History(cli, tmp_path / "fresh", rng, [])
    fresh.warehouse.mkdir()
    shutil.copy(history.warehouse / "secret.key", fresh.warehouse)
    fresh.job("ingest", *history.files)
    for name in history.forgotten:
        fresh.job("forget", "--author", name)
    fresh.job("score")
    for name in "comments", "scores", "attacks", "incidents", "daily_rates":
        without = ["run_id"] * (name == "scores")
        assert rows_of(history.warehouse, name, without) == rows_of(fresh.warehouse, name, without), name
    assert rows_of(fresh.warehouse, "attacks")
    assert not any(name in everything_in(history.warehouse) for name in history.forgotten)
