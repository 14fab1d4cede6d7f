"""Finds the tables that a name or a wildcard stands for, and the columns that hold Reddit's fields.

A field is a name in Reddit's dump files, such as `created_utc`. A table's column for it may have another name.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from google.cloud import bigquery

from threadsift.connectors.bigquery.client import LIMITS
from threadsift.errors import ThreadsiftError, UsageError
from threadsift.fingerprints import fingerprint
from threadsift.settings import Days

COMMENT_FIELDS = ("id", "created_utc", "link_id", "body", "parent_id", "subreddit", "author")
POST_FIELDS = ("id", "created_utc", "title", "selftext", "subreddit", "author")
ESSENTIAL_FIELDS = ("id", "created_utc", "link_id", "body", "title")
# These fields are read where the table has them.
FURTHER_FIELDS = ("retrieved_on", "retrieved_utc", "edited", "removed_by_category", "_meta")

_PERIOD = re.compile(r"(?:^|_)(20\d\d)(?:_(0[1-9]|1[0-2]))?$")  # YYYY or YYYY_MM at the end of a table's name.


@dataclass(frozen=True)
class Tables:
    """This is one table or view, or those of a wildcard's tables that can hold the chosen days."""

    name: str
    members: list[bigquery.Table]
    schema: list[bigquery.SchemaField]

    @property
    def is_wildcard(self) -> bool:
        return self.name.endswith("*")

    @property
    def needs_query(self) -> bool:
        """Returns whether reading takes a query: the Storage API refuses wildcards, views and external tables."""
        return self.is_wildcard or self.members[0].table_type != "TABLE"

    @property
    def suffixes(self) -> list[str]:
        """Returns what the wildcard's `*` stands for in each table's name, sorted."""
        prefix = self.name.rpartition(".")[2].removesuffix("*")
        return sorted(table.table_id.removeprefix(prefix) for table in self.members)

    @property
    def version(self) -> str | None:
        """Returns a fingerprint that changes whenever the rows do.

        It is None where rows can change while the time of modification stays: behind a view, or while they stream in.
        """
        if any(table.table_type != "TABLE" or table.streaming_buffer for table in self.members):
            return None
        return fingerprint([(table.table_id, str(table.modified), table.num_rows) for table in self.members])


def find_tables(client: bigquery.Client, name: str, days: Days) -> Tables:
    """Looks up a table, or those of a wildcard's tables that can hold the chosen days."""
    if not name.endswith("*"):
        table = client.get_table(name, **LIMITS)
        return Tables(name, [table], table.schema)
    dataset, _, prefix = name.removesuffix("*").rpartition(".")
    created_at = {table.table_id: table.created for table in client.list_tables(dataset, **LIMITS)}
    matching = sorted(table for table in created_at if table.startswith(prefix))
    if not matching:
        raise ThreadsiftError(f"No table matches {name}. Check the prefix.")
    members = [client.get_table(f"{dataset}.{table}", **LIMITS) for table in matching if _may_hold(table, days)]
    # BigQuery takes the columns of the last table made, even if a filter on _TABLE_SUFFIX leaves that one out.
    newest = max(matching, key=lambda table: (created_at[table], table))
    return Tables(name, members, client.get_table(f"{dataset}.{newest}", **LIMITS).schema)


def _may_hold(table: str, days: Days) -> bool:
    """Returns whether a table of this name may have rows on these days.

    A name that ends in YYYY or YYYY_MM promises that year or month. Any other table may hold any day.
    """
    period = _PERIOD.search(table)
    if not period:
        return True
    year, month = period.groups()
    first_month = (int(year), int(month or 1))
    last_month = (int(year), int(month or 12))
    too_early = days.first and last_month < (days.first.year, days.first.month)
    too_late = days.last and first_month > (days.last.year, days.last.month)
    return not (too_early or too_late)


def find_columns(
    tables: Tables, needed: list[str], mapping: Mapping[str, str], setting: str
) -> dict[str, bigquery.SchemaField]:
    """Returns the table's column for each `needed` field, and for those of `FURTHER_FIELDS` that it has.

    `mapping` holds the user's column name for a field, or "" to do without the field. `setting` is the name of that
    mapping in the settings, for the error message.
    """
    present = {column.name.lower(): column for column in tables.schema}
    fallbacks = {"subreddit": "subreddit_name_prefixed"} if "subreddit" not in present else {}
    columns = {}
    for field in (*needed, *FURTHER_FIELDS):
        name = mapping.get(field, fallbacks.get(field, field))
        if name.lower() in present:
            columns[field] = present[name.lower()]
        elif name and (field in needed or field in mapping):
            raise UsageError(
                f"{tables.name} has no column {mapping.get(field, field)}. "
                f"Set {setting}.{field} to one of: {', '.join(column.name for column in tables.schema)}."
            )
    return columns
