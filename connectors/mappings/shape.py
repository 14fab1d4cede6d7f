"""Defines `Shape`, which describes how one tool's exports, such as Discord's, differ from a plain table."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import pyarrow as pa

Templates = str | tuple[str, ...]
Query = Callable[[str, pa.Table], pa.Table]  # Runs SQL on a table, which it knows as `rows`.


@dataclass(frozen=True)
class Shape:
    """A shape says how to recognise one tool's exports, and how to read the fields that the tool stores unusually.

    Each such field has one or more templates of a DuckDB expression. In a template, `{a b}` stands for the first of
    the columns `a` and `b` that has a value, and `{$author}` for the column that the field `author` would be read from
    in a plain table. Names are compared without case, spaces or punctuation.

    A template is ignored if one of its placeholders matches no column. Of several templates, the first that gives a
    value counts. An empty template leaves the field unread.
    """

    name: str
    # Each mark is a list of column names, separated by spaces. A table has this shape if it has all the columns of
    # any one mark, and its first rows meet `condition`.
    marks: tuple[str, ...] = ("",)
    condition: str = ""  # A template of an aggregate expression.
    fields: Mapping[str, Templates] = field(default_factory=dict)
    source: str | None = None  # The name to store the rows under, if they have times and the user gives no name.
    # A service's own clean-up of the rows, which replaces the removal of markup. It returns the fields that it changes.
    rules: Callable[[pa.Table, Query], pa.Table] | None = None

    def templates(self, name: str) -> tuple[str, ...]:
        """Returns the templates for the field `name`, which are none if the field is read as in a plain table."""
        templates = self.fields.get(name, ())
        return (templates,) if isinstance(templates, str) else templates
