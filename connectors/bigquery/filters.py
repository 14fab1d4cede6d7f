"""Writes the choice of days, communities and scores as SQL: a Storage API restriction, or a query with parameters.

A field is a name in Reddit's dump files, such as `created_utc`. A table's column for it may have another name.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time

from google.cloud import bigquery

from threadsift.connectors.bigquery.tables import Tables
from threadsift.errors import UsageError
from threadsift.settings import Days

Value = int | str | list[str]
Parameter = bigquery.ScalarQueryParameter | bigquery.ArrayQueryParameter
NUMBERS = ("INTEGER", "INT64", "FLOAT", "FLOAT64", "NUMERIC", "BIGNUMERIC")
TIMES = ("TIMESTAMP", "DATETIME")
_ESCAPES = str.maketrans({"\\": "\\\\", "'": "\\'", "\n": "\\n", "\r": "\\r"})


@dataclass(frozen=True)
class TableSelection:
    """A selection is the rows and columns that are to be read from one table, or from the tables of one wildcard."""

    tables: Tables
    columns: dict[str, bigquery.SchemaField]  # The table's column for each of Reddit's fields.
    days: Days
    communities: list[str]
    min_score: int | None = None
    max_score: int | None = None
    threads_of: "TableSelection | None" = None  # For posts: only those that open the threads of these comments.
    late: Sequence[Days] = ()  # Earlier days to read as well.

    def __post_init__(self) -> None:
        created = self.columns["created_utc"]
        if created.field_type not in (*NUMBERS, *TIMES, "STRING"):
            raise UsageError(
                f"{created.name} in {self.tables.name} is a {created.field_type}. "
                "Map created_utc to a TIMESTAMP, or to seconds since 1970."
            )

    @property
    def names(self) -> dict[str, str]:
        """Returns the names of the columns to fetch, by field. The score is left out, as it only serves the filter."""
        return {field: column.name for field, column in self.columns.items() if field != "score"}

    def restriction(self) -> str:
        """Returns the row filter for the Storage API. That API takes no parameters, so values are SQL literals."""
        return " AND ".join(self._conditions(_literal))

    def query(self) -> tuple[str, list[Parameter]]:
        """Returns the query that reads the selection, and its parameters."""
        return self._query_with_parameters(", ".join(f"`{name}`" for name in dict.fromkeys(self.names.values())))

    def count_query(self) -> tuple[str, list[Parameter]]:
        """Returns a query that counts the rows of each day, and its parameters. Days are counted from 1970."""
        column = self.columns["created_utc"]
        if column.field_type in TIMES:
            seconds = f"UNIX_SECONDS(CAST(`{column.name}` AS TIMESTAMP))"
        else:
            seconds = _as_number(column)
        select_list = f"CAST(FLOOR({seconds} / 86400) AS INT64) AS day_number, COUNT(*) AS row_count"
        sql, parameters = self._query_with_parameters(select_list)
        return f"{sql} GROUP BY day_number", parameters

    def _query_with_parameters(self, select_list: str) -> tuple[str, list[Parameter]]:
        """Returns a SELECT of `select_list` with a named parameter for each value, and those parameters."""
        parameters: list[Parameter] = []

        def add_parameter(value: Value) -> str:
            name = f"p{len(parameters)}"
            if isinstance(value, list):
                parameters.append(bigquery.ArrayQueryParameter(name, "STRING", value))
                return f"UNNEST(@{name})"
            parameters.append(bigquery.ScalarQueryParameter(name, "INT64" if type(value) is int else "STRING", value))
            return f"@{name}"

        return self._select(select_list, add_parameter), parameters

    def _select(self, select_list: str, to_sql: Callable[[Value], str]) -> str:
        """Returns a SELECT statement. `to_sql` writes each value, as a literal or as a parameter."""
        conditions = self._conditions(to_sql)
        if self.tables.is_wildcard:
            suffixes = self.tables.suffixes
            conditions.append(f"_TABLE_SUFFIX BETWEEN {to_sql(suffixes[0])} AND {to_sql(suffixes[-1])}")
        comments = self.threads_of
        if comments:
            threads = comments._select(comments._post_id("link_id"), to_sql)
            conditions.append(f"{self._post_id('id')} IN ({threads})")
        return f"SELECT {select_list} FROM `{self.tables.name}` WHERE {' AND '.join(conditions) or 'TRUE'}"

    def _post_id(self, field: str) -> str:
        """Returns the expression for a post's id in this field, without Reddit's prefix `t3_`."""
        return f"REGEXP_REPLACE(CAST(`{self.columns[field].name}` AS STRING), '^t3_', '')"

    def _conditions(self, to_sql: Callable[[Value], str]) -> list[str]:
        """Returns the conditions on days, communities and scores, all of which a row must meet."""
        conditions = self._day_bounds(self.days, to_sql)
        if self.late:
            ranges = [conditions, *(self._day_bounds(days, to_sql) for days in self.late)]
            in_any_range = " OR ".join(f"({' AND '.join(bounds)})" for bounds in ranges)
            conditions = [f"({in_any_range})"]
        if self.communities:
            # Reddit ignores case in these names, and some tables put r/ before them.
            names: list[str] = []
            for community in self.communities:
                name = community.lower().removeprefix("r/")
                names += [name, f"r/{name}"]
            conditions.append(f"LOWER(`{self.columns['subreddit'].name}`) IN {to_sql(names)}")
        for operator, bound in ((">=", self.min_score), ("<=", self.max_score)):
            if bound is not None:
                conditions.append(f"{_as_number(self.columns['score'])} {operator} {to_sql(bound)}")
        return conditions

    def _day_bounds(self, days: Days, to_sql: Callable[[Value], str]) -> list[str]:
        """Returns the conditions that keep a row's time within `days`: one for each end that is not open."""
        bounds = []
        if days.first:
            bounds.append(self._time_bound(">=", _midnight(days.first), to_sql))
        if days.last and days.last < date.max:
            bounds.append(self._time_bound("<", _midnight(days.last) + 86_400, to_sql))
        return bounds

    def _time_bound(self, operator: str, seconds: int, to_sql: Callable[[Value], str]) -> str:
        """Returns a comparison of the row's time with `seconds` since 1970.

        Where possible the value is cast and the column is not, which lets BigQuery skip partitions.
        """
        column = self.columns["created_utc"]
        if column.field_type in TIMES:
            moment = datetime.fromtimestamp(seconds, UTC).date().isoformat()
            return f"`{column.name}` {operator} CAST({to_sql(moment)} AS {column.field_type})"
        condition = f"{_as_number(column)} {operator} {to_sql(seconds)}"
        # Text that is not a number passes the filter, so that its row is reported as a reject and not silently lost.
        return f"IFNULL({condition}, TRUE)" if column.field_type == "STRING" else condition


def _midnight(day: date) -> int:
    return int(datetime.combine(day, time(), UTC).timestamp())


def _as_number(column: bigquery.SchemaField) -> str:
    return f"SAFE_CAST(`{column.name}` AS FLOAT64)" if column.field_type == "STRING" else f"`{column.name}`"


def _literal(value: Value) -> str:
    """Returns a value as an SQL literal. A list is put in parentheses, for use after IN."""
    if isinstance(value, list):
        return f"({', '.join(map(_literal, value))})"
    return f"'{value.translate(_ESCAPES)}'" if isinstance(value, str) else str(value)
