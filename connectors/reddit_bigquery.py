"""The source kind `bigquery`: Reddit's records, read from BigQuery's tables. Neither package imports the other."""

from typing import Any

import msgspec

from threadsift.connectors.bigquery.source import BigQuery
from threadsift.connectors.bigquery.streams import RowReader
from threadsift.connectors.records import Comment, Unusable
from threadsift.connectors.reddit import dumps


class RedditFromBigQuery(BigQuery):
    def row_reader(self) -> RowReader:
        return to_comment


def to_comment(row: dict[str, Any]) -> Comment:
    try:
        if isinstance(meta := row.get("_meta"), str):  # A JSON column comes as text.
            row["_meta"] = msgspec.json.decode(meta)
        return dumps.to_comment(msgspec.convert(row, dumps.Item))
    except msgspec.DecodeError as error:
        raise Unusable(f"a column holds the wrong kind of value: {error}") from error
