"""SQL over the warehouse with DuckDB, which needs no JVM."""

import duckdb

from threadsift.tables.warehouse import TABLES, Warehouse

VIEWS = {
    "scored_comments": """
        SELECT s.*, c.author, c.text, c.url
        FROM scores s JOIN comments c USING (source, day, comment_id)
    """,
    "flagged_comments": """
        SELECT s.* EXCLUDE (flagged), c.text, c.url, p.text AS parent_text
        FROM scores s
        JOIN comments c USING (source, comment_id)
        LEFT JOIN comments p ON p.source = s.source AND p.comment_id = s.parent_id
        WHERE s.flagged
    """,
    "incident_comments": """
        SELECT i.*, c.community, c.text, c.url
        FROM (SELECT incident_id, kind, source, unnest(comments, recursive := true) FROM incidents) i
        JOIN comments c USING (source, comment_id)
    """,
}


def connect(warehouse: Warehouse) -> duckdb.DuckDBPyConnection:
    """A connection that sees each table as it is now."""
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false; SET python_enable_replacements = false")
    for name in TABLES.keys() - {"forgotten"}:
        connection.register(name, warehouse.table(name).dataset())
    for name, query in VIEWS.items():
        connection.execute(f"CREATE TEMPORARY VIEW {name} AS {query}")
    return connection
