"""Parses the DuckDB expressions that give a comment's fields from a user's columns, and evaluates them on a batch."""

import json
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import duckdb
import pyarrow as pa

from threadsift.connectors.tabular.engine import connection, query
from threadsift.connectors.tabular.formats.table import InputBatch
from threadsift.errors import ThreadsiftError
from threadsift.fingerprints import fingerprint

# These classes of node in DuckDB's syntax tree are refused. They would let a row's value depend on the other rows of
# its batch, or would change the number of rows.
_NOT_OF_ONE_RECORD = {"WINDOW", "SUBQUERY", "STAR", "POSITIONAL_REFERENCE", "PARAMETER"}
_QUOTED_VALUE = re.compile(r"""['"].*""", re.DOTALL)


class _CompiledExpression(NamedTuple):
    """A compiled expression is one that has been checked, and rewritten to read its columns by internal names."""

    sql: str
    columns: tuple[str, ...]  # The columns that it reads, as the user names them.


def quoted(column: str) -> str:
    """Returns the expression that reads a column: its name, in double quotation marks if SQL needs them."""
    if re.fullmatch(r"[A-Za-z]\w*", column, re.ASCII) and column.lower() not in _keywords():
        return column
    return '"' + column.replace('"', '""') + '"'


def columns_of(expression: str) -> tuple[str, ...]:
    """Returns the columns that an expression reads. `user.login` is one column, with or without quotation marks."""
    return _compile(expression).columns if expression else ()


def is_column(expression: str) -> bool:
    """Tells whether the expression is a column's name and nothing more."""
    columns = columns_of(expression)
    return len(columns) == 1 and _compile(expression).sql == _internal_name(columns[0])


def as_operand(expression: str) -> str:
    """Returns the expression in a form that can be embedded in another: in brackets, and cast to text."""
    if not expression or is_column(expression):
        return expression
    return f"({expression})::VARCHAR"


def evaluate(expressions: Mapping[str, str], batch: InputBatch) -> dict[str, pa.Array]:
    """Returns each expression's values, as text. A column that the batch lacks is NULL."""
    values = {name: batch.text(columns_of(sql)[0]) for name, sql in expressions.items() if is_column(sql)}
    for name, sql in expressions.items():
        if sql and name not in values:
            values[name] = _run_in_duckdb(name, sql, batch)
            if len(values[name]) != len(batch):
                raise ThreadsiftError(f"The SQL for {name} must give one value for each record: {sql}")
    return values


def condition_holds(condition: str, batch: InputBatch) -> bool:
    """Tells whether an aggregate condition, such as `bool_and(...)`, is true of the batch."""
    return bool(_run_in_duckdb("a shape", condition, batch).to_pylist() == ["true"])


def _run_in_duckdb(name: str, expression: str, batch: InputBatch) -> pa.Array:
    """Returns the expression's values as text. `name` says in error messages what the expression is for."""
    sql, columns = _compile(expression)
    cells = {_internal_name(column): batch.text(column) for column in columns}
    try:
        result = query(f"SELECT CAST({sql} AS VARCHAR) FROM rows", pa.table(cells | {"line": batch.lines}))
    except (duckdb.BinderException, duckdb.CatalogException, duckdb.PermissionException) as error:
        cause = str(error).splitlines()[0].split(". ")[0]
        hint = " Every column is text: cast it, as in x::DOUBLE." if "VARCHAR" in cause else ""
        raise ThreadsiftError(f"The SQL for {name} cannot run. {cause}.{hint}") from error
    except duckdb.Error as error:
        # DuckDB quotes the cell, which may be somebody's text, and errors are stored in the `runs` table.
        cause = _QUOTED_VALUE.sub("…", str(error).splitlines()[0])
        raise ThreadsiftError(
            f"The SQL for {name} fails on a record from line {batch.lines[0]} to {batch.lines[-1]}. {cause} "
            "To read NULL there, put TRY() around it."
        ) from error
    return result.column(0).combine_chunks()


@lru_cache(4096)
def _compile(expression: str) -> _CompiledExpression:
    """Checks that the SQL is one expression on one record, and gives each of its columns an internal name.

    The columns are renamed in DuckDB's syntax tree, which is then turned back into SQL.
    """
    tree = _parse(f"SELECT {expression}")
    if tree["error"]:
        raise ThreadsiftError(f"{expression} is not valid SQL: {tree['error_message']}.")
    select = tree["statements"][0]["node"]
    nodes = list(_expression_nodes(select))
    is_one_expression = len(tree["statements"]) == 1 and _clauses(select) == _clauses_of_one_expression()
    if not is_one_expression:
        raise ThreadsiftError(f"{expression} is not one expression. Put a name with spaces in double quotation marks.")
    if any(node["class"] in _NOT_OF_ONE_RECORD for node in nodes):
        raise ThreadsiftError(f"{expression} is not one expression on one record: it can have no window or subquery.")
    parameters = _lambda_parameters(nodes)
    columns = []
    for node in nodes:
        if node["class"] == "COLUMN_REF" and node["column_names"][0] not in parameters:
            column = ".".join(node["column_names"])
            columns.append(column)
            node["column_names"] = [_internal_name(column)]
    statement = _call_sql_function("json_deserialize_sql", json.dumps(tree))
    return _CompiledExpression(statement.removeprefix("SELECT "), tuple(dict.fromkeys(columns)))


def _lambda_parameters(nodes: list[dict[str, Any]]) -> set[str]:
    """Returns the names of the parameters of lambdas, which DuckDB's syntax tree shows as if they were columns."""
    parameters: set[str] = set()
    for node in nodes:
        # The JSON operator in `column -> 'key'` is also parsed as a lambda, but one whose body is a constant.
        if node["class"] == "LAMBDA" and node["expr"]["class"] != "CONSTANT":
            for parameter in _expression_nodes(node["lhs"]):
                parameters.update(parameter.get("column_names", []))
    return parameters


def _parse(statement: str) -> Any:
    """Returns DuckDB's syntax tree of a statement, as nested dictionaries and lists."""
    return json.loads(_call_sql_function("json_serialize_sql", statement))


def _call_sql_function(function: str, argument: str) -> str:
    with connection().cursor() as cursor:
        return str(cursor.execute(f"SELECT {function}(?::VARCHAR)", [argument]).fetchall()[0][0])


def _clauses(select: dict[str, Any]) -> str:
    """Returns a parsed query as JSON without the content of its selected expressions, to compare its other clauses."""
    aliases = [expression["alias"] for expression in select.get("select_list", [])]
    others = {key: value for key, value in select.items() if not key.startswith("query_location")}
    return json.dumps(others | {"select_list": aliases})


@lru_cache(1)
def _clauses_of_one_expression() -> str:
    """Returns the `_clauses` of a query that selects one expression and has no other clause."""
    return _clauses(_parse("SELECT 1")["statements"][0]["node"])


def _expression_nodes(tree: Any) -> Iterator[dict[str, Any]]:
    """Yields every node of a syntax tree that is an expression, each before those inside it."""
    if isinstance(tree, dict):
        if "class" in tree:
            yield tree
        for branch in tree.values():
            yield from _expression_nodes(branch)
    elif isinstance(tree, list):
        for branch in tree:
            yield from _expression_nodes(branch)


def _internal_name(column: str) -> str:
    """Returns a safe name for a column, since DuckDB ignores the case of names and gives a dot a meaning."""
    return f"c{fingerprint(column)}"


@lru_cache(1)
def _keywords() -> set[str]:
    """Returns the words that DuckDB does not take as a column's name unless they are quoted."""
    reserved = "SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category != 'unreserved'"
    with connection().cursor() as cursor:
        return {word for (word,) in cursor.execute(reserved).fetchall()}
