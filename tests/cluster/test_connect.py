import json
import os
import subprocess
import sys

import pyarrow.parquet as pq
import pytest
from support.processes import free_ports
from support.samples import INSULT, comment, post

from threadsift.connectors.batches import to_table
from threadsift.model import load_model

ROWS = [post(), comment("a", "Use rye.", "p", at=1, author="ann"), comment("b", INSULT, "a", at=2, author="bob")]
CLIENT = """
import json, sys
import pyarrow.parquet as pq
from pyspark.sql import SparkSession
from threadsift.model import load_model, score_dataframe

port, rows = sys.argv[1:]
builder = SparkSession.builder.remote("local[1]").config("spark.ui.enabled", "false")
builder = builder.config("spark.connect.grpc.binding.address", "127.0.0.1")
spark = builder.config("spark.connect.grpc.binding.port", port).config("spark.driver.host", "127.0.0.1").getOrCreate()
assert "connect" in type(spark).__module__
frame = spark.createDataFrame(pq.read_table(rows)).withColumnRenamed("text", "body")
found = {}
for name in "fast", "careful":
    scored = score_dataframe(frame, load_model(name), {"text": "body"}, prefix="ts_", with_target=True)
    found[name] = scored.orderBy("created_at").select("ts_score", "ts_target").collect()
print(json.dumps(found))
"""


def test_score_dataframe_gives_the_same_scores_on_spark_connect(tmp_path):
    pq.write_table(to_table(ROWS), tmp_path / "rows.parquet")
    command = [sys.executable, "-c", CLIENT, str(*free_ports(1)), tmp_path / "rows.parquet"]
    env = os.environ | {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=env)
    assert done.returncode == 0, done.stderr[-3000:]
    found = json.loads(done.stdout.splitlines()[-1])
    for name in "fast", "careful":
        scores, targets = zip(*found[name], strict=True)
        assert scores == pytest.approx(load_model(name).score_table(to_table(ROWS))["score"].to_pylist())
        assert targets == (None, None, "ann")
