"""A table's shape, and the mapping for each sort of record in it. Posts and comments can differ in their columns."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain

from threadsift.connectors.shape import Shape
from threadsift.connectors.tabular.cells import is_blank
from threadsift.connectors.tabular.columns import (
    ALL_SYNONYMS,
    SYNONYMS,
    find_column,
    matching,
    text_columns,
    title_columns,
)
from threadsift.connectors.tabular.formats.table import Cells, NoHeader
from threadsift.connectors.tabular.mapping import ColumnMapping, Matcher, has_marks, has_values, names_in
from threadsift.connectors.tabular.tools import PLAIN_TABLE
from threadsift.errors import ThreadsiftError

_MOST_NAMES = 2_000  # Beyond these, a JSON file's keys are data and not the names of columns.


class Layout:
    """Records are sorted by the column that holds their text."""

    def __init__(self, place: str, sample: Sequence[Cells], shapes: Sequence[Shape], chosen: Mapping[str, str]) -> None:
        self.names, self._chosen = names_in(sample), chosen
        self._known = set(self.names)
        for name, column in chosen.items():
            if column and self.names and not find_column(column, self.names):
                raise ThreadsiftError(f"{place} has no column {column!r} to read {name} from.")
        self._match(sample, PLAIN_TABLE)
        plain = [self.mapping_of(record).cells(record) for record in sample]
        sorts = list(self.mappings)
        if shape := next((s for s in shapes if has_marks(s, self.names, sorts) and has_values(s, plain)), None):
            self._match(sample, shape)
        # Titles alone are posts only where the shape says so. Otherwise the text is under a name that we don't know.
        if self.names and not self._texts and not self.shape.rules:
            raise NoHeader(place, self.names)

    def _match(self, sample: Sequence[Cells], shape: Shape) -> None:
        self.shape, self._texts = shape, list[str]()
        self._titles = title_columns(self.names)
        declared = matching(shape.columns.get("text", ""), self.names)
        synonyms, with_text = matching(SYNONYMS["text"], self.names), set[int]()
        for column in text_columns(self.names, self._chosen, shape.columns.get("text", "")):
            filled = {at for at, record in enumerate(sample) if not is_blank(record.get(column))}
            is_alone = any(column in record and record.keys().isdisjoint(self._texts) for record in sample)
            is_prose = any(" " in str(sample[at][column]) for at in filled) if filled else column in synonyms
            # A further column holds text in records that lack the better ones, or in rows where those are empty.
            if is_alone or column in declared or (is_prose and "." not in column and not filled & with_text):
                self._texts.append(column)
                with_text |= filled
        by_sort = defaultdict(list)
        for record in sample:
            by_sort[self._sort_of(record)].append(record)
        self._samples = dict(by_sort)
        self.mappings = {sort: self._mapped(sort, records) for sort, records in by_sort.items()}

    def _mapped(self, sort: str | None, records: Sequence[Cells]) -> ColumnMapping:
        mapping = Matcher(records, sort, self.shape, self._chosen).match()
        if sort in self._titles and sort not in self._texts:
            mapping.columns["title"] = mapping.columns.pop("text")
        return mapping

    def _sort_of(self, record: Cells) -> str | None:
        """The column that holds the record's text."""
        if len(self._texts) == 1 and self._texts[0] in record:
            return self._texts[0]
        filled = (column for column in self._texts if not is_blank(record.get(column)))
        present = (column for column in (*self._texts, *self._titles) if column in record)
        return next(chain(filled, present, self._texts), None)

    def used_names(self) -> set[str]:
        """The columns that any sort of record could be read from, and the structs that they are in."""
        synonyms = " ".join([*ALL_SYNONYMS.values(), *self.shape.columns.values()])
        used = {*self._texts, *self._titles, *matching(synonyms, self.names)}
        used.update(
            column for mapping in self.mappings.values() for column in (*mapping.columns.values(), *mapping.time_parts)
        )
        return used | {name.partition(".")[0] for name in used}

    def mapping_of(self, record: Cells) -> ColumnMapping:
        """JSON records need not all have the same keys, so a late one can add to the mapping."""
        is_new = not self._known.issuperset(record) and len(self._known) < _MOST_NAMES
        if is_new:
            self._known.update(record)
            if not any(column in record for column in self._texts):
                self._texts += text_columns(record, self._chosen)[:1]
        sort = self._sort_of(record)
        if sort not in self.mappings:
            self._samples[sort], self.mappings[sort] = [record], self._mapped(sort, [record])
        elif is_new:
            mapping, wider = self.mappings[sort], self._mapped(sort, [*self._samples[sort][:20], record])
            added = {name: column for name, column in wider.columns.items() if column not in self.names}
            mapping.columns = added | mapping.columns
        return self.mappings[sort]
