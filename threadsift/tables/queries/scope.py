"""Defines the days, source and community that a user asked to see, and the SQL that several queries share.

The review queue, the report, alerts and the judge build their queries from these parts. The terms that they use:
- The judge is a language model that gives a second opinion on comments. It confirms a comment by naming categories for
  it, and rejects it by naming none.
- A decision is a moderator's verdict on a comment.
- A watched list is a user's own list of things to look for in texts. `watched` names the lists that a comment matches.
"""

import re
from dataclasses import dataclass, field
from datetime import date

from threadsift.model_output import CATEGORIES
from threadsift.settings import Days


@dataclass(frozen=True)
class Scope:
    """A scope is the days, both ends included, and the community and source that a user asked for."""

    first: date
    last: date
    community: str | None = None
    source: str | None = None
    # The range that the user gave. `first` and `last` are the first and last day within it that have scores.
    asked: Days = field(default_factory=Days)


# Returns true for a row on the scope's days, and in its source and community if it has them.
IN_SCOPE = """day BETWEEN $first AND $last AND ($source IS NULL OR source = $source)
    AND ($community IS NULL OR lower(community) = lower($community))"""

# These categories need review even if the comment is not flagged.
# Insults are left out, because otherwise raising the flagging threshold would not shorten the queue.
_REVIEWED_WITHOUT_FLAG = [name for name in CATEGORIES if name != "insult"]

# Returns true for a row of `scores` that is flagged, matches a watched list or has a category other than insult.
NEEDS_REVIEW = f"coalesce(flagged OR len(watched) > 0 OR list_has_any(categories, {_REVIEWED_WITHOUT_FLAG}), false)"

# Returns the comments on the scope's days that a moderator has decided, each with its newest `decision`, yes or no.
# `labels` also holds raters' votes on the items of labelling batches. A moderator's decision is a row with no `item`.
DECIDED = """(
    SELECT source, comment_id, arg_max(verdict, voted_at) AS decision FROM labels WHERE item IS NULL
    GROUP BY ALL HAVING decision != 'unsure' AND max(day) BETWEEN $first AND $last)"""

# Returns the rows of the table `{scores}` that are in scope, with two more columns:
#   `opinion`: the judge's categories. It is empty if the judge rejected the comment, and NULL if it gave no opinion.
#   `topics`: the names that a user can filter by, which are the model's and judge's categories and the watched lists.
# Only the judge has the category `doxxing`. It is a kind of threat by our definitions, so it adds the topic `threat`.
_WITH_OPINIONS = f"""(
    SELECT *, list_distinct(list_concat(
        categories, watched, opinion, if('doxxing' IN opinion, ['threat'], []), []::VARCHAR[]
    )) AS topics
    FROM (FROM {{scores}} WHERE {IN_SCOPE})
    LEFT JOIN (SELECT source, comment_id, categories AS opinion FROM opinions WHERE day BETWEEN $first AND $last)
    USING (source, comment_id))"""

# The name of a temporary table with the few rows of `scores` that can need review: those that are flagged, match a
# watched list, or have a category from the model or the judge. `ReviewReader` fills it before a query that uses it.
MARKED = "marked_scores"

# Returns all the scores in scope, with `opinion` and `topics`.
JUDGED = _WITH_OPINIONS.format(scores="scores")

# Returns the rows of `MARKED` that are in scope, with `opinion` and `topics`.
MARKED_AND_JUDGED = _WITH_OPINIONS.format(scores=MARKED)

# Returns true for a comment that needs review by its scores, or that the judge has given a category.
IS_FOR_REVIEW = f"({NEEDS_REVIEW} OR coalesce(len(opinion) > 0, false))"

# Returns the comments in scope that are for review and that no moderator has decided.
WAITING = f"(FROM (FROM {MARKED_AND_JUDGED} WHERE {IS_FOR_REVIEW}) ANTI JOIN {DECIDED} USING (source, comment_id))"

# What the judge said of a comment, numbered in the order in which comments are shown.
CONFIRMED = 0
NO_OPINION = 1
REJECTED = 2

# Returns one of those three numbers for a row that has `opinion`.
STANDING = f"CASE WHEN len(opinion) > 0 THEN {CONFIRMED} WHEN opinion IS NULL THEN {NO_OPINION} ELSE {REJECTED} END"

# Returns, as a select list, what the model and the judge say of a comment: the fields of a `Verdict`.
# `evidence` lists the spans of text behind the overall score, whose category is NULL, and then each category's spans.
VERDICT = f"""source, comment_id, day, score, flagged, categories, watched, opinion, topics,
    struct_pack({", ".join(CATEGORIES)}) AS probabilities,
    list_concat(
        [struct_pack(category := NULL::VARCHAR, "start" := span.start, "end" := span."end") for span in evidence],
        category_evidence
    ) AS evidence"""


def probability_of(category: str) -> str:
    """Returns SQL that picks a row's probability for one category, whose name the SQL expression `category` gives.

    If that name is NULL or is none of the model's categories, the SQL picks the overall `score` instead.
    """
    branches = " ".join(f"WHEN {name!r} THEN {name}" for name in CATEGORIES)
    return f"CASE {category} {branches} ELSE score END"


def parameters(query: str, scope: Scope, **values: object) -> dict[str, object]:
    """Returns the parameters to run the query with: `values`, and each field of the scope that it uses as `$field`."""
    placeholders = set(re.findall(r"\$(\w+)", query))
    return {name: value for name, value in vars(scope).items() if name in placeholders} | values
