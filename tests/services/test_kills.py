"""SIGKILL between any two changes on disk. `KILLS=20 pytest tests/services/test_kills.py` makes a longer trial."""

import os
import random
import shutil
import signal
import subprocess
import sys

import pytest
from support.samples import DAY, ROOT, START, random_dump, write_dump
from support.warehouses import everything_in, rows_of, unpack_format_1

KILLS = int(os.environ.get("KILLS", 2))
COMPARED = ["comments", "scores", "attacks", "incidents", "daily_rates", "labels", "samples", "forgotten"]


def killed_at(step, *args):
    """Step 0 lets it finish, and gives the number of steps."""
    paths = os.pathsep.join([str(ROOT / "tests"), *sys.path])
    done = subprocess.run(
        [sys.executable, "-m", "support.killed", *map(str, (step, *args))],
        capture_output=True,
        text=True,
        start_new_session=True,
        env=os.environ | {"PYTHONPATH": paths},
    )
    assert done.returncode == (-signal.SIGKILL if step else 0), done.stderr
    return None if step else int(done.stdout.split()[-1])


def tables_of(warehouse):
    return {name: rows_of(warehouse, name, ["run_id"] * (name == "scores")) for name in COMPARED}


def trials(start, *job, kills=KILLS):
    """Copies of the warehouse `start` in which the job was killed, and the tables that it leaves when it is not."""
    whole = shutil.copytree(start, start.with_name("whole"))
    steps, before = killed_at(0, *job, "--warehouse", whole), tables_of(start)
    after = tables_of(whole)
    for step in random.Random(1).sample(range(1, steps - 3), kills):
        warehouse = shutil.copytree(start, start.with_name(f"killed at {step}"))
        killed_at(step, *job, "--warehouse", warehouse)
        for name in "comments", "scores":  # A reader finds no row twice, and misses none that is to stay.
            now, *ends = (
                [(r["source"], r["comment_id"]) for r in t[name]] for t in (tables_of(warehouse), before, after)
            )
            assert sorted(now) in map(sorted, ends), step
        yield warehouse, after


def test_a_killed_migration_is_finished_by_the_next_job(cli_without_spark, tmp_path):
    for warehouse, expected in trials(unpack_format_1(tmp_path), "analyse"):
        cli_without_spark("analyse", "--warehouse", warehouse)
        assert tables_of(warehouse) == expected
        assert "cedar_elk" not in everything_in(warehouse)


def test_a_killed_forget_is_finished_by_running_it_again(cli_without_spark, tmp_path):
    cli_without_spark("analyse", "--warehouse", start := unpack_format_1(tmp_path))
    for warehouse, expected in trials(start, "forget", "--author", "torque_tyrant"):
        cli_without_spark("forget", "--author", "torque_tyrant", "--warehouse", warehouse)
        assert tables_of(warehouse) == expected
        assert "torque_tyrant" not in everything_in(warehouse)


@pytest.mark.usefixtures("spark")
def test_a_killed_night_is_finished_by_the_next(cli, tmp_path):
    rows, conf = random_dump(4, comments=300), tmp_path / "night.toml"
    rows[-1] |= {"body": "OLD WORDS", "created_utc": START + DAY}
    (tmp_path / "inbox").mkdir()
    conf.write_text('[sources.dump]\nkind = "files"\npaths = ["inbox"]')
    write_dump(tmp_path / "inbox/1.jsonl", rows[1::2] + rows[-1:])
    cli("nightly", "--conf", conf, "--warehouse", tmp_path / "start")
    write_dump(tmp_path / "inbox/2.jsonl", rows[::2])
    conf.write_text(f"keep_text_days = 30\n{conf.read_text()}")
    for warehouse, expected in trials(tmp_path / "start", "nightly", "--conf", conf, kills=KILLS // 2):
        cli("nightly", "--conf", conf, "--warehouse", warehouse)
        assert tables_of(warehouse) == expected
        assert "old words" not in everything_in(warehouse)
        cli("status", "--warehouse", warehouse)
