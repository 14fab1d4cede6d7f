"""Validates the `[[rules]]` of a settings file, and merges those that apply to a source and community.

A rule can set thresholds, allowed phrases, watch lists of patterns, the community's owner, and a policy for the judge,
which is the language model that gives second opinions.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Annotated, Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, ConfigDict, Field, StringConstraints, field_validator

from threadsift.fingerprints import fingerprint
from threadsift.model_output import JUDGED_CATEGORIES, OUTPUTS

MOST_RULES = 2_000
MOST_PATTERNS = 10_000  # The limit on one rule's watch patterns, and also on its allowed phrases.
LONGEST_POLICY = 2_000
# The most characters of patterns that are joined into one. At about three times this, RE2's automaton outgrows its
# memory and becomes 300 times slower.
LONGEST_JOINED = 4_000
Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
_LIST_NAME = re.compile(r"[a-z][a-z0-9_-]{0,39}")
# A watch list's name is used beside the categories and the kinds of alert, so it must differ from all of them.
_TAKEN_NAMES = {*OUTPUTS, *JUDGED_CATEGORIES, "incident", "failure", "backfill", "rejected", "flagged", "watched"}


@lru_cache(4096)
def any_of(patterns: tuple[str, ...]) -> list[str]:
    """Joins many RE2 patterns into a few, which together match whatever any of them matches.

    Letter case does not count, unless a pattern starts with `(?-i)`.
    """
    groups: list[list[str]] = []
    group_length = LONGEST_JOINED  # As if a group were full, so that the first pattern starts a new one.
    for pattern in patterns:
        if group_length + len(pattern) > LONGEST_JOINED:
            groups.append([])
            group_length = 0
        groups[-1].append(f"(?:{pattern})")
        group_length += len(pattern)
    return ["(?i)" + "|".join(group) for group in groups]


class Rule(BaseModel):
    """One `[[rules]]` entry of the settings. A rule that names no source or no community applies to all of them."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    source: Words | None = None
    community: Words | None = None
    thresholds: dict[str, Annotated[float, Field(ge=0, le=1)]] = {}
    allow: Annotated[tuple[Words, ...], Field(max_length=MOST_PATTERNS)] | None = None
    watch: dict[str, tuple[str, ...]] = {}
    owner: Annotated[str, Field(max_length=200)] | None = None  # "" says that the community has no owner.
    policy: Annotated[str, Field(max_length=LONGEST_POLICY)] | None = None

    @field_validator("thresholds")
    @classmethod
    def _check_thresholds(cls, thresholds: dict[str, float]) -> dict[str, float]:
        """Checks that each threshold is for `score` or for a category."""
        unknown = thresholds.keys() - set(OUTPUTS)
        if unknown:
            raise ValueError(f"{min(unknown)} is not one of {', '.join(OUTPUTS)}")
        return thresholds

    @field_validator("watch")
    @classmethod
    def _check_watch_lists(cls, lists: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
        """Checks the watch lists' size, names and patterns."""
        if sum(map(len, lists.values())) > MOST_PATTERNS:
            raise ValueError(f"a rule can have at most {MOST_PATTERNS:,} patterns")
        for name, patterns in lists.items():
            if not _LIST_NAME.fullmatch(name) or name in _TAKEN_NAMES:
                raise ValueError(f"name the list {name} with lower-case letters, digits, - and _, and like no category")
            for number, pattern in enumerate(patterns, 1):
                _check_pattern(pattern, f"pattern {number} of {name}")
            for joined in any_of(patterns):
                _check_pattern(joined, f"the list {name}")
        return lists

    def matches(self, source: str, community: str | None) -> bool:
        """Returns whether the rule applies to this source and community."""
        if self.source is not None and self.source.lower() != source:
            return False
        if self.community is None:
            return True
        return bool(community and self._community_pattern.fullmatch(community))

    @cached_property
    def _community_pattern(self) -> re.Pattern[str]:
        """Returns `community` as a regex. Only `*` and `?` are wildcards, since names hold brackets and dots."""
        pattern = re.escape(self.community or "").replace(r"\*", ".*").replace(r"\?", ".")
        return re.compile(pattern, re.IGNORECASE | re.DOTALL)


def _check_pattern(pattern: str, what: str) -> None:
    """Checks that a pattern is valid in RE2 and does not match the empty text.

    Errors call the pattern `what` and do not quote it, since it may be somebody's address.
    """
    try:
        matches_empty_text = pc.match_substring_regex(pa.array([""]), pattern)[0].as_py()
    except pa.ArrowInvalid as error:
        raise ValueError(f"{what} is not valid in RE2: {str(error).split(': ')[1]}") from None
    if matches_empty_text:
        raise ValueError(f"{what} matches an empty text, and so would match every comment")


@dataclass(frozen=True)
class LocalRules:
    """The merged settings of all the rules that apply to one community."""

    thresholds: Mapping[str, float] = field(default_factory=dict)
    allow: tuple[str, ...] = ()
    watch: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    owner: str | None = None
    policy: str = ""

    @cached_property
    def scoring_digest(self) -> str:
        """Returns a fingerprint of the settings that affect the `scores` table, or "" if none is set."""
        if not (self.thresholds or self.allow or self.watch) and self.owner is None:
            return ""
        parts: list[Any] = [sorted(self.thresholds.items()), self.allow, sorted(self.watch.items()), self.owner]
        return fingerprint(parts)


class RuleBook:
    """All the rules of a settings file, with a cache of their merged settings for each community."""

    def __init__(self, rules: Iterable[Rule] = ()) -> None:
        self.rules = tuple(rules)
        self._by_place: dict[tuple[str, str | None], LocalRules] = {}  # By source and community.
        self._by_matches: dict[tuple[int, ...], LocalRules] = {}  # By the positions of the rules that were merged.

    def __bool__(self) -> bool:
        return bool(self.rules)

    @property
    def list_names(self) -> set[str]:
        """Returns the names of all watch lists."""
        names: set[str] = set()
        for rule in self.rules:
            for name in rule.watch:
                names.add(name)
        return names

    def local(self, source: str, community: str | None) -> LocalRules:
        """Returns the merged rules for a community. Communities that match the same rules get the same object."""
        if (source, community) not in self._by_place:
            matches = tuple(number for number, rule in enumerate(self.rules) if rule.matches(source, community))
            if matches not in self._by_matches:
                self._by_matches[matches] = _merged([self.rules[number] for number in matches])
            self._by_place[source, community] = self._by_matches[matches]
        return self._by_place[source, community]

    def digest_for(self, source: str) -> str:
        """Returns a fingerprint of the rules that could affect a source's scores, or "" if there are none."""
        digests = [
            (rule.community, _merged([rule]).scoring_digest, rule.allow is None, sorted(rule.watch))
            for rule in self.rules
            if rule.source is None or rule.source.lower() == source
        ]
        return fingerprint(digests) if any(digest for _, digest, _, _ in digests) else ""


def _merged(rules: list[Rule]) -> LocalRules:
    """Merges rules into one. The later rule wins for each key, each threshold and each watch list."""
    thresholds: dict[str, float] = {}
    watch_lists: dict[str, tuple[str, ...]] = {}
    allow: tuple[str, ...] = ()
    owner: str | None = None
    policy = ""
    for rule in rules:
        thresholds.update(rule.thresholds)
        watch_lists.update(rule.watch)
        if rule.allow is not None:
            allow = rule.allow
        if rule.owner is not None:
            owner = rule.owner
        if rule.policy is not None:
            policy = rule.policy
    # An empty list switches off an earlier rule's list of the same name.
    watch = {name: patterns for name, patterns in watch_lists.items() if patterns}
    return LocalRules(thresholds, allow, watch, owner, policy)
