"""Defines the base class of the units that read a user's table, from a file or from Spark's catalog.

A unit is a piece of an ingest's work that can be read by itself, such as one file. A source is the name that comments
are stored under. A mapping says which column gives each field of a comment.
"""

from dataclasses import dataclass, field, replace
from typing import Self

from threadsift.connectors.mappings.field_mapping import KnownMappings
from threadsift.connectors.tabular.options import TableOptions


@dataclass(frozen=True)
class TableUnit:
    """A table unit carries the options, the source and the stored mappings with which a user's table is read."""

    options: TableOptions
    default_source: str  # The source of the rows that name none themselves, unless the options name one.
    known: KnownMappings = field(default=KnownMappings(), kw_only=True)

    @property
    def source(self) -> str:
        """Returns the source that the options name, or else the default one."""
        return self.options.source or self.default_source

    def in_source(self, source: str, is_chosen: bool = False) -> Self:
        """Returns a copy of the unit whose rows are stored under `source`.

        `is_chosen` says that the user gave that name. It then also overrides a source that a row names itself.
        """
        return replace(
            self,
            default_source=source,
            options=self.options.model_copy(update={"source": source if is_chosen else None}),
        )
