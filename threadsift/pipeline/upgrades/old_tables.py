"""Reads the tables of an earlier format as if they had the current one. A column that they lack is NULL.

A table's lineage is the JSON record of what each of its days was made from. For `comments` it lists the inputs too.
"""

from dataclasses import dataclass

from threadsift.pipeline.upgrades import format_1_notes, format_2
from threadsift.tables.delta import APPLICATION, StoredTable
from threadsift.tables.layout import TableLayout
from threadsift.tables.lineage import Lineage
from threadsift.tables.warehouse import Warehouse

NEW_TABLES = {"input_rows": 2, "alerts": 2, "opinions": 3}  # The first format that has each of these tables.


class OldTable(StoredTable):
    """An instance is a table of any format, whose lineage is converted to the current format as it is read."""

    @property
    def is_format_1(self) -> bool:
        """Returns whether the table has neither the Delta property nor the transaction that later formats give it."""
        has_property = "delta.dataSkippingStatsColumns" in self.delta.metadata().configuration
        return not has_property and self.delta.transaction_version(APPLICATION) is None

    def _read_lineage(self) -> Lineage:
        """Returns the lineage in the current format. Format 1 has none, so there it is built from `_notes/`."""
        if self.is_format_1:
            notes_number = self.delta.transaction_version(format_1_notes.APPLICATION)
            return format_1_notes.read_notes(self.layout, notes_number, self.files())
        lineage = super()._read_lineage()
        if self.layout.name == "comments" and lineage != Lineage():
            format_2.add_inputs(lineage, self.lineage_place)
        return lineage


class AbsentTable(OldTable):
    """An instance is an empty stand-in for a table that the warehouse does not have yet."""

    def __init__(self, layout: TableLayout) -> None:
        self.layout = layout
        self._files = []

    @property
    def is_format_1(self) -> bool:
        """Returns False, since a table that does not exist has nothing to convert."""
        return False


@dataclass(frozen=True)
class OldWarehouse(Warehouse):
    """An instance is a warehouse that has an earlier format, or whose migration is unfinished."""

    def table(self, name: str) -> OldTable:
        """Opens the table in whatever format it has, or returns an empty stand-in if the warehouse predates it."""
        layout = self.layout(name)
        if NEW_TABLES.get(name, 0) > self.manifest.format and not StoredTable.exists(layout):
            return AbsentTable(layout)
        return OldTable(layout)
