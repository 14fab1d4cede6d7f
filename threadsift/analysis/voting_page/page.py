"""Renders a list of comments, each in its conversation, as one HTML file to vote on."""

from dataclasses import dataclass, field
from importlib import resources

import msgspec
from jinja2 import Environment

from threadsift.analysis.definitions import DEFINITIONS, EXCEPTIONS
from threadsift.analysis.review.excerpts import TextPiece
from threadsift.analysis.review.reasons import Reason
from threadsift.model_output import CATEGORIES


@dataclass(frozen=True)
class PageMessage:
    """A message is one comment as the page shows it, with its role in the conversation, such as "Parent"."""

    role: str
    person: str
    pieces: list[TextPiece]

    @property
    def text(self) -> str:
        return "".join(piece.text for piece in self.pieces)


@dataclass(frozen=True)
class PageItem:
    """An item is one comment to vote on, with the messages that came before it."""

    names: dict[str, str]  # These columns identify the item in the saved file of votes.
    context: list[PageMessage]  # Oldest first.
    comment: PageMessage
    # Only moderators see the remaining fields.
    place: str = ""  # A line that says where and when the comment was written.
    reasons: list[Reason] = field(default_factory=list)
    copy_ids: list[str] = field(default_factory=list)
    copies: int = 0  # How many near copies of the comment the same vote covers.
    url: str | None = None


def render_page(name: str, items: list[PageItem], is_queue: bool = False, left_out: int = 0) -> str:
    """Returns the page as HTML with its style and script inline. The browser stores the votes under `name`."""
    templates = resources.files("threadsift.analysis.voting_page") / "templates"
    page = (templates / "page.html").read_text("utf-8")
    style = (templates / "page.css").read_text("utf-8")
    script = (templates / "page.js").read_text("utf-8")
    environment = Environment(autoescape=True)
    # Jinja sorts JSON keys by default, which would reorder the saved file's columns.
    environment.policies["json.dumps_kwargs"] = {}
    return environment.from_string(page).render(
        name=name,
        items=msgspec.to_builtins(items),
        is_queue=is_queue,
        left_out=left_out,
        categories=CATEGORIES,
        definitions=DEFINITIONS,
        exceptions=EXCEPTIONS,
        style=style,
        script=script,
    )
