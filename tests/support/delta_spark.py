"""Spark with Delta Lake's own reader and writer, in a process of its own, as another engine would be.

Run as a program, it answers one request a line.
"""

import json
import os
import subprocess
import sys
from contextlib import contextmanager

from pyarrow import feather

DELTA, PYSPARK = "4.4.1", "4.2.0"  # Delta Lake has no build for a later Spark, and fails on ours.
ARTIFACTS = [f"io.delta:delta-{name}:{DELTA}" for name in ("spark_4.2_2.13", "storage", "kernel-api")]


class DeltaSpark:
    def __init__(self, process, folder):
        self._process, self._folder = process, folder

    def read(self, table, where="true"):
        """The rows that pass the filter, and how many files the scan opened."""
        return self._ask(table=str(table), where=where)

    def sql(self, statement):
        return self._ask(statement=statement)[0].to_pylist()

    def _ask(self, **request):
        print(json.dumps(request), file=self._process.stdin, flush=True)
        answer = next((line for line in self._process.stdout if line.startswith("files ")), None)
        assert answer, f"Spark failed. See {self._folder}/log."
        return feather.read_table(self._folder / "answer", memory_map=False), int(answer.split()[1])


@contextmanager
def delta_spark(jars, packages, folder):
    """Installs its PySpark in `packages` the first time, and works in `folder`."""
    if not (packages / "pyspark").exists():
        install = sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"
        subprocess.run([*install, "--target", packages, f"pyspark=={PYSPARK}"], check=True)
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("SPARK_", "PYSPARK_"))}
    environment |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYTHONPATH": str(packages)}
    command = [sys.executable, "-P", __file__, *jars]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, env=environment, stderr=log, **pipes) as process,
    ):
        yield DeltaSpark(process, folder)  # Leaving closes its input, which ends it.


def _serve(jars):
    from pyspark.sql import SparkSession

    properties = {
        "spark.master": "local[2]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.extraClassPath": os.pathsep.join(jars),
        "spark.driver.extraJavaOptions": "-XX:+UseSerialGC -XX:TieredStopAtLevel=1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "1",
        "spark.databricks.delta.snapshotPartitions": "1",
        "spark.sql.sources.parallelPartitionDiscovery.parallelism": "1",
        "spark.databricks.delta.retentionDurationCheck.enabled": "false",
    }
    spark = SparkSession.builder.config(map=properties).getOrCreate()
    for request in map(json.loads, sys.stdin):
        if "statement" in request:
            frame, files = spark.sql(request["statement"]).drop("metrics"), []  # OPTIMIZE's do not fit Arrow.
        else:
            frame = spark.read.format("delta").load(request["table"]).where(request["where"])
            files = frame.inputFiles()
        feather.write_feather(frame.toArrow(), "answer")
        print("files", len(files), flush=True)


if __name__ == "__main__":
    _serve(sys.argv[1:])
