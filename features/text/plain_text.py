"""Rewrites a comment for a neural encoder: the author's own words, with disguises undone and emoji named."""

import unicodedata

import numpy as np
import pyarrow as pa

from threadsift.features.compiled import Array
from threadsift.features.text.folding import SYMBOL
from threadsift.features.text.tokens import COMMUNITY, IN_QUOTES, LINK, MENTION, NUMBER, OPENS_SENTENCE, Tokens

_PLACEHOLDERS = {chr(LINK): "url", chr(MENTION): "@user", chr(COMMUNITY): "forum", chr(NUMBER): "1"}
_LONGEST_NUMBER = 8


def plain_texts(texts: pa.Array | pa.ChunkedArray, tokens: Tokens, chosen: Array) -> list[str]:
    """The `chosen` texts, given the tokens of all."""
    spellings: dict[int, str] = {}
    plain, columns = [], (tokens.word, tokens.start, tokens.end, tokens.flags)
    for row, text in zip(np.flatnonzero(chosen), texts.filter(chosen).to_pylist(), strict=True):
        own = slice(*tokens.text_starts[row : row + 2])
        words: list[str] = []
        quoted = 0
        for word, start, end, flags in zip(*(part[own].tolist() for part in columns), strict=True):
            if word not in spellings:
                spellings[word] = _spelled(tokens.letters[slice(*tokens.word_starts[word : word + 2])].tolist())
            if flags & OPENS_SENTENCE and words and words[-1] not in "?!":
                words.append(".")
            if quoted != (quoted := flags & IN_QUOTES):
                words.append('"')
            written, spelled = text[start:end].replace("’", "'"), spellings[word]
            is_number = written.isdigit() and len(written) <= _LONGEST_NUMBER
            if not (spelled.startswith("(") and words[-1:] == [spelled]):  # A run of one emoji is named once.
                words.append(written if is_number or written.lower().replace("'", "") == spelled else spelled)
        plain.append(" ".join(words) + ' "' * bool(quoted))
    return plain


def _spelled(letters: list[int]) -> str:
    """The encoder's vocabulary has no emoji, but it knows the words of their Unicode names."""
    word = "".join(chr(letter & ~SYMBOL) for letter in letters)
    return f"({unicodedata.name(word, '').lower()})" if letters[0] & SYMBOL else _PLACEHOLDERS.get(word, word)
