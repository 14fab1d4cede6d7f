"""The BigQuery emulator, which `make test-services` installs, and the browsers."""

import io
import os
import uuid
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from google.auth.credentials import AnonymousCredentials
from google.cloud.bigquery import Client, LoadJobConfig, Table
from support.browser import BROWSERS, Tab, started_browser
from support.processes import free_ports, is_listening, started, wait_until
from support.samples import ROOT

VENV = ROOT / ".venv-bigquery"
PROJECT = "testing"
# Every JVM that these tests start is short-lived, and the quick compiler alone suits that.
os.environ["JAVA_TOOL_OPTIONS"] = "-XX:TieredStopAtLevel=1"
# The emulator leaves DuckDB free to download extensions, and has no setting for that.
START_OFFLINE = """
import duckdb
connect = duckdb.connect
duckdb.connect = lambda *args, config={}: connect(*args, config=config | {"autoinstall_known_extensions": False})
from local_bigquery.cli import main
main()
"""


@dataclass(frozen=True)
class Emulator:
    rest: str
    storage: str
    client: Client

    @property
    def settings(self):
        """What a `bigquery` source or the `[export]` section needs to reach it."""
        return {"project": PROJECT, "emulator": {"rest": self.rest, "storage": self.storage}}

    @property
    def toml(self):
        """The same, as lines of a settings file."""
        return f'project = "{PROJECT}"\nemulator = {{ rest = "{self.rest}", storage = "{self.storage}" }}\n'

    def load(self, table, rows):
        """Appends dictionaries or an Arrow table, making the table if need be."""
        file = io.BytesIO()
        pq.write_table(pa.Table.from_pylist(rows) if isinstance(rows, list) else rows, file)
        config = LoadJobConfig(source_format="PARQUET")
        self.client.load_table_from_file(file, table, rewind=True, job_config=config, timeout=60).result(timeout=60)
        # A load leaves the emulator's time of modification unset, and it then gives the present moment each time.
        self.client.update_table(Table(table), ["description"], timeout=60)

    def query(self, sql):
        return [dict(row) for row in self.client.query(sql, timeout=60).result(timeout=60)]


@pytest.fixture(scope="session")
def bigquery(tmp_path_factory):
    assert (VENV / "installed").exists(), "The BigQuery emulator is not installed. Run: make test-services"
    folder, (rest, storage) = tmp_path_factory.mktemp("bigquery"), free_ports(2)
    options = ["--host", "127.0.0.1", "--port", rest, "--grpc-port", storage, "--data-dir", folder / "data"]
    command, log = [VENV / "bin/python", "-c", START_OFFLINE, *options, "--project", PROJECT], folder / "log"
    environment = {"PATH": os.environ["PATH"], "HOME": str(VENV / "home"), "NO_GCE_CHECK": "true"}
    with started(*command, log=log, env=environment, cwd=folder) as server:
        wait_until(lambda: is_listening(rest) or server.poll() is not None, log, seconds=120)
        assert server.poll() is None, log.read_text()
        client = Client(PROJECT, AnonymousCredentials(), client_options={"api_endpoint": f"http://127.0.0.1:{rest}"})
        yield Emulator(f"127.0.0.1:{rest}", f"127.0.0.1:{storage}", client)


@pytest.fixture
def dataset(bigquery):
    """The name of an empty dataset, as PROJECT.DATASET."""
    name = f"{PROJECT}.test_{uuid.uuid4().hex[:8]}"
    bigquery.client.create_dataset(name, timeout=60)
    return name


@pytest.fixture(scope="module", params=BROWSERS)
def browser(request, tmp_path_factory):
    with started_browser(request.param, tmp_path_factory.mktemp("downloads")) as driver:
        yield driver


@pytest.fixture
def page(browser):
    yield (tab := Tab(browser))
    tab.close()
