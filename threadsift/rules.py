"""The `[[rules]]` of a settings file: what holds for one source or community and not for the others."""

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

MOST_RULES, MOST_PATTERNS = 2_000, 10_000  # The second counts one rule's patterns, or its phrases.
LONGEST_POLICY = 2_000
# In characters. At about three times this, RE2's automaton outgrows its memory and becomes 300 times slower.
LONGEST_JOINED = 4_000
Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
_LIST_NAME = re.compile(r"[a-z][a-z0-9_-]{0,39}")
_TAKEN_NAMES = {*OUTPUTS, *JUDGED_CATEGORIES, "incident", "failure", "backfill", "rejected", "flagged", "watched"}


@lru_cache(4096)
def any_of(patterns: tuple[str, ...]) -> list[str]:
    """Returns a few RE2 patterns that together match what any of many does.

    Letter case does not count, unless a pattern starts with `(?-i)`.
    """
    groups: list[list[str]] = []
    length = LONGEST_JOINED
    for pattern in patterns:
        if length + len(pattern) > LONGEST_JOINED:
            groups.append([])
            length = 0
        groups[-1].append(f"(?:{pattern})")
        length += len(pattern)
    return ["(?i)" + "|".join(group) for group in groups]


class Rule(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    source: Words | None = None
    community: Words | None = None
    thresholds: dict[str, Annotated[float, Field(ge=0, le=1)]] = {}
    allow: Annotated[tuple[Words, ...], Field(max_length=MOST_PATTERNS)] | None = None
    watch: dict[str, tuple[str, ...]] = {}
    owner: Annotated[str, Field(max_length=200)] | None = None  # "" says that the space is nobody's.
    policy: Annotated[str, Field(max_length=LONGEST_POLICY)] | None = None

    @field_validator("thresholds")
    @classmethod
    def _known_outputs(cls, thresholds: dict[str, float]) -> dict[str, float]:
        if unknown := thresholds.keys() - set(OUTPUTS):
            raise ValueError(f"{min(unknown)} is not one of {', '.join(OUTPUTS)}")
        return thresholds

    @field_validator("watch")
    @classmethod
    def _usable_lists(cls, lists: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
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
        if self.source is not None and self.source.lower() != source:
            return False
        return self.community is None or bool(community and self._community_pattern.fullmatch(community))

    @cached_property
    def _community_pattern(self) -> re.Pattern[str]:
        """Only `*` and `?` are special, since names hold brackets and dots."""
        spelled = re.escape(self.community or "").replace(r"\*", ".*").replace(r"\?", ".")
        return re.compile(spelled, re.IGNORECASE | re.DOTALL)


def _check_pattern(pattern: str, what: str) -> None:
    """The pattern itself is left out of the message, since it may be somebody's address."""
    try:
        matches_nothing_at_all = pc.match_substring_regex(pa.array([""]), pattern)[0].as_py()
    except pa.ArrowInvalid as error:
        raise ValueError(f"{what} is not valid in RE2: {str(error).split(': ')[1]}") from None
    if matches_nothing_at_all:
        raise ValueError(f"{what} matches an empty text, and so would match every comment")


@dataclass(frozen=True)
class LocalRules:
    """What all the rules together say for one community."""

    thresholds: Mapping[str, float] = field(default_factory=dict)
    allow: tuple[str, ...] = ()
    watch: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    owner: str | None = None
    policy: str = ""

    @cached_property
    def scoring_digest(self) -> str:
        """A fingerprint of all that bears on `scores`. It is empty where nothing does."""
        parts: list[Any] = [sorted(self.thresholds.items()), self.allow, sorted(self.watch.items()), self.owner]
        return fingerprint(parts) if any(parts[:3]) or self.owner is not None else ""


class RuleBook:
    def __init__(self, rules: Iterable[Rule] = ()) -> None:
        self.rules = tuple(rules)
        self._by_place: dict[tuple[str, str | None], LocalRules] = {}
        self._by_matches: dict[tuple[int, ...], LocalRules] = {}

    def __bool__(self) -> bool:
        return bool(self.rules)

    @property
    def list_names(self) -> set[str]:
        return {name for rule in self.rules for name in rule.watch}

    def local(self, source: str, community: str | None) -> LocalRules:
        """Communities that match the same rules get the same object."""
        if (source, community) not in self._by_place:
            matches = tuple(number for number, rule in enumerate(self.rules) if rule.matches(source, community))
            if matches not in self._by_matches:
                self._by_matches[matches] = _merged([self.rules[number] for number in matches])
            self._by_place[source, community] = self._by_matches[matches]
        return self._by_place[source, community]

    def digest_for(self, source: str) -> str:
        """A fingerprint of the rules that could bear on a source's scores. It is empty if there are none."""
        digests = [
            (rule.community, _merged([rule]).scoring_digest, rule.allow is None, sorted(rule.watch))
            for rule in self.rules
            if rule.source is None or rule.source.lower() == source
        ]
        return fingerprint(digests) if any(digest for _, digest, _, _ in digests) else ""


def _merged(rules: list[Rule]) -> LocalRules:
    """The later rule wins for each key, each threshold and each list."""

    def last(key: str, otherwise: Any) -> Any:
        return next((getattr(rule, key) for rule in reversed(rules) if getattr(rule, key) is not None), otherwise)

    thresholds = {name: value for rule in rules for name, value in rule.thresholds.items()}
    lists = {name: patterns for rule in rules for name, patterns in rule.watch.items()}
    watch = {name: patterns for name, patterns in lists.items() if patterns}
    return LocalRules(thresholds, last("allow", ()), watch, last("owner", None), last("policy", ""))
