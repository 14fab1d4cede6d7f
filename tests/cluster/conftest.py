import uuid

import pytest
from support.hadoop import started_hadoop
from support.submitting import Checkout


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: left out of CI")


@pytest.fixture(scope="session")
def hadoop(tmp_path_factory):
    with started_hadoop(tmp_path_factory.mktemp("hadoop")) as running:
        yield running


@pytest.fixture
def on_hdfs(hadoop):
    """The URI of a new folder."""
    return f"{hadoop.hdfs}/{uuid.uuid4().hex[:8]}"


@pytest.fixture
def checkout(tmp_path):
    return Checkout.made_in(tmp_path)
