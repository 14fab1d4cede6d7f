"""Finds the stored days that a change of the settings' `[[rules]]` touches, and the rules that match nothing.

Each scored day has a stamp of two hashes. `rule_book` covers all the rules for the day's source, and is cheap to
compare. `local_rules` covers what those rules say for the day's own communities. It takes reading the day's comments,
so it is computed only if `rule_book` differs.
"""

from collections import defaultdict
from collections.abc import Collection
from datetime import timedelta

import pyarrow as pa

from threadsift.connectors.reddit.profiles import ANY_PROFILE
from threadsift.fingerprints import fingerprint
from threadsift.rules import Rule, RuleBook
from threadsift.schemas import COMMENTS, select_fields
from threadsift.tables.comments.threads import context_days
from threadsift.tables.delta import StoredTable
from threadsift.tables.layout import DataFile, SourceDay
from threadsift.tables.reading import scan_files
from threadsift.tables.rewriting import map_files
from threadsift.tables.runs import Run
from threadsift.tables.scores import RuleStamp
from threadsift.tables.warehouse import Warehouse

_COMMUNITY_COLUMNS = select_fields(COMMENTS, "source", "day", "community")


def rule_stamps(
    run: Run, comments: StoredTable, rules: RuleBook, days: Collection[SourceDay], horizon: range
) -> dict[SourceDay, RuleStamp]:
    """Returns each day's stamp under these rules. It reads the days' communities, where their source has any rule.

    `horizon` holds the offsets of the days that a day's scores take context from.
    """
    digests = _digests_by_source(rules, days)
    days_with_rules = {(source, day) for source, day in days if digests[source]}
    communities = _communities_by_day(run, comments, days_with_rules | context_days(comments, days_with_rules, horizon))
    stamps = {}
    for source, day in days:
        local_rules = _local_rules_digest(rules, communities, (source, day), horizon) if digests[source] else ""
        stamps[source, day] = RuleStamp(digests[source], local_rules)
    return stamps


def _digests_by_source(rules: RuleBook, days: Collection[SourceDay]) -> dict[str, str]:
    """Returns a fingerprint of all the rules for each of the days' sources. It is empty for a source without any."""
    sources = {source for source, _ in days}
    return {source: rules.digest_for(source) for source in sources}


def _local_rules_digest(
    rules: RuleBook, communities: defaultdict[SourceDay, set[str]], source_day: SourceDay, horizon: range
) -> str:
    """Returns a fingerprint of all that the rules say that bears on the day's scores, or "" if they say nothing."""
    source, day = source_day
    scoring_digests = {name: rules.local(source, name).scoring_digest for name in communities[source_day]}
    # A phrase that is allowed on a neighbouring day changes the context of this one.
    context_communities: set[str] = set()
    for offset in horizon:
        if offset != 0:
            context_communities |= communities[source, day + timedelta(offset)]
    allowed_phrases = {name: rules.local(source, name).allow for name in context_communities}

    scoring_pairs = sorted((name, digest) for name, digest in scoring_digests.items() if digest)
    allowed_pairs = sorted((name, phrases) for name, phrases in allowed_phrases.items() if phrases)
    if not scoring_pairs and not allowed_pairs:
        return ""
    return fingerprint([scoring_pairs, allowed_pairs])


def _communities_by_day(run: Run, comments: StoredTable, days: set[SourceDay]) -> defaultdict[SourceDay, set[str]]:
    """Returns the communities that have comments on each day. A comment without one counts under an empty name."""
    layout = comments.layout

    def distinct_rows_of_file(file: DataFile) -> pa.Table:
        batches = [_COMMUNITY_COLUMNS.empty_table()]
        for rows in scan_files(layout, [file], _COMMUNITY_COLUMNS, days):
            batches.append(rows.group_by(_COMMUNITY_COLUMNS.names).aggregate([]))
        return pa.concat_tables(batches).group_by(_COMMUNITY_COLUMNS.names).aggregate([])

    communities = defaultdict[SourceDay, set[str]](set)
    for distinct_rows in map_files(run, comments.files(days), distinct_rows_of_file):
        columns = [distinct_rows[name].to_pylist() for name in _COMMUNITY_COLUMNS.names]
        for source, day, community in zip(*columns, strict=True):
            communities[source, day].add(community or "")
    return communities


def days_under_other_rules(
    run: Run, comments: StoredTable, scores: StoredTable, rules: RuleBook, days: Collection[SourceDay], horizon: range
) -> set[SourceDay]:
    """Returns those of `days` that the rules would now score differently.

    It commits the new fingerprint of the source's rules to the other days, so that they are not read again.
    """
    slices = scores.days
    digests = _digests_by_source(rules, days)
    unchecked_days = [
        (source, day)
        for source, day in days
        if (source, day) in slices and slices[source, day].rule_book != digests[source]
    ]
    stamps = rule_stamps(run, comments, rules, unchecked_days, horizon)
    touched_days = {
        source_day for source_day, stamp in stamps.items() if stamp.local_rules != slices[source_day].local_rules
    }
    untouched_days = stamps.keys() - touched_days
    if untouched_days:
        for source_day in untouched_days:
            slices[source_day].rule_book = stamps[source_day].rule_book
        scores.swap([])
    return touched_days


def idle_rules(warehouse: Warehouse, rules: RuleBook) -> list[str]:
    """Returns a warning for each rule that matches no analysed comment. The newest days are searched first."""
    if not rules:
        return []
    unmatched_rules = dict(enumerate(rules.rules, 1))
    rates = warehouse.table("daily_rates")
    seen_places: set[tuple[str, str | None]] = set()
    for rows in scan_files(rates.layout, reversed(rates.files()), select_fields(COMMENTS, "source", "community")):
        if not unmatched_rules:
            break
        new_places = set(zip(rows["source"].to_pylist(), rows["community"].to_pylist(), strict=True)) - seen_places
        seen_places |= new_places
        for number, rule in list(unmatched_rules.items()):
            if any(_may_match(rule, source, community) for source, community in new_places):
                del unmatched_rules[number]
    if not seen_places:  # Nothing has been analysed yet.
        return []
    return [
        f"Rule {number} matches no stored comment. Check its source and community against the table daily_rates."
        for number in unmatched_rules
    ]


def _may_match(rule: Rule, source: str, community: str | None) -> bool:
    """Returns whether the rule may apply to a community of `daily_rates`, where all Reddit profiles share one name."""
    names_a_profile = community == ANY_PROFILE and (rule.community or "").lower().startswith("u_")
    return rule.matches(source, rule.community if names_a_profile else community)
