import json

import pytest
from support.samples import comment

from threadsift.connectors.batches import to_table
from threadsift.errors import ThreadsiftError
from threadsift.pipeline.upgrades import open_warehouse
from threadsift.tables.writing import write_files


def test_files_are_unseen_until_committed_and_of_two_first_writes_one_fails(tmp_path):
    warehouse = open_warehouse(str(tmp_path), create=True)
    one, other = warehouse.table("comments"), warehouse.table("comments")
    first, second = (write_files([to_table([comment(name)])], one.layout) for name in "ab")
    assert warehouse.table("comments").dataset().count_rows() == 0
    one.swap(first)
    with pytest.raises(ThreadsiftError, match="another run changed it"):
        other.swap(second)
    assert warehouse.table("comments").dataset().to_table()["comment_id"].to_pylist() == ["a"]


@pytest.mark.parametrize("feature", ["columnMapping", "rowTracking"])
def test_a_table_that_another_engine_gave_an_unsupported_feature_is_refused(tmp_path, feature):
    warehouse = open_warehouse(str(tmp_path), create=True)
    log = sorted((tmp_path / "scores/_delta_log").glob("*.json"))
    actions = {name: action for line in log[0].read_text().splitlines() for name, action in json.loads(line).items()}
    metadata, protocol = actions["metaData"], {"minReaderVersion": 1, "minWriterVersion": 7}
    if feature == "rowTracking":
        protocol["writerFeatures"] = ["domainMetadata", "rowTracking"]
    else:
        protocol = {"minReaderVersion": 2, "minWriterVersion": 5}
        field = {"name": "source", "type": "string", "nullable": True}
        field["metadata"] = {"delta.columnMapping.id": 1, "delta.columnMapping.physicalName": "source"}
        metadata["schemaString"] = json.dumps({"type": "struct", "fields": [field]})
        metadata["configuration"] = {"delta.columnMapping.mode": "name", "delta.columnMapping.maxColumnId": "1"}
    change = "\n".join(map(json.dumps, [{"protocol": protocol}, {"metaData": metadata}]))
    log[0].with_name(f"{len(log):020}.json").write_text(change)
    with pytest.raises(ThreadsiftError, match=f"uses {feature}"):
        warehouse.table("scores")


def test_the_key_is_private_and_never_replaced(tmp_path):
    key = open_warehouse(str(tmp_path), create=True).key()
    assert (tmp_path / "secret.key").stat().st_mode & 0o077 == 0
    assert open_warehouse(str(tmp_path), create=True).key() == key
    (tmp_path / "secret.key").unlink()
    with pytest.raises(ThreadsiftError, match="Restore it"):
        open_warehouse(str(tmp_path), create=True).key()


def test_a_warehouse_of_a_later_format_is_refused(tmp_path):
    (tmp_path / "warehouse.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(ThreadsiftError, match="format 99"):
        open_warehouse(str(tmp_path), create=True)


def test_a_folder_of_the_users_own_is_not_taken_over(tmp_path):
    (tmp_path / "comments").mkdir()
    (tmp_path / "comments/mine.parquet").touch()
    with pytest.raises(ThreadsiftError, match="already holds comments"):
        open_warehouse(str(tmp_path), create=True)
    assert [path.name for path in tmp_path.rglob("*")] == ["comments", "mine.parquet"]
