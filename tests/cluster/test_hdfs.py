import io
import os
import subprocess
import sys
import zipfile

import pyarrow.csv
import pytest
from hdfs_native import Client
from support.processes import started, wait_until
from support.samples import json_lines, random_dump, read_file, write_dump
from support.submitting import comparable, keyed

from threadsift import storage
from threadsift.errors import ThreadsiftError
from threadsift.pipeline.upgrades import open_warehouse
from threadsift.tables.locking import locked


@pytest.mark.slow
def test_a_warehouse_on_hdfs_lives_as_one_on_disk_does(cli, on_hdfs, tmp_path):
    rows = random_dump(4, days=4)
    for root in on_hdfs, tmp_path:
        place = "--warehouse", keyed(f"{root}/warehouse")
        for night, part in enumerate([rows[::2], rows]):
            storage.write_bytes(f"{root}/dumps/RC_{night}.jsonl", json_lines(part))
            cli("run", f"{root}/dumps", *place)
        assert "4 complete" in cli("status", *place).out
        cli("forget", "--author", "writer_c7", *place)
        cli("export", f"{root}/scores.csv", *place)
        cli("report", "--out", tmp_path / "report.html", *place)
        assert pyarrow.csv.read_csv(io.BytesIO(storage.read_bytes(f"{root}/scores.csv"))).num_rows == len(rows) - 1
        assert storage.list_below(f"{root}/warehouse/staging") == []
    assert comparable(f"{on_hdfs}/warehouse") == comparable(tmp_path / "warehouse")


def test_files_that_are_read_from_their_end_come_out_as_from_a_disk(on_hdfs, tmp_path):
    with zipfile.ZipFile(tmp_path / "dump.zip", "w") as archive:
        archive.write(write_dump(tmp_path / "dump.jsonl", random_dump(1)), "dump.jsonl")
    storage.write_bytes(f"{on_hdfs}/a#b%41.zip", (tmp_path / "dump.zip").read_bytes())
    assert read_file(f"{on_hdfs}/a#b%41.zip") == read_file(tmp_path / "dump.jsonl")
    storage.write_bytes(f"{on_hdfs}/cut.zip", (tmp_path / "dump.zip").read_bytes()[:12])
    with pytest.raises(ThreadsiftError, match=r"cut\.zip"):
        read_file(f"{on_hdfs}/cut.zip")


def test_only_its_owner_may_read_the_key_and_it_is_never_replaced(hadoop, on_hdfs):
    key = open_warehouse(on_hdfs, create=True).key()
    storage.write_once(f"{on_hdfs}/secret.key", b"another", 0o600)
    assert open_warehouse(on_hdfs).key() == key
    assert Client(hadoop.hdfs).get_file_info(storage.locate(f"{on_hdfs}/secret.key")[1]).permission == 0o600


def test_a_user_who_may_not_write_is_told_so_in_one_line(on_hdfs, tmp_path):
    command = sys.executable, "-m", "threadsift", "ingest", write_dump(tmp_path / "dump", []), "--warehouse", on_hdfs
    done = subprocess.run(command, env=os.environ | {"HADOOP_USER_NAME": "guest"}, capture_output=True, text=True)
    (line,) = done.stderr.splitlines()
    assert on_hdfs in line
    assert 'Permission denied: user=guest, access=WRITE, inode="/"' in line


@pytest.mark.slow
def test_the_lock_is_held_as_long_as_its_holder_lives_and_no_longer(on_hdfs, tmp_path):
    hold = "import sys, time; from threadsift.tables.locking import locked\n"
    hold += "with locked(sys.argv[1], 0): print('held', flush=True); time.sleep(600)"
    with started(sys.executable, "-c", hold, on_hdfs, log=(log := tmp_path / "log")):
        wait_until(lambda: "held" in log.read_text(), log)
        # Longer than the minute for which HDFS keeps a lease that is not renewed.
        with pytest.raises(ThreadsiftError, match="Another run still has"), locked(on_hdfs, 1.2):
            pass
    for wait_minutes in 2, 0:
        with locked(on_hdfs, wait_minutes), pytest.raises(ThreadsiftError), locked(on_hdfs, 0):
            pass
