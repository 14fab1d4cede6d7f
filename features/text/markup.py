"""Removes HTML, BBCode and Markdown from a comment, with the quotations and code that they enclose.

Each removed character is replaced by an invisible one, so that offsets into the result hold for the original.
"""

import html
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from threadsift.features.compiled import Array, kernel, utf8_buffers

_HIDDEN = "\0"
_BLOCKS = "quote|blockquote|code|pre"
_BREAKS = "p|br|div|li|ul|ol|list|hr|h[1-6]"
_INLINE = "a|b|i|u|s|em|strong|span|del|sup|sub|font|img|url|color|size|spoiler"
_ATTRIBUTES = r"(?:[ /][^<>\n]{0,400})?"


def _tag(names: str, slash: str) -> str:
    return rf"<{slash}(?:{names}){_ATTRIBUTES}>|\[{slash}(?:{names})(?:=[^\[\]\n]{{0,400}}| \w+=[^\[\]\n]{{0,400}})?\]"


_MARK = re.compile(
    r"(?=[<>\[`!&])(?:"  # Looking ahead spares most characters the alternatives.
    rf"""(?P<opens>{_tag(_BLOCKS, "")})|(?P<closes>{_tag(_BLOCKS, "/")})|(?P<fence>```)"""
    rf"|(?P<breaks>{_tag(_BREAKS, '/?')})|(?P<inline>{_tag(_INLINE, '/?')}|>!|!<)|(?P<entity>&(?:amp;)?#?\w{{2,8}};))",
    re.IGNORECASE,
)
# One pair of emphasis marks within a word. More than a pair, as in f*u*c*k, is a disguise that the tokeniser undoes.
_EMPHASIS = re.compile(r"(?<![\w*~])(\w{0,32})(\*{1,3}|~~)(\w{1,32})\2(\w{0,32})(?![\w*~])")
_MAY_HAVE_MARKUP = r"</?[a-zA-Z]|\[/[a-zA-Z]|```|!<|&#?[a-zA-Z0-9]+;|[a-zA-Z](\*+|~~)[a-zA-Z]"


def without_markup(texts: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Few comments have any markup, and only those leave Arrow."""
    texts = (texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts).cast(pa.large_string())
    marked = np.zeros(len(texts), bool)
    _find_marks(*utf8_buffers(texts), marked)
    marked[marked] = pc.match_substring_regex(texts.filter(marked), _MAY_HAVE_MARKUP)
    if not marked.any():
        return texts
    cleaned = pa.array(map(remove_markup, texts.filter(marked).to_pylist()), texts.type)
    return pc.replace_with_mask(texts, marked, cleaned)


@kernel
def _find_marks(content: Array, starts: Array, found: Array) -> None:
    """Which texts hold a character that markup needs. This is several times quicker than a regular expression."""
    for text in range(len(found)):
        own, marks = content[starts[text] : starts[text + 1]], np.uint8(0)
        for at in range(len(own)):
            byte = own[at]
            marks |= (byte == 38) | (byte == 42) | (byte == 60) | (byte == 91) | (byte == 96) | (byte == 126)  # &*<[`~
        found[text] = marks


def remove_markup(text: str) -> str:
    """A comment that is nothing but a quotation or code keeps it, as its author's own words."""
    whole = _MARK.sub(_replacement, text)
    whole = _EMPHASIS.sub(_without_emphasis, whole) if "*" in whole or "~" in whole else whole
    parts, done = [], 0
    for start, end in _enclosed(text):
        parts += [whole[done:start], "\n".ljust(end - start, _HIDDEN)]
        done = end
    own = "".join(parts) + whole[done:]
    return own if re.search(r"\w", own) else whole


def _replacement(mark: re.Match[str]) -> str:
    shown = {"entity": html.unescape(html.unescape(mark[0])), "inline": ""}.get(str(mark.lastgroup), "\n")
    return shown.ljust(len(mark[0]), _HIDDEN)


def _without_emphasis(word: re.Match[str]) -> str:
    masks_letters = word[2] == "*" and word[1] and word[4]  # As in f*ck*ng.
    return word[0] if masks_letters else (_HIDDEN * len(word[2])).join(word.group(1, 3, 4))


def _enclosed(text: str) -> list[tuple[int, int]]:
    """The spans of the outermost quotations and code blocks. One that never closes encloses nothing."""
    spans, start, depth, in_fence = [], 0, 0, False
    for mark in _MARK.finditer(text):
        if mark["fence"]:
            in_fence = not in_fence
            step = 1 if in_fence else -1
        else:
            step = 0 if in_fence else bool(mark["opens"]) - bool(mark["closes"])
        if step > 0 and not depth:
            start = mark.start()
        if step < 0 and depth == 1:
            spans.append((start, mark.end()))
        depth = max(0, depth + step)
    return spans
