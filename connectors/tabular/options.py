"""Defines and validates the options that say how a user's table is read.

A source is the name that the table's comments are stored under.
"""

import shlex
from typing import Literal

import webencodings
from pydantic import BaseModel, ConfigDict, field_validator, model_validator

from threadsift.connectors.records import SOURCE_NAME
from threadsift.connectors.tabular.columns import FIELDS
from threadsift.fingerprints import fingerprint


class TableOptions(BaseModel):
    """An instance holds the user's options for reading tables. `columns` and `sql` are keyed by a comment's field."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    source: str | None = None
    columns: dict[str, str] = {}
    sql: dict[str, str] = {}
    encoding: str | None = None
    date_order: Literal["dmy", "mdy"] | None = None

    @field_validator("source")
    @classmethod
    def _plain_name(cls, source: str | None) -> str | None:
        """Checks that the source's name can serve as a folder's name on any file system."""
        if source is not None and not SOURCE_NAME.fullmatch(source):
            raise ValueError("use up to 64 lower-case letters, digits, - and _")
        return source

    @field_validator("columns", "sql")
    @classmethod
    def _known_fields(cls, given: dict[str, str]) -> dict[str, str]:
        """Checks that each key is a field that can be read from a table."""
        unknown = given.keys() - set(FIELDS)
        if unknown:
            raise ValueError(f"{unknown.pop()} is not one of {', '.join(FIELDS)}")
        return given

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        """Checks that the encoding has a name that the WHATWG Encoding Standard lists."""
        if encoding and not webencodings.lookup(encoding):
            raise ValueError("unknown; try utf-8, windows-1252 or utf-16le")
        return encoding

    @model_validator(mode="after")
    def _each_field_once(self) -> "TableOptions":
        """Checks that no field is in both `columns` and `sql`."""
        given_twice = self.columns.keys() & self.sql.keys()
        if given_twice:
            raise ValueError(f"{given_twice.pop()} is given both as a column and as SQL")
        return self

    @property
    def chosen(self) -> dict[str, str]:
        """Returns what the user gave for each field, whether a column or an expression."""
        return self.columns | self.sql

    @property
    def digest(self) -> str:
        """Returns a fingerprint of the options that say how rows are read. `source` only says where they go."""
        return fingerprint(self.model_dump(include=set(TableOptions.model_fields) - {"source"}, exclude_defaults=True))

    def table_options(self) -> "TableOptions":
        """Returns a plain `TableOptions`, without the further settings of a subclass such as the `files` source."""
        return TableOptions(**self.model_dump(include=set(TableOptions.model_fields)))


def as_option(name: str, value: str) -> str:
    """Returns `FIELD=VALUE` as it is typed in a shell."""
    return shlex.quote(f"{name}={value}")
