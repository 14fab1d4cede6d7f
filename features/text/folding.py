"""The table that maps each Unicode character to the plain one it stands for.

A model stores its table, so that scores don't depend on the Unicode version of the Python that runs it.
"""

import re
import sys
import unicodedata
from functools import cache

import numpy as np

from threadsift.features.compiled import Array

INVISIBLE = 0
SYMBOL = 1 << 24  # Set on emoji and the like, each of which is a token of its own.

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
_PLAIN = {char: plain for plain, chars in _LOOK_ALIKES.items() for char in chars}
_BOXED_LETTER = re.compile(r"(?:SQUARED|CIRCLED|PARENTHESIZED) LATIN (?:CAPITAL|SMALL) LETTER ([A-Z])$")
_BLANK_LETTERS = "\u115f\u1160\u3164\uffa0"


def _fold(char: str) -> int:
    category = unicodedata.category(char)
    if category in ("Cn", "Co", "Cs"):
        return ord(" ")
    if char in _PLAIN:
        return ord(_PLAIN[char])
    if char in "ñÑ":  # A letter of its own: without the tilde, Spanish "year" is "anus".
        return ord("ñ")
    if category == "So" and (boxed := _BOXED_LETTER.search(unicodedata.name(char, ""))):
        return ord(boxed[1].lower())
    if category in ("Cf", "Mn", "Me") or char in "\0" + _BLANK_LETTERS:
        return INVISIBLE
    bare = [part for part in unicodedata.normalize("NFKD", char) if not unicodedata.combining(part)]
    char = (bare[0] if len(bare) == 1 else char).lower()[0]
    char = _PLAIN.get(char, char)
    if char == "\n" or "!" <= char <= "~" or unicodedata.category(char)[0] in "LNM":
        return ord(char)
    return ord(char) | SYMBOL if category == "So" else ord(" ")


@cache
def folding_table() -> Array:
    """Lower case, no accents, no invisible characters, look-alikes as Latin, other punctuation as a space."""
    return np.array([_fold(chr(code)) for code in range(sys.maxunicode + 1)], np.int32)
