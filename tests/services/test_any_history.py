"""`SEEDS=10 pytest tests/services/test_any_history.py` makes a longer trial."""

import os
import random
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from support.exports import row, write_export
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
    for one in rows:
        one["author"] = rng.choice(PEOPLE)
        if "body" in one and rng.random() < 0.4:
            one["body"] = rng.choice([INSULT, f"u/{rng.choice(PEOPLE)} {INSULT}"])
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


@dataclass
class Exports:
    """A forum that is exported again and again, with the mistakes of ordinary life."""

    cli: object
    warehouse: Path
    rng: random.Random
    rows: list = field(default_factory=list)
    versions: list = field(default_factory=list)  # A copy of every file as it was read.
    erasures: list = field(default_factory=list)
    day: int = 0

    def job(self, *args, code=0):
        self.cli(*args, "--warehouse", self.warehouse, code=code)

    def export(self, name="export", blank=(), skipped=0, cut=0):
        """A day passes, on which some write, one edits, and one account is made anonymous."""
        self.day += 1
        for edit in {"text": "Edited."}, {"text": "(gone)", "author": f"anon{self.day}"}:
            if old := [one for one in self.rows if one["author"] in PEOPLE[3:]]:
                self.rng.choice(old).update(edit)
        for _ in range(12):
            number, text = (
                len(self.rows) + 1,
                self.rng.choice([INSULT, f"@{self.rng.choice(PEOPLE)} {INSULT}", "Fine."]),
            )
            self.rows.append(row(number, f"{text} word{number}x", self.rng.choice(PEOPLE), self.day))
        rows = [one | dict.fromkeys(blank, "") for one in self.rows[skipped:]]
        file = write_export(self.warehouse.with_name(f"{name}.csv"), rows)
        file.write_bytes(file.read_bytes()[: file.stat().st_size - cut])
        self.versions.append(shutil.copy(file, self.warehouse.with_name(f"version {self.day}.csv")))
        self.job("ingest", file)

    def rename(self):
        self.export(f"export ({self.day})")

    def overlap(self):
        self.export(f"since {self.day}", skipped=max(0, len(self.rows) - 12))

    def blank(self):
        self.export(blank=self.rng.choice([["text"], ["author", "community"], ["text", "author"]]))

    def truncate(self):
        self.export(cut=self.rng.randrange(3, 12))

    def score(self):
        self.job("score", "--model", "fast")

    def forget(self, code=0):
        self.erasures.append(self.rng.choice(PEOPLE[:3]))  # An anonymous account would no longer be theirs.
        self.job("forget", "--author", self.erasures[-1], code=code)

    def hide(self):
        folder, away = self.warehouse / "comments/source=export", self.warehouse.with_name("away")
        folder.rename(away)
        self.job("score", code=1)
        self.forget(code=1)
        away.rename(folder)
        self.job("analyse")


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 2))))
def test_renamed_overlapping_blank_cut_and_hidden_files_end_in_the_tables_of_a_backfill(cli, tmp_path, seed):
    rng = random.Random(seed)
    history = Exports(cli, tmp_path / "lived in", rng)
    steps = ["export", "rename", "overlap", "blank", "blank", "truncate", "score", "forget", "hide"]
    for step in ["export", *rng.sample(steps, len(steps)), "export", "score"]:
        getattr(history, step)()
    history.job("status")

    fresh = Exports(cli, tmp_path / "fresh", rng)
    fresh.warehouse.mkdir()
    shutil.copy(history.warehouse / "secret.key", fresh.warehouse)
    fresh.job("ingest", *rng.sample(history.versions, len(history.versions)), "--source", "export")
    for name in history.erasures:
        fresh.job("forget", "--author", name)
    fresh.score()
    for name in "comments", "scores", "attacks", "incidents", "daily_rates":
        without = ["run_id"] * (name == "scores")
        assert rows_of(history.warehouse, name, without) == rows_of(fresh.warehouse, name, without), name
    theirs = [f"word{one['id']}x" for one in history.rows if one["author"] in history.erasures]
    everything = everything_in(history.warehouse)
    assert [word for word in (*history.erasures, *theirs) if word in everything] == []
