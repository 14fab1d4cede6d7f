"""Removes HTML, BBCode and Markdown from a comment, and rewrites its quotations and code as quoted lines.

Each removed character is replaced by an invisible one, so that offsets into the result hold for the original.
"""

import html
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from threadsift.features.compiled import Array, kernel, one_array, utf8_buffers
from threadsift.features.text.word_classes import LISTED_WORDS

_HIDDEN = "\0"
_BLOCK_TAGS = "quote|blockquote|code|pre"
_BREAK_TAGS = "p|br|div|li|ul|ol|list|hr|h[1-6]"
_INLINE_TAGS = "a|b|i|u|s|em|strong|span|del|sup|sub|font|img|url|color|size|spoiler"
_ATTRIBUTES = r"(?:[ /][^<>\n]{0,400})?"


def _tag_pattern(names: str, slash: str) -> str:
    """Returns a pattern for an HTML or BBCode tag with one of `names`. `slash` is "" to open, "/" to close, or "/?"."""
    return rf"<{slash}(?:{names}){_ATTRIBUTES}>|\[{slash}(?:{names})(?:=[^\[\]\n]{{0,400}}| \w+=[^\[\]\n]{{0,400}})?\]"


# A mark is one piece of markup: a tag, a code fence, a spoiler sign or an HTML entity.
_MARK_START = re.compile(r"[<>\[`!&|]")
_MARK = re.compile(
    rf"""(?P<opens>{_tag_pattern(_BLOCK_TAGS, "")})|(?P<closes>{_tag_pattern(_BLOCK_TAGS, "/")})|(?P<fence>```)"""
    rf"|(?P<breaks>{_tag_pattern(_BREAK_TAGS, '/?')})|(?P<inline>{_tag_pattern(_INLINE_TAGS, '/?')}|>!|!<|\|\|)"
    r"|(?P<entity>&(?:amp;)?#?\w{2,8};)",
    re.IGNORECASE,
)
# One pair of emphasis marks within a word. More than a pair, as in f*u*c*k, is a disguise that the tokeniser undoes.
_EMPHASIS = re.compile(r"(?<![\w*~])(\w{0,32})(\*{1,3}|~~|__)(\w{1,32})\2(\w{0,32})(?![\w*~])")
# Every match of `_EMPHASIS` holds a match of this pattern, which is far quicker to search for.
_EMPHASISED = re.compile(r"[*~_]\w{1,32}[*~_]")
_LINK = re.compile(r"\[([^\[\]\n]{0,32})\]\([^()\[\n]{0,400}\)")
# Discord's <:name:123>, and the :name: of Slack, Mastodon and GitHub. Readers see a picture, not the name.
_EMOJI_NAME = re.compile(
    r"<a?:\w{1,32}:\d{1,24}>|:(?<![\w:]:)[a-zA-Z][\w+-]{0,31}:(?::[a-zA-Z][\w+-]{0,31}:){0,31}(?![\w:])", re.ASCII
)
_FLAG_LETTERS = re.compile("[🇦-🇿]+")  # Regional indicators. Two of them are shown as a country's flag.
_ANY_FLAG = "🏳"
_SHORTEST_WORD_IN_FLAGS = 4
_LINE_BREAK = re.compile(r"[\n\r\x85\u2028\u2029]")
# A loose filter for Arrow's regex engine. Only the texts that match it go through `remove_markup`.
_MAY_HAVE_MARKUP = (
    r"</?[a-zA-Z:]|\[/[a-zA-Z]|```|!<|\|\||&#?[a-zA-Z0-9]+;|[a-zA-Z](\*+|~~|__)[a-zA-Z]"
    r"|[a-zA-Z]\[|\]\([^()]*\)[a-zA-Z\[]|:[a-zA-Z][\w+-]*:|[🇦-🇿]"
)


def without_markup(texts: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Applies `remove_markup` to a column. Few comments have any markup, and only those become Python strings."""
    texts = one_array(texts).cast(pa.large_string())
    has_markup = np.zeros(len(texts), bool)
    _flag_markup_characters(*utf8_buffers(texts), has_markup)
    # The regex runs only on the texts that passed the byte check, and narrows those down.
    has_markup[has_markup] = pc.match_substring_regex(texts.filter(has_markup), _MAY_HAVE_MARKUP)
    if not has_markup.any():
        return texts
    cleaned = pa.array(map(remove_markup, texts.filter(has_markup).to_pylist()), texts.type)
    # Arrow copies whole stretches far more quickly than it replaces by a mask.
    pieces = []
    next_row = 0
    for number, row in enumerate(np.flatnonzero(has_markup).tolist()):
        pieces += [texts[next_row:row], cleaned[number : number + 1]]
        next_row = row + 1
    return pa.concat_arrays([*pieces, texts[next_row:]])


@kernel
def _flag_markup_characters(content: Array, starts: Array, has_markup: Array) -> None:
    """Flags the texts that hold a character that markup needs. This is several times quicker than a regex."""
    for text in range(len(has_markup)):
        utf8 = content[starts[text] : starts[text + 1]]
        marks = np.uint8(0)
        for at in range(len(utf8)):
            byte = utf8[at]
            marks |= (byte == 38) | (byte == 42) | (byte == 60) | (byte == 91) | (byte == 96) | (byte == 126)  # &*<[`~
            marks |= (byte == 124) | (byte == 0x87)  # |, and a byte that every flag emoji has.
        for at in range(len(utf8) - 1):  # Links are full of : and _, so only : before a letter and __ count.
            marks |= (utf8[at] == 58) & (utf8[at + 1] >= 65)
            marks |= (utf8[at] == 95) & (utf8[at + 1] == 95)
        has_markup[text] = marks


def remove_markup(text: str) -> str:
    """Returns a text of the same length without markup, in which quotations and code are lines that start with >."""
    plain = text
    if ":" in plain:
        plain = _EMOJI_NAME.sub(_as_space, plain)
    if "](" in plain:
        plain = _LINK.sub(_without_link_in_word, plain)
    if not plain.isascii():
        plain = _FLAG_LETTERS.sub(_flags_or_letters, plain)
    marks = _marks_in(plain)
    plain = _with_replacements(plain, [(*mark.span(), _replacement(mark)) for mark in marks])
    if _EMPHASISED.search(plain):
        plain = _EMPHASIS.sub(_without_emphasis, plain)
    blocks = [(start, end, _as_quoted_line(plain[start:end])) for start, end in _block_spans(marks)]
    return _with_replacements(plain, blocks)


def _marks_in(text: str) -> list[re.Match[str]]:
    """Finds what `_MARK.finditer` would, but tries the pattern only where a mark can start."""
    marks: list[re.Match[str]] = []
    for start in _MARK_START.finditer(text):
        is_inside_last = marks and start.start() < marks[-1].end()
        mark = None if is_inside_last else _MARK.match(text, start.start())
        if mark:
            marks.append(mark)
    return marks


def _with_replacements(text: str, replacements: list[tuple[int, int, str]]) -> str:
    """Returns the text with a new string in place of each span. The spans are in order."""
    parts = []
    copied_to = 0
    for start, end, new in replacements:
        parts += [text[copied_to:start], new]
        copied_to = end
    return "".join(parts) + text[copied_to:]


def _as_space(match: re.Match[str]) -> str:
    return " ".ljust(len(match[0]), _HIDDEN)


def _without_link_in_word(link: re.Match[str]) -> str:
    """Replaces a Markdown link by its label, if it touches a word or another link.

    Any other link stays, and the tokeniser turns its address into a placeholder.
    """
    before = link.string[max(link.start() - 1, 0) : link.start()]
    after = link.string[link.end() : link.end() + 1]
    is_in_word = before.isalpha() or after.isalpha() or before == ")" or after == "["
    return (_HIDDEN + link[1]).ljust(len(link[0]), _HIDDEN) if is_in_word else link[0]


def _flags_or_letters(run: re.Match[str]) -> str:
    """Replaces a run of flag letters by one flag of no country.

    If the letters cannot pair up into flags, or if they spell a listed word, they become plain letters instead.
    """
    letters = "".join(chr(ord(char) - ord("🇦") + ord("a")) for char in run[0])
    is_word = len(letters) % 2 or (len(letters) >= _SHORTEST_WORD_IN_FLAGS and letters in LISTED_WORDS)
    return letters if is_word else _ANY_FLAG.ljust(len(letters), _HIDDEN)


def _as_quoted_line(block: str) -> str:
    """Rewrites a quotation or code block as one quoted line of the same length.

    The block's opening mark has at least three characters, which leaves room for the line break and the "> ".
    """
    inside = _LINE_BREAK.sub(".", block[3:-1]).replace("<", " ")
    return f"\n> {inside}\n"


def _replacement(mark: re.Match[str]) -> str:
    """Returns what a reader sees in place of a mark, padded to the mark's length."""
    if mark.lastgroup == "entity":
        shown = html.unescape(html.unescape(mark[0]))  # An entity may be escaped twice, as in &amp;gt;.
    elif mark.lastgroup == "inline":
        shown = ""
    else:
        shown = "\n"
    return shown.ljust(len(mark[0]), _HIDDEN)


def _without_emphasis(word: re.Match[str]) -> str:
    """Hides the emphasis marks in a word, unless they are asterisks that stand for letters, as in f*ck*ng."""
    before, mark, emphasised, after = word.groups()
    if mark == "*" and before and after:
        return word[0]
    return (_HIDDEN * len(mark)).join([before, emphasised, after])


def _block_spans(marks: list[re.Match[str]]) -> list[tuple[int, int]]:
    """Returns the spans of the outermost quotations and code blocks. A block that never closes has no span."""
    spans = []
    start = 0
    depth = 0
    in_fence = False
    for mark in marks:
        if mark["fence"]:
            in_fence = not in_fence
            step = 1 if in_fence else -1
        elif in_fence:
            step = 0
        else:
            step = bool(mark["opens"]) - bool(mark["closes"])
        if step > 0 and not depth:
            start = mark.start()
        if step < 0 and depth == 1:
            spans.append((start, mark.end()))
        depth = max(0, depth + step)
    return spans
