"""Builds the folding table, which maps each Unicode character to the plain one that it stands for.

A model stores its table, so that scores don't depend on the Unicode version of the Python that runs it.
"""

import re
import sys
import unicodedata
from functools import cache

import numpy as np

from threadsift.features.compiled import Array

INVISIBLE = 0  # The table's entry for a character that the tokeniser drops.
SYMBOL = 1 << 24  # This bit is set on emoji and the like, each of which is a token of its own.

# Letters of other alphabets that pass for Latin ones, and typographic punctuation.
_LOOK_ALIKES = {
    "a": "аαɑᴀΑА",
    "b": "ьʙΒВв",
    "c": "сϲᴄС¢",
    "d": "ԁᴅđ",
    "e": "еεᴇΕЕє€",
    "f": "ꜰƒ",
    "g": "ɡɢ",
    "h": "һʜΗНн",
    "i": "іιıɪΙІ",
    "j": "јᴊЈ",
    "k": "кκᴋΚК",
    "l": "ӏʟł",
    "m": "мᴍΜМ",
    "n": "пηɴΝ",
    "o": "оοᴏøΟО",
    "p": "рρᴘΡР",
    "r": "гʀ",
    "s": "ѕꜱЅ",
    "t": "тτᴛΤТ",
    "u": "υᴜս",
    "v": "νᴠ",
    "w": "ԝωᴡ",
    "x": "хχΧХ",
    "y": "уγʏΥУ",
    "z": "ᴢΖ",
    "'": "‘’ʼ`´",
    '"': "“”„«»",
    "-": "‐‑",
    ",": "–—",
    ".": "…。",
    "\n": "\r\x85\u2028\u2029",
}
_BOXED_LETTER = re.compile(r"(?:SQUARED|CIRCLED|PARENTHESIZED) LATIN (?:CAPITAL|SMALL) LETTER ([A-Z])$")
_BLANK_LETTERS = "\u115f\u1160\u3164\uffa0"


def _invert_look_alikes() -> dict[str, str]:
    """Returns the plain character for each look-alike."""
    plain_of = {}
    for plain, look_alikes in _LOOK_ALIKES.items():
        for char in look_alikes:
            plain_of[char] = plain
    return plain_of


_PLAIN = _invert_look_alikes()


def _fold(char: str) -> int:
    """Returns the table's entry for one character: a code point, one with the `SYMBOL` bit, or `INVISIBLE`."""
    category = unicodedata.category(char)
    if category in ("Cn", "Co", "Cs"):  # Unassigned, private use and surrogates.
        return ord(" ")
    if char in _PLAIN:
        return ord(_PLAIN[char])
    if char in "ñÑ":  # This keeps its tilde, or Spanish "año" (year) would become "ano" (anus).
        return ord("ñ")
    is_symbol = category == "So"
    if is_symbol:
        boxed = _BOXED_LETTER.search(unicodedata.name(char, ""))
        if boxed:
            return ord(boxed[1].lower())
    if category in ("Cf", "Mn", "Me") or char in "\0" + _BLANK_LETTERS:  # Format characters and combining marks.
        return INVISIBLE
    base_chars = [part for part in unicodedata.normalize("NFKD", char) if not unicodedata.combining(part)]
    if len(base_chars) == 1:
        char = base_chars[0]
    char = char.lower()[0]
    char = _PLAIN.get(char, char)
    if char == "\n" or "!" <= char <= "~" or unicodedata.category(char)[0] in "LNM":  # Letters, numbers and marks.
        return ord(char)
    return ord(char) | SYMBOL if is_symbol else ord(" ")


@cache
def folding_table() -> Array:
    """Returns the folded form of every code point.

    Folding gives lower case, drops accents and invisible characters, turns look-alikes into Latin letters, and turns
    other punctuation outside ASCII into a space.
    """
    return np.array([_fold(chr(code)) for code in range(sys.maxunicode + 1)], np.int32)
