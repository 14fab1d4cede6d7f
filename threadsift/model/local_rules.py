"""Scores rows under the rules that users set for their communities.

Rules can allow phrases, which the model then does not see, set thresholds, name lists of patterns to watch for, and
name an owner. Below, `rule_sets` are the distinct sets of rules in a batch, and `rule_set_of_row` has each row's index
into them.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from threadsift.features.compiled import Array
from threadsift.model.scoring import THRESHOLDS, Model
from threadsift.model_output import CATEGORY_SPANS, OUTPUTS
from threadsift.rules import LocalRules, RuleBook, any_of
from threadsift.schemas import with_columns

# These mark where a match starts and ends in a text. Unicode keeps the two code points for a program's own use.
_START_MARK = "\ufdd0"
_END_MARK = "\ufdd1"
_MOST_SPANS = 5  # The limit holds for one watch list in one comment.


def score_under_rules(
    model: Model, rules: RuleBook, batches: Iterable[pa.Table], of_others: Sequence[str] = ()
) -> Iterator[pa.Table]:
    """Does what `Model.score_batches` does, and adds `watched`, `owner`, `threshold` and `own_thresholds`.

    `watched` names the watch lists that a text matches. `own_thresholds` is the JSON of any thresholds that its rules
    set. The rows come back with spaces in place of their allowed phrases.
    """
    prepared = (_with_rules_applied(batch, model, rules) for batch in batches)
    for scored in model.score_batches(prepared, of_others):
        yield _with_watched_evidence(scored) if rules else scored


def _with_rules_applied(rows: pa.Table, model: Model, rules: RuleBook) -> pa.Table:
    """Returns the rows ready to score: with allowed phrases blanked, and with the columns that their rules decide."""
    if not rules:
        defaults = {
            "threshold": pa.repeat(model.threshold, len(rows)),
            "owner": pa.nulls(len(rows), pa.string()),
            "own_thresholds": pa.nulls(len(rows), pa.string()),
            "watched": pa.nulls(len(rows), pa.list_(pa.string())),
        }
        return with_columns(rows, defaults)
    rule_sets, rule_set_of_row = _distinct_rule_sets(rows, rules)
    thresholds = np.array([_thresholds_under(rule_set, model) for rule_set in rule_sets])
    own_thresholds = [_own_thresholds_json(rule_set) for rule_set in rule_sets]
    owners = [rule_set.owner for rule_set in rule_sets]
    texts = rows["text"].combine_chunks()
    watched, watched_spans = _watch_list_matches(texts, rule_sets, rule_set_of_row)
    columns = {
        "text": _without_allowed_phrases(texts, rule_sets, rule_set_of_row),
        THRESHOLDS: pa.FixedSizeListArray.from_arrays(thresholds[rule_set_of_row].ravel(), len(OUTPUTS)),
        "threshold": thresholds[rule_set_of_row, 0],
        "own_thresholds": pa.array(own_thresholds, pa.string()).take(rule_set_of_row),
        "owner": pa.array(owners, pa.string()).take(rule_set_of_row),
        "watched": watched,
        "watched_spans": watched_spans,
    }
    return with_columns(rows, columns)


def _thresholds_under(rule_set: LocalRules, model: Model) -> list[float]:
    """Returns the threshold of `score` and of each category: the rules', or else the model's, or else infinity."""
    thresholds = model.thresholds | dict(rule_set.thresholds)
    return [thresholds.get(name, np.inf) for name in OUTPUTS]


def _own_thresholds_json(rule_set: LocalRules) -> str | None:
    """Returns the thresholds that the rules set as a JSON object with sorted keys, or None if they set none."""
    if not rule_set.thresholds:
        return None
    return json.dumps(dict(sorted(rule_set.thresholds.items())))


def _distinct_rule_sets(rows: pa.Table, rules: RuleBook) -> tuple[list[LocalRules], Array]:
    """Returns the distinct sets of rules in the batch, and each row's index into them."""
    places = pc.binary_join_element_wise(rows["source"], rows["community"].fill_null(""), "/").combine_chunks()
    encoded = places.dictionary_encode()
    rules_of_place = [rules.local(*place.split("/", 1)) for place in encoded.dictionary.to_pylist()]
    # An empty batch gets one empty set, so that the matrix of thresholds still has two dimensions.
    by_identity = {id(rule_set): rule_set for rule_set in rules_of_place} or {0: LocalRules()}
    numbers = {identity: number for number, identity in enumerate(by_identity)}
    rule_set_of_place = np.array([numbers[id(rule_set)] for rule_set in rules_of_place], int)
    return list(by_identity.values()), rule_set_of_place[encoded.indices.to_numpy()]


def _matching_rows(texts: pa.Array, patterns: list[str], numbers: list[int], rule_set_of_row: Array) -> Array:
    """Returns the indices of the texts that are under one of the rule sets in `numbers` and match any pattern."""
    is_covered = rule_set_of_row == numbers[0] if len(numbers) == 1 else np.isin(rule_set_of_row, numbers)
    rows = np.flatnonzero(is_covered)
    searched = texts if len(rows) == len(texts) else texts.take(rows)
    matches = reduce(pc.or_, (pc.match_substring_regex(searched, pattern) for pattern in patterns))
    return np.asarray(rows[pc.indices_nonzero(matches).to_numpy()])


def _without_allowed_phrases(texts: pa.Array, rule_sets: list[LocalRules], rule_set_of_row: Array) -> pa.Array:
    """Returns the texts with spaces in place of the phrases that their rules allow."""
    numbers_by_phrases = defaultdict(list)
    for number, rule_set in enumerate(rule_sets):
        numbers_by_phrases[rule_set.allow].append(number)
    numbers_by_phrases.pop((), None)
    new_texts: dict[int, str] = {}
    for phrases, numbers in numbers_by_phrases.items():
        quick_patterns, exact_pattern = _phrase_patterns(phrases)
        rows = _matching_rows(texts, quick_patterns, numbers, rule_set_of_row)
        for row, text in zip(rows, texts.take(rows).to_pylist(), strict=True):
            new_texts[row] = _blanked(text, exact_pattern)
    return _with_values_replaced(texts, new_texts)


@lru_cache(4096)
def _phrase_patterns(phrases: tuple[str, ...]) -> tuple[list[str], re.Pattern[str]]:
    """Returns RE2 patterns that find candidate texts quickly, and a Python pattern that matches only whole words.

    RE2 cannot do both, because its word boundaries know only ASCII.
    """
    longest_first = sorted(phrases, key=len, reverse=True)
    patterns = [_phrase_pattern(phrase) for phrase in longest_first]
    return any_of(tuple(patterns)), re.compile(rf"(?i)(?<!\w)(?:{'|'.join(patterns)})(?!\w)")


def _phrase_pattern(phrase: str) -> str:
    """Returns a pattern that matches the phrase with any white space between its words, and either apostrophe."""
    words = [re.sub("['’]", "['’]", re.escape(word)) for word in phrase.split()]
    return r"\s+".join(words)


def _blanked(text: str, phrases: re.Pattern[str]) -> str:
    """Replaces each match with as many spaces, which keeps the offsets of the evidence right.

    If nothing else is left, the text starts with a full stop, because a blank text would get no score.
    """
    blanked = phrases.sub(lambda match: " " * len(match[0]), text)
    return blanked if blanked.strip() else f".{blanked[1:]}"


def _watch_list_matches(
    texts: pa.Array, rule_sets: list[LocalRules], rule_set_of_row: Array
) -> tuple[pa.Array, pa.Array]:
    """Returns the names of the watch lists that each text matches, and the spans that match."""
    numbers_by_list = defaultdict(list)
    for number, rule_set in enumerate(rule_sets):
        for watch_list in rule_set.watch.items():
            numbers_by_list[watch_list].append(number)
    spans = defaultdict[int, list[dict[str, object]]](list)
    names = defaultdict[int, list[str]](list)
    for (name, patterns), numbers in sorted(numbers_by_list.items()):
        rows = _matching_rows(texts, any_of(patterns), numbers, rule_set_of_row)
        if len(rows) == 0:
            continue
        for row in rows:
            names[row].append(name)
        for pattern in any_of(patterns):
            marked = pc.replace_substring_regex(texts.take(rows), pattern, f"{_START_MARK}\\0{_END_MARK}")
            for row, text in zip(rows, marked.to_pylist(), strict=True):
                spans[row] += [{"category": name, "start": start, "end": end} for start, end in _marked_spans(text)]
    no_names = pa.nulls(len(texts), pa.list_(pa.string()))
    no_spans = pa.nulls(len(texts), CATEGORY_SPANS)
    return _with_values_replaced(no_names, names), _with_values_replaced(no_spans, spans)


def _marked_spans(text: str) -> list[tuple[int, int]]:
    """Returns the start and the end of the first few marked stretches, as offsets into the text without its marks."""
    matches = list(re.finditer(f"(?s){_START_MARK}.*?{_END_MARK}", text))
    spans = []
    for number, match in enumerate(matches[:_MOST_SPANS]):
        earlier_marks = 2 * number
        spans.append((match.start() - earlier_marks, match.end() - earlier_marks - 2))
    return spans


def _with_watched_evidence(scored: pa.Table) -> pa.Table:
    """Returns the rows with the spans that matched a watch list appended to their `category_evidence`."""
    rows = pc.indices_nonzero(scored["watched"].is_valid()).to_pylist()
    records = scored.select(["category_evidence", "watched_spans"]).take(pa.array(rows, pa.int64())).to_pylist()
    joined: dict[int, object] = {}
    for row, record in zip(rows, records, strict=True):
        joined[row] = (record["category_evidence"] or []) + record["watched_spans"]
    evidence = _with_values_replaced(scored["category_evidence"].combine_chunks(), joined)
    return with_columns(scored, {"category_evidence": evidence})


def _with_values_replaced(column: pa.Array, values: Mapping[int, object]) -> pa.Array:
    """Returns the column with new values in a few rows, which `values` gives by row index."""
    if not values:
        return column
    # The new values are appended to the column, and the indices of their rows are pointed at them.
    indices = np.arange(len(column))
    indices[list(values)] = len(column) + np.arange(len(values))
    return pa.concat_arrays([column, pa.array(list(values.values()), column.type)]).take(indices)
