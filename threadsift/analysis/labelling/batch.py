"""Prepares a batch for raters: each drawn comment in its thread, with no score, id, link or name.

A batch is a sample of comments to be labelled, and an item is one of them as the raters' voting page shows it.
"""

from collections.abc import Iterable, Iterator, Mapping

import pyarrow as pa

from threadsift.analysis.privacy.accounts import Accounts
from threadsift.analysis.privacy.pseudonyms import NameFinder, key_of
from threadsift.analysis.review.display import BLANK_ENTITIES, StoredComment
from threadsift.analysis.review.excerpts import TextPiece
from threadsift.analysis.voting_page.context import LONGEST_CONTEXT, LONGEST_TEXT, Conversation
from threadsift.analysis.voting_page.page import PageItem, PageMessage

_ANY_KEY = bytes(16)  # People are shown as numbers and never as hashes, so the key need not be secret.


def batch_items(
    drawn: Mapping[str, Conversation], threads: pa.Table, stored_names: Mapping[str, Iterable[str]]
) -> Iterator[PageItem]:
    """Yields a page item for each drawn comment, with its people numbered instead of named.

    `drawn` has each item's conversation. `stored_names` has the authors, by source, whom the texts may name.
    """
    by_thread = threads.select(["source", "thread_id", "author"]).drop_null().group_by(["source", "thread_id"])
    rows = by_thread.aggregate([("author", "distinct")]).to_pylist()
    authors_by_thread = {(row["source"], row["thread_id"]): row["author_distinct"] for row in rows}
    accounts = Accounts(stored_names, _ANY_KEY)
    finders: dict[tuple[str, str], NameFinder] = {}
    for item, conversation in drawn.items():
        role, comment = conversation[-1]
        if comment.thread not in finders:
            thread_authors = authors_by_thread.get(comment.thread, ())
            finders[comment.thread] = NameFinder(thread_authors, accounts.finder(comment.source))
        people = _NumberedPeople(finders[comment.thread])
        context = [
            people.message(earlier_role, earlier, LONGEST_CONTEXT) for earlier_role, earlier in conversation[:-1]
        ]
        yield PageItem({"item": item}, context, people.message(role, comment, LONGEST_TEXT))


class _NumberedPeople:
    """An instance calls the people of one item Person 1, Person 2 and so on, in the order in which they appear.

    The numbers start afresh for each item, so that a rater can follow a thread but cannot follow a person across items.
    """

    def __init__(self, finder: NameFinder) -> None:
        self.numbers: dict[str, int] = {}
        self.finder = finder

    def message(self, role: str, comment: StoredComment, max_length: int) -> PageMessage:
        """Returns the comment with numbers for its author and for the names in its text."""
        person = self._label_of(comment.author) if comment.author else "Unknown"
        text = comment.text or "[no text]"
        mentions = self.finder.find(text) if comment.text else []
        # People are numbered from the start of the text, but replaced from its end so that the offsets stay valid.
        replacements = [(start, end, self._label_of(name)) for start, end, name in mentions]
        for start, end, label in reversed(replacements):
            text = f"{text[:start]}[{label}]{text[end:]}"
        text = BLANK_ENTITIES.sub(" ", text)
        if len(text) > max_length:
            text = f"{text[:max_length]} […]"
        return PageMessage(role, person, [TextPiece(text, is_evidence=False)])

    def _label_of(self, name: str) -> str:
        """Returns a label such as "Person 2" for a name. A person who is new to the item gets the next number."""
        person_key = key_of("", name, _ANY_KEY)  # All spellings of one name have the same key.
        number = self.numbers.setdefault(person_key, len(self.numbers) + 1)
        return f"Person {number}"


def as_sheet(items: list[PageItem]) -> pa.Table:
    """Returns the rows of the batch's CSV file, with `verdict`, `categories` and `rater` left empty to fill in."""
    rows = []
    for item in items:
        context = "\n\n".join(f"{message.role}, by {message.person}: {message.text}" for message in item.context)
        rows.append(
            {
                **item.names,
                "verdict": "",
                "categories": "",
                "rater": "",
                "author": item.comment.person,
                "text": item.comment.text,
                "context": context,
            }
        )
    return pa.Table.from_pylist(rows)
