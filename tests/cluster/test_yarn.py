import time

import pytest
from support.guardian_server import GuardianServer
from support.loopback import section
from support.processes import listening_addresses
from support.samples import json_lines, random_dump, write_dump
from support.submitting import comparable, documented, keyed
from support.warehouses import rows_of

from threadsift import storage
from threadsift.connectors.files.streams import zstd

CLIENT_MODE, CLUSTER_MODE = "executor.pex spark-submit", "--deploy-mode cluster"


@pytest.fixture
def submit(hadoop, checkout, tmp_path_factory):
    """Runs a command to its end, and gives what the driver printed. Meanwhile all must listen on loopback alone."""

    def run(command, code=0):
        heard, deadline = {}, time.monotonic() + 900
        with checkout.started(command, hadoop.environment) as job:
            while job.poll() is None and time.monotonic() < deadline:
                heard |= listening_addresses(tmp_path_factory.getbasetemp())
                time.sleep(1)
        said = hadoop.driver_output() if CLUSTER_MODE in command else checkout.log.read_text()
        assert job.returncode == code, checkout.log.read_text()[-2000:] + said[-3000:]
        assert len(heard) > 1
        assert set().union(*heard.values()) == {"127.0.0.1"}
        return said

    return run


@pytest.mark.parametrize(
    "mode", [pytest.param(CLIENT_MODE, marks=pytest.mark.slow), CLUSTER_MODE], ids=["client", "cluster"]
)
def test_a_night_on_hdfs_gives_the_tables_of_a_local_run_and_a_quiet_one_succeeds(mode, submit, checkout, on_hdfs, cli):
    rows, local = random_dump(5, comments=3000, threads=40), keyed(checkout.folder / "local")
    keyed(f"{on_hdfs}/warehouse")
    storage.write_bytes(f"{on_hdfs}/new dumps/RC_1.zst", zstd.compress(json_lines(rows)))
    path = on_hdfs.rpartition("/")[2]  # Without a host, a URI means Hadoop's default file system.
    source = section("dump", {"kind": "files", "paths": [f"hdfs:///{path}/new dumps/RC_*.zst"]})
    checkout.settings.write_text(f'warehouse = "hdfs:///{path}/warehouse"\npartitions = 3\n{source}')
    assert "3,040 stored" in submit(documented(mode))
    assert "Nothing to score" in submit(documented(mode))

    cli("run", write_dump(checkout.folder / "dump.jsonl", rows), "--warehouse", local)
    assert comparable(f"{on_hdfs}/warehouse") == comparable(local)
    assert [run["outcome"] for run in rows_of(f"{on_hdfs}/warehouse", "runs")] == ["done", "done"]


@pytest.mark.slow
def test_a_fetch_may_outlast_the_100_seconds_that_yarn_waits_for_spark(submit, checkout, on_hdfs):
    with GuardianServer() as site:
        for key in (keys := ["/p/abc12", "/p/abc13"]):
            site.discussion(key).comment("<p>You are an idiot.</p>")
        source = section("paper", site.settings(discussions=keys, pause=105))
        checkout.settings.write_text(f'warehouse = "{on_hdfs}/warehouse"\n{source}')
        said = submit(documented(CLUSTER_MODE).replace("--files", "--conf spark.yarn.am.waitTime=100s --files"))
    assert "4 stored" in said
    assert rows_of(f"{on_hdfs}/warehouse", "runs")[0]["seconds"] > 105


@pytest.mark.slow
def test_a_path_without_a_scheme_is_on_the_local_disk_for_spark_too(submit, checkout, hadoop):
    write_dump(checkout.folder / "dump.jsonl", random_dump(5))
    checkout.settings.write_text(section("dump", {"kind": "files", "paths": ["dump.jsonl"]}))
    submit(documented(CLIENT_MODE))
    assert len(rows_of(checkout.folder / "warehouse", "scores")) == 125
    assert not storage.exists(f"{hadoop.hdfs}{checkout.folder}")


@pytest.mark.slow
def test_a_warehouse_that_yarn_would_delete_is_refused_and_fails_the_application(submit, checkout, on_hdfs):
    checkout.settings.write_text(section("dump", {"kind": "files", "paths": [on_hdfs]}))
    assert "Error: YARN would delete warehouse" in submit(documented(CLUSTER_MODE), code=1)
    assert "exited with status 2" in checkout.log.read_text()


@pytest.mark.slow
def test_a_driver_with_the_executors_pex_is_told_which_one_it_needs(submit, checkout):
    checkout.settings.touch()
    said = submit(documented(CLUSTER_MODE).replace("threadsift.pex", "executor.pex"), code=1)
    assert "A driver in cluster mode needs build/threadsift.pex" in said
    assert "Traceback" not in said
