"""Converts an HTML or BBCode comment to plain text.

A quotation becomes Markdown `> ` lines, which the tokeniser tells apart from the author's own words.
"""

import re
from html import unescape

from bs4 import BeautifulSoup, ParserRejectedMarkup
from bs4.element import NavigableString, PageElement, Tag

from threadsift.connectors.records import Unusable

_BLOCKS = {"p", "div", "blockquote", "pre", "li", "h1", "h2", "h3", "h4", "h5", "h6", "tr", "aside"}
_INVISIBLE = {"script", "style"}
_INLINE = (
    "a|b|i|u|s|em|strong|span|br|wbr|hr|img|ul|ol|code|del|ins|strike|sub|sup|font|small|cite|table|thead|tbody|td|th"
    "|header|article|svg|use"
)
_TAGS = "|".join([*_BLOCKS, _INLINE])
_BB_TAGS = "quote|b|i|u|s|url|img|color|size|font|code|list|spoiler|center|user|email|attach|media"
_IS_HTML = re.compile(rf"(?i)<(?:br\s*/?|p|/(?:{_TAGS}))>|<(?:a href|img src)=")
# This matches a `<` that does not start a known tag.
_STRAY_BRACKET = re.compile(rf"(?i)<(?!/?(?:{_TAGS})(?:\s*/?>|\s+[\w-]+=[^<>]*>))")
_HAS_OWN_BREAKS = re.compile(r"(?i)<(?:br|p)\b")
_IS_BBCODE = re.compile(rf"(?i)\[/(?:{_BB_TAGS})(?::\w+)?\]")
# The groups are a closing tag's slash and the tag's name. A Markdown link such as `[code](http…)` is not matched.
_BB_TAG = re.compile(rf"(?i)\[(/?)({_BB_TAGS}|\*)(?:[=: ][^\[\]]{{0,300}})?\](?!\(http)")
_MENTION = re.compile(r"<@!?([A-Z0-9]+)(?:\|[^<>]*)?>")  # Slack and Discord write a mention as `<@U02>`.
# `markup_to_text` changes only texts that match this pattern. It is valid in RE2, so Arrow can pick them out.
MAY_HAVE_MARKUP = r"<[a-zA-Z/@]|\[/|&[#\w]+;"
_ENTITY = re.compile(r"&(?:\w{2,8}|#\d{1,7}|#[xX][0-9a-fA-F]{1,6});")


def markup_to_text(cell: str) -> str:
    """Returns the text of a cell that may be plain, HTML or BBCode. Only known tags count, so `<you idiot>` stays."""
    cell = _MENTION.sub(r"@\1", cell)
    is_bbcode = "[/" in cell and _IS_BBCODE.search(cell)
    has_tags = is_bbcode or ("<" in cell and _IS_HTML.search(cell))
    if not has_tags:
        return _ENTITY.sub(lambda entity: unescape(entity[0]), cell) if "&" in cell else cell
    html = _STRAY_BRACKET.sub("&lt;", cell)
    if not _HAS_OWN_BREAKS.search(html):
        html = html.replace("\n", "<br/>")
    if is_bbcode:
        html = _BB_TAG.sub(_bbcode_tag_as_html, html)
    return html_to_text(html)


def _bbcode_tag_as_html(tag: re.Match[str]) -> str:
    """Returns the HTML tag for `[quote]` or `[/quote]`, and an empty string for any other BBCode tag."""
    slash, name = tag.groups()
    return f"<{slash}blockquote>" if name.lower() == "quote" else ""


def html_to_text(html: str) -> str:
    """Returns the visible text, with a blank line between paragraphs. Raises `Unusable` if the parser gives up."""
    try:
        # The empty paragraph stops the parser from warning of markup that looks like a bare URL or a file name.
        root = BeautifulSoup(f"<p></p>{html}", "html.parser")
    except ParserRejectedMarkup:
        raise Unusable("body is not HTML") from None
    texts = (_paragraph_text("".join(pieces), is_quoted) for is_quoted, pieces in _paragraphs(root))
    return "\n\n".join(filter(None, texts))


def _paragraphs(root: PageElement) -> list[tuple[bool, list[str]]]:
    """Returns for each paragraph of a document whether it is inside a quotation, and its pieces of text."""
    pieces: list[str] = []  # The pieces of the latest paragraph.
    paragraphs = [(False, pieces)]
    # Each entry is a node still to visit, and whether it is inside a quotation. None stands for the end of a block.
    stack: list[tuple[PageElement | None, bool]] = [(root, False)]
    while stack:
        node, is_quoted = stack.pop()
        if node is None:
            pieces = []
            paragraphs.append((is_quoted, pieces))
        elif type(node) is NavigableString:  # Not its subclasses, which are HTML comments and declarations.
            pieces.append(node.replace("\n", " "))
        elif isinstance(node, Tag) and node.name not in _INVISIBLE:
            if node.name == "br":
                pieces.append("\n")
            elif node.name in _BLOCKS:
                stack.append((None, is_quoted))
                is_quoted = is_quoted or node.name == "blockquote"
                pieces = []
                paragraphs.append((is_quoted, pieces))
            stack += [(child, is_quoted) for child in reversed(node.contents)]
    return paragraphs


def _paragraph_text(text: str, is_quoted: bool) -> str:
    """Returns a paragraph with its white space collapsed, without empty lines, and with `> ` before quoted lines."""
    lines = filter(None, (" ".join(line.split()) for line in text.split("\n")))
    return "\n".join(f"> {line}" if is_quoted else line for line in lines)
