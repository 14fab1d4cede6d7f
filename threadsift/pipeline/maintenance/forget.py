"""Runs the command `forget`: records the request, stops if it is ambiguous, and erases all that can be read.

The request is saved before the warehouse is even locked, so that whatever stops this job, the next job that writes
finishes the erasure. The module `erase` gives the order of the commits that follow.
"""

from collections import Counter
from dataclasses import replace

from threadsift.analysis.privacy.erasure import ANY_OWN_TABLE, ANY_SOURCE, COMMENT
from threadsift.errors import ThreadsiftError, UsageError
from threadsift.pipeline.maintenance.erase import finish_erasures, listed_erasure
from threadsift.pipeline.maintenance.erasure_requests import ErasureRequest, drop_request, save_request
from threadsift.pipeline.maintenance.erasure_search import ErasureSearch
from threadsift.pipeline.maintenance.repair import advice, is_loss_of_primary_data, repair
from threadsift.pipeline.upgrades.migrate import has_format_1, migrate
from threadsift.pipeline.writing import locked_run, prepare_warehouse
from threadsift.settings import Settings
from threadsift.tables.damage import find_all_damage
from threadsift.tables.runs import Run, RunCounts
from threadsift.tables.warehouse import Warehouse


def forget(settings: Settings, warehouse: Warehouse, request: ErasureRequest) -> RunCounts:
    """Carries out the erasure request, and returns the run's counts.

    If some files cannot be read, it erases from the others and then raises. It never gives up on a lost file of
    comments, scores or labels, which the user may yet restore.
    """
    save_request(warehouse, request)
    with locked_run("forget", settings) as run:
        damage = find_all_damage(run)
        if request.scopes is None:
            try:
                _find_source(ErasureSearch(run, damage), request)
            except UsageError:
                drop_request(warehouse, request)
                raise
        save_request(warehouse, request)

        # `losses` is the damage that a repair could give up data for. Any other is repaired, as in every writing job.
        losses = [table_damage for table_damage in damage if is_loss_of_primary_data(table_damage)]
        if not losses:
            prepare_warehouse(run, damage)  # Its last step carries out the saved request.
            return run.counts

        # Migrating from format 1 would give up the lost files, so such a warehouse is left as it is.
        if not has_format_1(run):
            if warehouse.needs_migration:
                migrate(run, damage)
            if not any(loss.lost_log for loss in losses):
                repair(run, [table_damage for table_damage in damage if table_damage not in losses])
                damage = losses
            finish_erasures(run, damage)
        raise ThreadsiftError(
            f"Erased {run.counts.erased:,} stored comment(s), but the erasure is not finished. {losses[0]} "
            f"{advice(warehouse, losses[0])} The next job that writes then finishes it."
        )


def preview_erasure(run: Run, request: ErasureRequest) -> tuple[Counter[str], Counter[str]]:
    """Counts by source the comments that would be erased, and those in which a name would be blanked."""
    search = ErasureSearch(run, [])
    listed = listed_erasure(run.warehouse, run.warehouse.table("comments").lineage)
    if request.scopes is None:
        if request.kind == COMMENT:
            _find_source(search, request)
        else:
            request.found_in = search.sources_holding(request)
            if request.is_ambiguous:  # The preview shows every namesake, for the user to choose from.
                request.scopes = request.found_in
    erasure = replace(listed, forgotten=search.entries_of(request, listed))
    return search.preview(search.with_implied_entries(erasure))


def _find_source(search: ErasureSearch, request: ErasureRequest) -> None:
    """Sets `request.found_in` to the source that holds the name or id. Raises if the user must say which is meant."""
    request.found_in = search.sources_holding(request)
    holders = ", ".join(request.found_in)
    if request.is_ambiguous and request.kind == COMMENT:
        raise UsageError(f"The id is in several sources: {holders}. Choose one with --source.")
    if request.is_ambiguous:
        raise UsageError(
            f"The name is in several sources, where it may be several people: {holders}. "
            "Choose one with --source, or pass --all-sources."
        )
    if request.kind == COMMENT and not request.found_in and search.is_complete:
        # `keys` has a hash for each stored source. If there is only one source, the id is taken to be from that.
        request.found_in = sorted(request.keys.keys() - {ANY_SOURCE, ANY_OWN_TABLE})
        if len(request.found_in) != 1:
            raise UsageError("No source holds the id. To keep it out of later ingests, name its --source.")
