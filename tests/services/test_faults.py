"""`KILLS=20 pytest tests/services/test_faults.py` makes a longer trial."""

import os
import random
import resource
import subprocess
import time

import pytest
from support.processes import BIN, started, wait_until
from support.samples import random_dump, write_dump
from support.scored import SCORES_BUT_KEYS

from threadsift.pipeline.upgrades import open_warehouse
from threadsift.tables.delta import StoredTable
from threadsift.tables.warehouse import TABLES

KILLS = int(os.environ.get("KILLS", 3))
ROWS = random_dump(6, comments=2000, threads=20, days=5)
TABLE_QUERIES = ["FROM comments ORDER BY comment_id", SCORES_BUT_KEYS]


@pytest.fixture
def night(tmp_path, warehouse):
    """The command line of a night, once `deliver` has put rows in its inbox."""
    (tmp_path / "inbox").mkdir()
    (tmp_path / "night.toml").write_text('keep_replaced_hours = 1\n[sources.dump]\nkind = "files"\npaths = ["inbox"]')
    return "nightly", "--conf", tmp_path / "night.toml", "--warehouse", warehouse


def deliver(tmp_path, part, parts):
    """Every part has rows on every day, so each night rewrites them all."""
    write_dump(tmp_path / f"inbox/{part}.jsonl", ROWS[part::parts])


def assert_whole(warehouse, parts):
    """A reader sees each table with whole parts only, and no row twice."""
    for name in "comments", "scores":
        ids = [
            found[3:]
            for found in open_warehouse(str(warehouse)).table(name).dataset().to_table()["comment_id"].to_pylist()
        ]
        assert any(
            sorted(ids) == sorted(row["id"] for n, row in enumerate(ROWS) if n % parts < done)
            for done in range(parts + 1)
        )


def assert_finished(cli, query, warehouse, tmp_path):
    cli("run", write_dump(tmp_path / "all", ROWS), "--warehouse", tmp_path / "calm")
    for table in TABLE_QUERIES:
        assert query(table) == query(table, on=tmp_path / "calm")
    cli("status", "--warehouse", warehouse)
    assert not list(warehouse.glob("staging/*"))
    for name in TABLES.keys() - {"runs"}:
        log = "".join(path.read_text() for path in warehouse.glob(f"{name}/_delta_log/*.json"))
        assert all(
            path.name in log for path in warehouse.glob(f"{name}/**/[0-9a-f]*.parquet") if "_delta_log" not in str(path)
        )


def test_kills_at_random_moments_and_two_runs_at_once_lose_and_double_nothing(night, cli, query, warehouse, tmp_path):
    rng, parts, log = random.Random(3), KILLS + 2, tmp_path / "log"
    deliver(tmp_path, 0, parts)
    subprocess.run([BIN / "threadsift", *night], check=True, capture_output=True)
    duration = query("SELECT seconds FROM runs")[0]["seconds"]
    for part in range(1, KILLS + 1):
        deliver(tmp_path, part, parts)
        earlier_runs = set(warehouse.glob("staging/*"))
        with started(BIN / "threadsift", *night, log=log) as process:
            while set(warehouse.glob("staging/*")) <= earlier_runs and process.poll() is None:
                time.sleep(0.01)
            # The first run is killed as soon as it has begun, so that one kill hits however quick the machine is.
            moment = time.monotonic() + (rng.random() * duration if part > 1 else 0)
            while time.monotonic() < moment:
                assert_whole(warehouse, parts)
                time.sleep(0.05)
        assert_whole(warehouse, parts)
    deliver(tmp_path, parts - 1, parts)
    with started(BIN / "threadsift", *night, log=log) as one, started(BIN / "threadsift", *night, log=log) as other:
        wait_until(
            lambda: assert_whole(warehouse, parts) or time.sleep(0.3) or None not in (one.poll(), other.poll()), log
        )
        assert (one.returncode, other.returncode) == (0, 0), log.read_text()
    assert query("FROM runs WHERE outcome = 'killed'")
    assert_finished(cli, query, warehouse, tmp_path)


def test_a_failure_at_each_commit_in_turn_is_made_good_by_the_next_run(
    night, cli, query, warehouse, tmp_path, monkeypatch
):
    swap, parts = StoredTable.swap, 2
    for part in range(parts):
        deliver(tmp_path, part, parts)
        allowed = iter(range(part))

        def swap_until_full(table, *args, allowed=allowed, **options):
            if next(allowed, None) is None:
                raise OSError(28, "No space left on device")
            swap(table, *args, **options)

        monkeypatch.setattr(StoredTable, "swap", swap_until_full)
        assert "No space left" in cli(*night, code=1).err
        assert_whole(warehouse, parts)
    monkeypatch.setattr(StoredTable, "swap", swap)
    cli(*night)
    assert_finished(cli, query, warehouse, tmp_path)


def test_a_disk_that_takes_no_more_fails_the_night_and_nothing_else(night, cli, query, warehouse, tmp_path):
    deliver(tmp_path, 0, 2)
    cli(*night)
    deliver(tmp_path, 1, 2)
    done = subprocess.run(
        [BIN / "threadsift", *night],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**14, 2**14)),
    )
    assert (done.returncode, "File too large" in done.stderr.splitlines()[-1]) == (1, True), done.stderr
    assert_whole(warehouse, 2)
    cli(*night)
    assert_finished(cli, query, warehouse, tmp_path)
