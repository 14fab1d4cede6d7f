import pytest
from support.samples import read_file
from support.tables import as_bytes


@pytest.fixture
def read(tmp_path):
    """The records of a file with this content."""

    def read(content, **options):
        (tmp_path / "table").write_bytes(as_bytes(content))
        return read_file(tmp_path / "table", **options)

    return read
