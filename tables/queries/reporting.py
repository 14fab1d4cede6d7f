"""What the report reads, without Spark. Each result is bounded, however many rows the days hold."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date, timedelta
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from threadsift import storage
from threadsift.schemas import DAYS_BACK
from threadsift.tables.delta import Partition, Table
from threadsift.tables.warehouse import Warehouse

Row = dict[str, Any]
Key = tuple[str, str]  # Source and comment_id.
_COUNTS = "sum(comments)::BIGINT AS comments, sum(scored)::BIGINT AS scored, sum(flagged)::BIGINT AS flagged"
_IN_RANGE = "day BETWEEN $first AND $last"
_OVERLAPS = "day >= $first AND started_at::DATE <= $last"
QUERIES = {
    "days": f"SELECT day, {_COUNTS} FROM daily_rates WHERE {_IN_RANGE} GROUP BY day ORDER BY day",
    "communities": f"""
        SELECT source, community, {_COUNTS}, count(*) OVER () AS communities FROM daily_rates WHERE {_IN_RANGE}
        GROUP BY source, community ORDER BY flagged DESC, comments DESC, source, community LIMIT $most""",
    "kinds": f"SELECT kind, count(*) AS incidents FROM incidents WHERE {_OVERLAPS} GROUP BY kind",
    # The kinds take turns, or pile-ons would crowd out the rest.
    "incidents": f"""
        SELECT incidents.* REPLACE (comments[:$attacks] AS comments) FROM incidents JOIN (
            SELECT incident_id, row_number() OVER (PARTITION BY kind ORDER BY attacks * mean_score DESC, incident_id) n
            FROM incidents WHERE {_OVERLAPS} ORDER BY n, kind DESC LIMIT $most
        ) USING (incident_id) WHERE {_OVERLAPS} ORDER BY n, kind DESC""",
    "queue": f"""
        SELECT source, day, comment_id FROM scores WHERE flagged AND {_IN_RANGE}
        ORDER BY score DESC, source, comment_id LIMIT $most""",
    "model_names": """
        SELECT model_id, arg_max(settings ->> 'model', started_at) AS name FROM runs
        WHERE model_id IS NOT NULL AND scored > 0 GROUP BY model_id""",
    "runs": """
        SELECT job, started_at, outcome, seconds, records_in, rejects, scored FROM runs
        ORDER BY started_at DESC LIMIT $most""",
}


def ask(connection: duckdb.DuckDBPyConnection, query: str, **values: date | int) -> list[Row]:
    rows: list[Row] = connection.sql(QUERIES[query], params=values).to_arrow_table().to_pylist()
    return rows


def read_with_parents(warehouse: Warehouse, wanted: Iterable[tuple[str, date, str]]) -> dict[Key, Row]:
    """Comments by source, day and id, with their `score`, `evidence` and `parent`, which is None if out of reach."""
    ids = defaultdict(set)
    for source, day, comment_id in wanted:
        ids[source, day].add(comment_id)
    comments = warehouse.table("comments")
    found = _find(comments, ids, comments.layout.schema.names)
    verdicts = _find(warehouse.table("scores"), ids, ["source", "comment_id", "score", "evidence"])
    parents: dict[Key, Row] = {}
    for back in range(DAYS_BACK + 1):  # Most parents are on the same day, so the earlier ones are seldom opened.
        ids.clear()
        for row in found.values():
            if row["parent_id"] and (row["source"], row["parent_id"]) not in parents:
                ids[row["source"], row["day"] - timedelta(back)].add(row["parent_id"])
        parents |= _find(comments, ids, comments.layout.schema.names)
    return {
        key: row | verdicts.get(key, {}) | {"parent": parents.get((row["source"], row["parent_id"]))}
        for key, row in found.items()
    }


def _find(table: Table, ids: dict[Partition, set[str]], columns: list[str]) -> dict[Key, Row]:
    """Only the ids are scanned. The other columns are read from just the row groups that hold one."""
    found: dict[Key, Row] = {}
    stored = table.partitions() if ids else {}
    for partition in ids.keys() & stored.keys():
        wanted = pa.array(ids[partition], pa.string())
        for filesystem, path in map(storage.locate, table.places(stored[partition])):
            with pq.ParquetFile(path, filesystem=filesystem) as file:
                for group in range(file.num_row_groups):
                    hits = pc.is_in(file.read_row_group(group, ["comment_id"])["comment_id"], wanted)
                    if pc.any(hits).as_py():
                        rows = file.read_row_group(group, columns).filter(hits).to_pylist()
                        found |= {(row["source"], row["comment_id"]): row for row in rows}
    return found
