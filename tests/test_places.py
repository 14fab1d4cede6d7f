import socket

import pytest
from support.samples import random_dump, write_dump

from threadsift import storage
from threadsift.errors import UsageError


@pytest.fixture
def dump(tmp_path):
    return write_dump(tmp_path / "dump.jsonl", random_dump(1))


@pytest.fixture
def address():
    """Of a port that is ours, and refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


@pytest.mark.parametrize(
    ("written", "meant"),
    [("file:/a/b", "/a/b"), ("file:///a/b", "/a/b"), ("hdfs:/a/b/", "hdfs:///a/b"), ("hdfs://name/a", "hdfs://name/a")],
)
def test_a_uri_may_be_spelled_as_hadoop_prints_it(written, meant):
    assert storage.absolute(written) == meant


@pytest.mark.parametrize(
    ("place", "said"),
    [("dbfs:/tables", "Cannot open dbfs://"), ("hdfs://{address}/ware house", "cannot have ' ' in its path")],
)
def test_a_warehouse_that_would_not_work_is_refused_by_name(command, dump, address, place, said):
    assert said in command("run", dump, "--warehouse", place.format(address=address), code=2).err


def test_an_output_file_may_not_be_a_uri(command, address):
    assert "--out takes a local path" in command("report", "--out", f"hdfs://{address}/report.html", code=2).err


def test_nothing_is_written_where_yarn_would_delete_it(monkeypatch, tmp_path):
    for name in "CONTAINER_ID", "SPARK_YARN_STAGING_DIR":
        monkeypatch.setenv(name, "set")
    monkeypatch.setenv("LOCAL_DIRS", ",".join(f"{tmp_path}/{disk}/usercache/ann/appcache/app_1" for disk in "ab"))
    for folder in "a/usercache/ann/appcache/app_1/container_1", "b/usercache/ann/filecache/11", "b/filecache/10":
        with pytest.raises(UsageError, match=r"YARN would delete scores\.csv"):
            storage.write_bytes(f"{tmp_path}/{folder}/scores.csv", b"")
    storage.write_bytes(f"{tmp_path}/a/shared/scores.csv", b"kept")
    assert (tmp_path / "a/shared/scores.csv").read_bytes() == b"kept"


def test_a_job_refuses_spark_connect_in_one_line_and_stores_nothing(command, dump, warehouse, address, monkeypatch):
    monkeypatch.setenv("SPARK_REMOTE", f"sc://{address}")
    (line,) = command("run", dump, "--warehouse", warehouse, code=2).err.splitlines()
    assert "needs a classic Spark session" in line
    assert "SPARK_REMOTE" in line
    assert not warehouse.exists()
