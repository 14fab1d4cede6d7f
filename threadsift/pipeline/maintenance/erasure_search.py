"""Searches the comments for an erasure: which sources hold a name or id, and which further ids must be erased with it.

It changes nothing. Names and ids are known only by keyed hashes, one for each scope. A scope is a source's name,
`ANY_OWN_TABLE` for all of the user's own tables, or `ANY_SOURCE`.

An `Erasure` holds entries of the table `forgotten`, which lists the hashes of the people and comments to keep out of
the warehouse. A fetched page is a batch of comments from a service that is kept on disk.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from threadsift.analysis.privacy.erasure import ANY_OWN_TABLE, ANY_SOURCE, COMMENT, Erasure, comment_keys, entries
from threadsift.analysis.privacy.people import person_keys
from threadsift.connectors.batches import to_table
from threadsift.connectors.services.pages import read_page
from threadsift.pipeline.maintenance.erasure_requests import ErasureRequest, kept_pages
from threadsift.schemas import COMMENTS, FORGOTTEN, select_fields
from threadsift.source_traits import SERVICE_SOURCES
from threadsift.tables.damage import Damage
from threadsift.tables.layout import DataFile
from threadsift.tables.reading import scan_files
from threadsift.tables.rewriting import map_files, start_spark_if_large
from threadsift.tables.runs import Run

Result = TypeVar("Result")


def has_lost_log(table: str, damage: list[Damage]) -> bool:
    """Returns whether `damage` reports that the table has lost its Delta log."""
    return any(table_damage.table == table and table_damage.lost_log for table_damage in damage)


def readable_files(run: Run, table: str, damage: list[Damage]) -> list[DataFile]:
    """Returns the table's files that are not lost, and none if its log is."""
    if has_lost_log(table, damage):
        return []
    lost_paths: set[str] = set()
    for table_damage in damage:
        if table_damage.table == table:
            lost_paths.update(file.path for file in table_damage.lost_files)
    return [file for file in run.warehouse.table(table).files() if file.path not in lost_paths]


@dataclass(frozen=True)
class ErasureSearch:
    """An instance searches all the comments that can be read: those stored, and those that wait in a fetched page."""

    run: Run
    damage: list[Damage]

    @property
    def is_complete(self) -> bool:
        """Returns whether every stored comment can be read."""
        return not any(
            table_damage.table == "comments" and (table_damage.lost_log or table_damage.lost_files)
            for table_damage in self.damage
        )

    def sources_holding(self, request: ErasureRequest) -> list[str]:
        """Returns the sources that hold the requested author or comment id now, or were seen to hold it before."""
        secret = self.run.warehouse.key()
        wanted_key = request.keys[ANY_SOURCE]
        column = "comment_id" if request.kind == COMMENT else "author"
        keys_of = comment_keys if request.kind == COMMENT else person_keys

        def sources_in_batch(rows: pa.Table) -> list[str]:
            is_wanted = pc.equal(keys_of(ANY_SOURCE, rows[column], secret), wanted_key)
            return list(rows["source"].filter(is_wanted).to_pylist())

        sources = set(
            chain.from_iterable(self._map_batches(sources_in_batch, select_fields(COMMENTS, "source", column)))
        )
        return sorted(sources.union(request.found_in))

    def entries_of(self, request: ErasureRequest, listed: Erasure) -> pa.Table:
        """Returns the request's entries for the table `forgotten`. Its `found_in` must be up to date."""
        keys = [request.keys[scope] for scope in self._scopes_to_erase(request, listed) if scope in request.keys]
        return entries(request.kind, pa.array(keys, pa.string()))

    def _scopes_to_erase(self, request: ErasureRequest, listed: Erasure) -> list[str]:
        """Returns the scopes that the user chose, or else those that follow from where the name or id was found."""
        if request.scopes is not None:
            return request.scopes
        if request.is_ambiguous or not self.is_complete:
            # A file that cannot be read may hold a namesake, so no wider scope is safe.
            return request.found_in if len(request.found_in) == 1 else []
        if request.kind == COMMENT:
            return request.found_in
        if request.found_in:
            if request.found_in[0] in SERVICE_SOURCES:
                return request.found_in
            # The next export of a user's own table may come under another source name.
            return [*request.found_in, ANY_OWN_TABLE]
        # No source holds the name. Unless that is because it was erased before, it is kept out of all of them.
        earlier_entries = listed.forgotten.filter(pc.field("key").isin(list(request.keys.values())))
        return [] if len(earlier_entries) else list(request.keys)

    def with_implied_entries(self, erasure: Erasure) -> Erasure:
        """Returns the erasure with all the entries that follow from its own, such as the ids of a person's comments."""
        all_entries = pa.concat_tables([erasure.forgotten, *self._map_batches(erasure.find)])
        return replace(erasure, forgotten=all_entries.group_by(FORGOTTEN.names).aggregate([]))

    def preview(self, erasure: Erasure) -> tuple[Counter[str], Counter[str]]:
        """Counts by source the comments that would be erased, and those in which a name would be blanked."""

        def count_changes(rows: pa.Table) -> tuple[Counter[str], Counter[str]]:
            kept = erasure.without_erased_comments(rows)
            kept_and_blanked = erasure.erase_in_comments(rows)
            erased = Counter[str](rows["source"].to_pylist()) - Counter[str](kept["source"].to_pylist())
            blanked = Counter[str]()
            if not kept_and_blanked.equals(kept):
                for before, after in zip(kept.to_pylist(), kept_and_blanked.to_pylist(), strict=True):
                    if before != after:
                        blanked[before["source"]] += 1
            return erased, blanked

        all_erased = Counter[str]()
        all_blanked = Counter[str]()
        for erased_in_batch, blanked_in_batch in self._map_batches(count_changes):
            all_erased.update(erased_in_batch)
            all_blanked.update(blanked_in_batch)
        return all_erased, all_blanked

    def _map_batches(self, function: Callable[[pa.Table], Result], schema: pa.Schema = COMMENTS) -> Iterator[Result]:
        """Yields the function's result for each batch of stored comments, and then for each fetched page.

        The function may be sent to executors, so it must not refer to this search or its run.
        """
        layout = self.run.warehouse.layout("comments")
        files = readable_files(self.run, "comments", self.damage)
        start_spark_if_large(self.run, files)

        def map_file(file: DataFile) -> list[Result]:
            return [function(rows) for rows in scan_files(layout, [file], schema)]

        for results in map_files(self.run, files, map_file):
            yield from results
        for page_place in kept_pages(self.run.warehouse):
            yield function(to_table(read_page(page_place).comments))
