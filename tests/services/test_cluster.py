import os
import signal
from contextlib import ExitStack

import pytest
from support.processes import BIN, child_running, free_ports, started, wait_until
from support.samples import ROOT, random_dump, write_dump
from support.scored import SCORES_BUT_KEYS

PACKED = ROOT / "build/threadsift.pex"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A standalone master and two workers, whose Python has neither threadsift nor its libraries."""
    assert PACKED.exists(), "The packed environment is missing. Run: make test-services"
    folder, (port,) = tmp_path_factory.mktemp("cluster"), free_ports(1)
    bare = folder / "bin"
    bare.mkdir()
    python = (BIN / "python").resolve()
    for name in "python3", python.name:
        (bare / name).symlink_to(python)
    environment = {
        "PATH": os.pathsep.join([str(bare), *(path for path in os.get_exec_path() if path != str(BIN))]),
        "HOME": str(folder),
        "SPARK_HOME": str(next(BIN.parent.glob("lib/*/site-packages/pyspark"))),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_DIRS": str(folder),
        "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false",
    } | {name: os.environ[name] for name in os.environ.keys() & {"JAVA_HOME", "JAVA_TOOL_OPTIONS"}}
    master, log = f"spark://127.0.0.1:{port}", folder / "log"
    with ExitStack() as running:

        def daemon(kind, *args):
            command = BIN / "spark-class", f"org.apache.spark.deploy.{kind}", "--host", "127.0.0.1", "--webui-port", 0
            return running.enter_context(started(*command, *args, log=log, env=environment, cwd=folder))

        daemon("master.Master", "--port", port)
        wait_until(lambda: "elected leader" in log.read_text(), log)
        workers = [daemon("worker.Worker", "-c", 1, "-m", "1g", "-d", folder / name, master) for name in "ab"]
        wait_until(lambda: log.read_text().count("Successfully registered") == 2, log)
        yield master, workers, environment


@pytest.fixture
def submit(cluster, tmp_path, warehouse):
    master, _, environment = cluster
    write_dump(tmp_path / "dump.jsonl", random_dump(5, comments=3000, threads=40))
    (tmp_path / "night.toml").write_text('partitions = 6\n[sources.dump]\nkind = "files"\npaths = ["dump.jsonl"]')
    return lambda python, *options: started(
        *(BIN / "spark-submit", "--master", master, *options, "--conf", "spark.ui.enabled=false"),
        *(ROOT / "jobs/nightly.py", "--conf", tmp_path / "night.toml", "--warehouse", warehouse),
        log=tmp_path / "driver.log",
        env=environment | {"PYSPARK_DRIVER_PYTHON": str(BIN / "python"), "PYSPARK_PYTHON": python},
        cwd=tmp_path,
    )


def test_a_cluster_that_loses_an_executor_scores_like_local_mode(cluster, submit, cli, query, tmp_path):
    log = tmp_path / "driver.log"
    with submit("./threadsift.pex", "--files", PACKED) as driver:
        wait_until(lambda: "Scoring" in log.read_text() or driver.poll() is not None, log)
        executor = wait_until(lambda: child_running(cluster[1][0].pid, "ExecutorBackend"), log, seconds=60)
        os.kill(executor, signal.SIGKILL)
        assert driver.wait(600) == 0, log.read_text()[-3000:]
    assert "Lost executor" in log.read_text()
    cli("nightly", "--conf", tmp_path / "night.toml", "--warehouse", tmp_path / "local")
    assert query(SCORES_BUT_KEYS) == query(SCORES_BUT_KEYS, on=tmp_path / "local")
    assert len(query(SCORES_BUT_KEYS)) == 3040


def test_executors_with_another_version_are_named_as_the_cause(submit, tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "old/threadsift.py").write_text('__version__ = "0.0.1"')
    with submit("python3", "--conf", f"spark.executorEnv.PYTHONPATH={tmp_path / 'old'}") as driver:
        assert driver.wait(300) == 1
    assert "and executors have 0.0.1" in (tmp_path / "driver.log").read_text()
