"""Lists the reasons why a comment is shown to a moderator, each in a few words.

The judge is a language model that gives a second opinion. A watched list is a user's own list of things to look for.
"""

from typing import NamedTuple

from threadsift.analysis.review.display import StoredComment


class Reason(NamedTuple):
    """A reason is one short label on a comment, such as "threat 0.91"."""

    kind: str  # This is a category, or one of `score`, `watched`, `confirmed` and `rejected`.
    words: str


def spoken(category: str) -> str:
    """Returns a category's name as plain words."""
    return category.replace("_", " ")


def reasons_for(comment: StoredComment) -> list[Reason]:
    """Returns the judge's opinion, each category with its probability, the watched lists that match, and the score.

    The score is left out if the comment is not flagged and is shown for a category or a watched list instead.
    """
    reasons = []
    if comment.opinion:
        reasons.append(Reason("confirmed", f"confirmed by the judge: {', '.join(map(spoken, comment.opinion))}"))
    elif comment.opinion is not None:
        reasons.append(Reason("rejected", "rejected by the judge"))
    for name in comment.categories or ():
        probability = (comment.probabilities or {}).get(name)
        words = spoken(name) if probability is None else f"{spoken(name)} {probability:.2f}"
        reasons.append(Reason(name, words))
    reasons += [Reason("watched", f"watched: {name}") for name in comment.watched or ()]
    has_other_reason = bool(comment.categories or comment.watched)
    if comment.score is not None and (comment.flagged or not has_other_reason):
        reasons.append(Reason("score", f"score {comment.score:.2f}"))
    return reasons
