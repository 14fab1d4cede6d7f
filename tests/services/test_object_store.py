import os
import subprocess
import urllib.request

from support.processes import BIN, free_ports, is_listening, started, wait_until
from support.samples import json_lines, random_dump
from support.scored import SCORES_BUT_KEYS

from threadsift.connectors.files.streams import zstd


def test_dumps_and_the_warehouse_may_be_on_s3(cli, warehouse, tmp_path):
    (port,), log = free_ports(1), tmp_path / "log"
    endpoint, rows = f"http://127.0.0.1:{port}", random_dump(4, days=4)
    environment = os.environ | {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ALLOW_HTTP": "true",
        "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": "made-up",
        "AWS_SECRET_ACCESS_KEY": "made-up-secret",
    }

    def threadsift(*args):
        command = [BIN / "threadsift", *args, "--warehouse", "s3://bucket/warehouse"]
        done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def put(path, content):
        headers = {"Content-Type": "application/octet-stream"}
        urllib.request.urlopen(urllib.request.Request(f"{endpoint}/{path}", content, headers, method="PUT"), timeout=30)

    with started(BIN / "moto_server", "--host", "127.0.0.1", "--port", port, log=log, env=environment):
        wait_until(lambda: is_listening(port), log)
        put("bucket", b"")
        for night, part in enumerate([rows[::2], rows]):
            put(f"bucket/dumps/RC_{night}.zst", zstd.compress(json_lines(part)))
            threadsift("run", "s3://bucket/dumps/RC_*.zst")
        (tmp_path / "dump").write_bytes(json_lines(rows))
        cli("run", tmp_path / "dump", "--warehouse", warehouse)
        assert (
            threadsift("sql", SCORES_BUT_KEYS, "--format", "csv").splitlines()
            == cli("sql", SCORES_BUT_KEYS, "--format", "csv", "--warehouse", warehouse).out.splitlines()
        )
        assert "4 complete" in threadsift("status")
