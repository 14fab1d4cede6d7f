"""HDFS and YARN on loopback, and machines that have Spark and Python but neither threadsift nor its libraries."""

import os
import shutil
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyspark

from support.jars import jars
from support.processes import BIN, free_ports, started, wait_until

SPARK_HOME = Path(pyspark.__file__).parent
ANY_PORT = "127.0.0.1:0"


def bare_environment(folder):
    (folder / "bin").mkdir()
    python = (BIN / "python").resolve()
    for name in {"python3", python.name}:
        (folder / "bin" / name).symlink_to(python)
    programs = [folder / "bin", SPARK_HOME / "bin", *(path for path in os.get_exec_path() if path != str(BIN))]
    (folder / "spark-defaults.conf").write_text(_SPARK_DEFAULTS)
    return {
        "PATH": os.pathsep.join(map(str, programs)),
        "HOME": str(folder),
        "JAVA_HOME": os.environ.get("JAVA_HOME") or str(Path(shutil.which("java")).resolve().parents[1]),
        # These JVMs are short-lived, and the quick compiler alone suits that.
        "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1",
        "SPARK_CONF_DIR": str(folder),
        "SPARK_HOME": str(SPARK_HOME),
        "SPARK_LOCAL_IP": "127.0.0.1",
    }


@dataclass(frozen=True)
class Hadoop:
    hdfs: str  # The URI of its root.
    folder: Path
    environment: dict[str, str]  # Of a machine that submits jobs.

    def driver_output(self):
        """What the latest application's driver printed in cluster mode, as `yarn logs` would show it."""
        return max(self.folder.glob("logs/application_*/container_*_000001/stdout")).read_text()


@contextmanager
def started_hadoop(folder):
    version = next(SPARK_HOME.glob("jars/hadoop-client-api-*.jar")).stem.rpartition("-")[2]
    daemons = jars(
        f"org.apache.hadoop:hadoop-client-minicluster:{version}",
        *(f"org.bouncycastle:{name}-jdk18on:1.82" for name in ("bcprov", "bcpkix", "bcutil")),
    )
    conf, log, (name_node, *ports) = folder / "conf", folder / "log", free_ports(6)
    environment, hdfs = bare_environment(folder) | {"HADOOP_CONF_DIR": str(conf)}, f"hdfs://127.0.0.1:{name_node}"
    conf.mkdir()
    for name, properties in _configuration(folder, hdfs, ports, environment).items():
        entries = (
            f"<property><name>{key}</name><value>{value}</value></property>" for key, value in properties.items()
        )
        (conf / f"{name}.xml").write_text(f"<configuration>{''.join(entries)}</configuration>")
    (conf / "log4j2.properties").write_text(_LOGGING)
    classes = os.pathsep.join(map(str, [conf, *daemons, SPARK_HOME / "jars/*"]))
    java = "java", "-Xmx1g", "--add-opens=java.base/java.lang=ALL-UNNAMED", f"-Djava.io.tmpdir={folder}", "-cp", classes
    with started(*java, Path(__file__).with_name("Hadoop.java"), log=log, env=environment, cwd=folder):
        wait_until(lambda: "Hadoop is ready" in log.read_text() or "Exception in thread" in log.read_text(), log, 180)
        assert "Hadoop is ready" in log.read_text(), log.read_text()[-3000:]
        yield Hadoop(hdfs, folder, environment)


def _configuration(folder, hdfs, ports, environment):
    managers = "address", "scheduler.address", "resource-tracker.address", "admin.address", "webapp.address"
    return {
        "core-site": {"fs.defaultFS": hdfs, "hadoop.tmp.dir": folder / "data"},
        "hdfs-site": {
            "dfs.replication": 1,
            "dfs.namenode.http-address": ANY_PORT,
            "dfs.datanode.hostname": "127.0.0.1",
            **{f"dfs.datanode.{name}": ANY_PORT for name in ("address", "ipc.address", "http.address")},
        },
        "yarn-site": {
            **{f"yarn.resourcemanager.{name}": f"127.0.0.1:{port}" for name, port in zip(managers, ports, strict=True)},
            **{f"yarn.nodemanager.{name}": ANY_PORT for name in ("address", "localizer.address", "webapp.address")},
            "yarn.nodemanager.hostname": "127.0.0.1",
            "yarn.nodemanager.bind-host": "127.0.0.1",
            "yarn.nodemanager.log-dirs": folder / "logs",
            "yarn.nodemanager.env-whitelist": ",".join(environment.keys() - {"SPARK_HOME", "SPARK_CONF_DIR"}),
            "yarn.nodemanager.admin-env": f"PATH={environment['PATH']}",
            "yarn.nodemanager.user-home-dir": "/dev/null",  # As on most clusters, containers can't write to a home.
            "yarn.nodemanager.resource.memory-mb": 65536,
            "yarn.nodemanager.vmem-check-enabled": "false",
            "yarn.nodemanager.disk-health-checker.enable": "false",
            "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": 200,
        },
        "capacity-scheduler": {
            "yarn.scheduler.capacity.root.queues": "default",
            "yarn.scheduler.capacity.root.default.capacity": 100,
        },
    }


_SPARK_DEFAULTS = f"""
spark.driver.host 127.0.0.1
spark.driver.bindAddress 127.0.0.1
spark.ui.enabled false
spark.yarn.jars local:{SPARK_HOME}/jars/*
spark.executor.instances 1
"""
_LOGGING = """
rootLogger.level = warn
rootLogger.appenderRef.console.ref = console
appender.console.type = Console
appender.console.name = console
appender.console.target = SYSTEM_ERR
"""
