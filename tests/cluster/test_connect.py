import json
import os
import subprocess
import sys

import pyarrow.parquet as pq
import pyspark
import pytest
from msgspec.structs import replace
from support.processes import BIN, free_ports, is_listening, started, wait_until
from support.samples import INSULT, comment, post

from threadsift.connectors.batches import to_table
from threadsift.model import load_model

REPLIES = comment("a", "Use rye.", "p", at=1), comment("b", INSULT, "a", at=2)
ROWS = [post(), replace(REPLIES[0], author="ann"), replace(REPLIES[1], author="bob")]
SERVER = "org.apache.spark.sql.connect.service.SparkConnectServer"
CLIENT = """
import json, sys
import pyarrow.parquet as pq
from pyspark.sql import SparkSession
from threadsift.model import load_model, score_dataframe

port, rows = sys.argv[1:]
spark = SparkSession.builder.remote(f"sc://127.0.0.1:{port}").getOrCreate()
frame = spark.createDataFrame(pq.read_table(rows)).withColumnRenamed("text", "body")
found = {}
for name in "fast", "careful":
    scored = score_dataframe(frame, load_model(name), {"text": "body"}, prefix="ts_", with_target=True)
    found[name] = scored.orderBy("created_at").select("ts_score", "ts_target").collect()
print(json.dumps(found))
"""


def test_score_dataframe_gives_the_same_scores_on_spark_connect(tmp_path):
    pq.write_table(to_table(ROWS), tmp_path / "rows.parquet")
    (port,), log = free_ports(1), tmp_path / "server.log"
    server = [BIN / "spark-submit", "--master", "local[1]", "--class", SERVER, "-c", "spark.ui.enabled=false"]
    server += ["-c", "spark.connect.grpc.binding.address=127.0.0.1", "-c", f"spark.connect.grpc.binding.port={port}"]
    env = os.environ | {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    env["SPARK_HOME"] = pyspark.__path__[0]
    with started(*server, log=log, cwd=tmp_path, env=env):
        wait_until(lambda: is_listening(port), log, 90)
        client = [sys.executable, "-c", CLIENT, str(port), tmp_path / "rows.parquet"]
        done = subprocess.run(client, capture_output=True, text=True, cwd=tmp_path, timeout=180)
    assert done.returncode == 0, done.stderr[-3000:]
    found = json.loads(done.stdout.splitlines()[-1])
    for name in "fast", "careful":
        scores, targets = zip(*found[name], strict=True)
        assert scores == pytest.approx(load_model(name).score_table(to_table(ROWS))["score"].to_pylist())
        assert targets == (None, None, "ann")
