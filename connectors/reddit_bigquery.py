"""Implements the source kind `bigquery`, which reads Reddit's records from BigQuery's tables.

It joins the packages `bigquery` and `reddit`, since neither may import the other.
"""

from threadsift.connectors.bigquery.source import BigQuery
from threadsift.connectors.bigquery.streams import RowReader
from threadsift.connectors.reddit.items import read_items


class RedditFromBigQuery(BigQuery):
    """This is a BigQuery source whose rows are read as Reddit's comments and posts."""

    def row_reader(self) -> RowReader:
        """Returns the function that parses rows into comments. It is the one that parses Reddit's dump files."""
        return read_items
