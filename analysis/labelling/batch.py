"""What raters get: each drawn comment in its thread, with no score, id, link or name."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from importlib import resources
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from jinja2 import Environment

from threadsift.analysis.labelling.sampling import KEY
from threadsift.analysis.privacy.pseudonyms import NameFinder, key_of
from threadsift.analysis.review.display import BLANK_ENTITIES
from threadsift.features.context.threads import NONE, Window, find_places, sort_by_thread
from threadsift.model_output import CATEGORIES

WINDOW = Window(3)
LONGEST_CONTEXT, LONGEST_TEXT = 1500, 30_000  # A spreadsheet's cell ends at 32,767 characters.


@dataclass(frozen=True)
class Turn:
    role: str
    person: str
    text: str


@dataclass(frozen=True)
class Item:
    item: str
    context: list[Turn]  # Oldest first.
    comment: Turn


def batch_items(drawn: pd.DataFrame, threads: pa.Table) -> Iterator[Item]:
    """In the order of `drawn`, all of which must be in `threads`."""
    threads = threads.take(sort_by_thread(threads))
    places, rows = find_places(threads, WINDOW), threads.to_pandas()
    authors = rows.dropna(subset="author").groupby(["source", "thread_id"]).author.agg(set)
    numbers = pd.MultiIndex.from_frame(rows[KEY]).get_indexer(pd.MultiIndex.from_frame(drawn[KEY]))
    for item, number in zip(drawn["item"], numbers, strict=True):
        own, opening, parent = rows.iloc[number], places.opening[number], places.parent[number]
        earlier = [
            row for row in dict.fromkeys([opening, *places.neighbours[number, ::-1]]) if row not in (NONE, number)
        ]
        names = _NumberedPeople(authors.get((own.source, own.thread_id), set()))
        roles = np.select(
            [np.equal(earlier, opening), np.equal(earlier, parent)], ["Opening post", "Parent"], "Earlier"
        )
        context = [
            names.turn(str(role), rows.iloc[row], LONGEST_CONTEXT) for role, row in zip(roles, earlier, strict=True)
        ]
        yield Item(item, context, names.turn("Post" if own.kind == "post" else "Comment", own, LONGEST_TEXT))


class _NumberedPeople:
    """Person 1, Person 2, ... afresh for each item, so that a rater can follow a thread but nobody across them."""

    def __init__(self, authors: set[str]) -> None:
        self.numbers: dict[str, int] = {}
        self.finder = NameFinder(authors)

    def turn(self, role: str, row: Any, longest: int) -> Turn:
        person, text = self._numbered(row.author) if row.author else "Unknown", row.text
        if not text:
            return Turn(role, person, "[no text]")
        names = [(start, end, self._numbered(name)) for start, end, name in self.finder.find(text)]
        for start, end, name in reversed(names):
            text = f"{text[:start]}[{name}]{text[end:]}"
        text = BLANK_ENTITIES.sub(" ", text)
        return Turn(role, person, text if len(text) <= longest else f"{text[:longest]} […]")

    def _numbered(self, name: str) -> str:
        key = key_of("", name, bytes(16))  # Any key will do, as only the numbers are shown.
        return f"Person {self.numbers.setdefault(key, len(self.numbers) + 1)}"


def as_sheet(items: list[Item]) -> pa.Table:
    """The CSV's rows, with `verdict`, `categories` and `rater` to fill in."""
    return pa.Table.from_pylist(
        [
            {
                "item": item.item,
                "verdict": "",
                "categories": "",
                "rater": "",
                "author": item.comment.person,
                "text": item.comment.text,
                "context": "\n\n".join(f"{turn.role}, by {turn.person}: {turn.text}" for turn in item.context),
            }
            for item in items
        ]
    )


def as_page(batch_id: str, items: list[Item]) -> str:
    templates = resources.files("threadsift.analysis.labelling") / "templates"
    page, style, script = ((templates / f"labelling.{kind}").read_text("utf-8") for kind in ("html", "css", "js"))
    template = Environment(autoescape=True).from_string(page)
    return template.render(
        batch_id=batch_id, items=list(map(asdict, items)), categories=CATEGORIES, style=style, script=script
    )
