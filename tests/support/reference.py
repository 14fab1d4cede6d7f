"""Plain statements of what the compiled kernels compute."""

import math
import re
from collections import Counter

from hypothesis import strategies as st

from threadsift.features.text.folding import SYMBOL, folding_table

_PIECES = [
    *"aisuhr1 $@*!?.,'\"\n>-_/)",
    *[
        "  ",
        "you ",
        "I ",
        "he ",
        "will ",
        "kill ",
        "it ",
        "idiot",
        "sss",
        "ooo",
        "http://",
        "https://",
        "www.",
        "&gt;",
        " u/",
        "\n> ",
    ],
    *[
        "a b c d",
        "x.y.z",
        "é",
        "ß",
        "ñ",
        ":",
        "<",
        "\u200b",
        "😀",
        "中",
        "\0",
        "’",
        "“",
        "word " * 70,
        "abcdefghij" * 4,
    ],
]
TEXT = st.text() | st.lists(st.sampled_from(_PIECES) | st.characters(codec="utf-8"), max_size=30).map("".join)
TEXT |= st.lists(st.sampled_from(_PIECES), max_size=30).map("".join)
TEXTS = st.lists(st.none() | TEXT, max_size=5)

_LETTER = r"(?:[a-z]|[^\0-\x7f])"
_CHAR = r"(?:[a-z0-9$]|[^\0-\x7f])"
_ALONE = rf"{_CHAR}(?!{_CHAR}|'{_LETTER})"
_TOKEN = re.compile(
    rf"""(?P<quoted_line>^\ *>(?![!:;=_<0-9]|[\s\S]<).*)
    |(?P<link>(?:https?://|www\.)[^\ \n)\]]*)
    |(?P<mention>(?:@|u/)[a-z0-9_-]+)
    |(?P<community>r/[a-z0-9_-]+)
    |(?P<spaced>{_CHAR}(?:(?:\ {_ALONE}){{3,}}|(?P<gap>[.\-_*]){_ALONE}(?:(?P=gap){_ALONE})+))
    |(?P<word>{_CHAR}+(?:[@*!']+{_CHAR}+)*)
    |(?P<mark>[?!,\x7f])
    |(?P<other>[.\n"'])""",
    re.VERBOSE | re.MULTILINE,
)
_TOKEN_IN_ANY_LINE = re.compile(_TOKEN.pattern.replace("(?P<quoted_line>", "(?!)(?:"), _TOKEN.flags)
_QUOTATION = re.compile(rf""""(?! )[^"\n]{{0,120}}"|'(?! )[^\n]{{0,120}}?'(?!{_LETTER})""")


def plain_tokens(text):
    """(word, start, end, flags) for each token."""
    tokens = _tokens(text, _TOKEN) or _tokens(text, _TOKEN_IN_ANY_LINE)
    outside = sum(not flags & 2 for *_, flags in tokens)
    if outside <= 2 and 3 * outside < len(tokens) and tokens[0][3] & 2:
        return [(*token[:3], token[3] & 1) for token in tokens]
    return tokens


def _tokens(text, pattern):
    kept = [(place, code) for place, char in enumerate(text) if (code := int(folding_table()[ord(char)]))]
    folded = "".join("\x7f" if code & SYMBOL else chr(code) for _, code in kept)
    tokens, opens, quote_end = [], 1, -1
    for found in pattern.finditer(folded):
        at, kind = found.start(), found.lastgroup
        word = {"link": "\1", "mention": "\2", "community": "\3"}.get(kind)
        if kind in ("word", "spaced"):
            word = _spelled(found[0][:: 2 if kind == "spaced" else 1])
        elif kind == "mark":
            word = chr(kept[at][1] & ~SYMBOL)
        elif found[0] in "\"'" and at > quote_end:
            quotation = _QUOTATION.match(folded, at)
            quote_end = quotation.end() - 1 if quotation else -1
        if word:
            tokens.append((word, kept[at][0], kept[found.end() - 1][0] + 1, opens | 2 * (at < quote_end)))
            opens = 0
        opens |= found[0] in ".?!\n"
    return tokens


def _spelled(word):
    if not re.search(_LETTER, word):
        return "\4"
    word = word.replace("'", "").translate(str.maketrans("013457@$!", "oieastasi"))
    return re.sub(r"([^ß])\1{2,}", lambda run: "ss" if run[1] == "s" else run[1], word).replace("ß", "ss")[:32]


def cosine(one, other):
    """Of two dictionaries of weights."""
    dot = sum(weight * other.get(term, 0) for term, weight in one.items())
    return dot and dot / math.sqrt(sum(w * w for w in one.values()) * sum(w * w for w in other.values()))


def added(vectors):
    return sum(map(Counter, vectors), Counter())
