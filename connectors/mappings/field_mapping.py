"""Defines a mapping, which says how a user's table is read: with a DuckDB expression for each field of a comment.

Warehouses store mappings, so add fields to `FieldMapping` with care.
"""

from dataclasses import dataclass

import msgspec


class FieldMapping(msgspec.Struct, frozen=True, omit_defaults=True):
    """A mapping says which expression gives each field of a comment, for the tables that have one set of columns."""

    layout: str  # A fingerprint of the table's column names. Tables of one source that share it are read alike.
    shape: str  # The name of the `Shape` that describes the exporting tool. That shape's rules apply to the rows.
    fields: dict[str, str]  # An empty expression keeps the field unread, even if a fitting column appears later.
    chosen: tuple[str, ...] = ()  # The fields that the user set with `--column` or `--sql`. The others were inferred.
    date_order: str | None = None  # `dmy` or `mdy`, once it is known how to read a date such as 01/02/2024.


@dataclass(frozen=True)
class KnownMappings:
    """An instance holds the mappings from earlier reads, which an input, such as a file, reuses to keep its ids stable.

    A source is the name that comments are stored under, and can have many inputs.
    """

    of_input: tuple[FieldMapping, ...] = ()  # From an earlier version of the same input.
    of_source: tuple[FieldMapping, ...] = ()  # From any input of the same source.
    keeps_choices: bool = False  # Whether the user's earlier choices still hold if their options are not repeated.
