"""Rewrites a comment for a neural encoder: the author's own words, with disguises undone and emoji named.

Disguises are spellings such as "1d10t" and "i.d.i.o.t".
"""

import unicodedata

import numpy as np
import pyarrow as pa

from threadsift.features.compiled import Array
from threadsift.features.text.folding import SYMBOL
from threadsift.features.text.tokens import COMMUNITY, IN_QUOTES, LINK, MENTION, NUMBER, OPENS_SENTENCE, Tokens

_PLACEHOLDERS = {chr(LINK): "url", chr(MENTION): "@user", chr(COMMUNITY): "forum", chr(NUMBER): "1"}
_LONGEST_NUMBER = 8


def plain_texts(texts: pa.Array | pa.ChunkedArray, tokens: Tokens, chosen: Array) -> list[str]:
    """Returns the rewritten form of each text that the mask `chosen` selects. `tokens` are those of all the texts."""
    spellings: dict[int, str] = {}
    rewritten = []
    for row, text in zip(np.flatnonzero(chosen), texts.filter(chosen).to_pylist(), strict=True):
        span = slice(tokens.text_starts[row], tokens.text_starts[row + 1])
        rewritten.append(_plain_text(text, tokens, span, spellings))
    return rewritten


def _plain_text(text: str, tokens: Tokens, span: slice, spellings: dict[int, str]) -> str:
    """Rewrites one text, whose tokens are those in `span`. `spellings` caches each word's spelling across texts."""
    columns = [column[span].tolist() for column in (tokens.word, tokens.start, tokens.end, tokens.flags)]
    words: list[str] = []
    was_quoted = 0
    for word, start, end, flags in zip(*columns, strict=True):
        if word not in spellings:
            letters = tokens.letters[tokens.word_starts[word] : tokens.word_starts[word + 1]]
            spellings[word] = _spelling(letters.tolist())
        if flags & OPENS_SENTENCE and words and words[-1] not in "?!":
            words.append(".")
        is_quoted = flags & IN_QUOTES
        if is_quoted != was_quoted:
            words.append('"')
        was_quoted = is_quoted

        spelled = spellings[word]
        if spelled.startswith("(") and words[-1:] == [spelled]:  # A run of one emoji is named once.
            continue
        # A short number or an undisguised word stays as it was written, with its capitals and apostrophes.
        written = text[start:end].replace("’", "'")
        is_number = written.isdigit() and len(written) <= _LONGEST_NUMBER
        if is_number or written.lower().replace("'", "") == spelled:
            words.append(written)
        else:
            words.append(spelled)
    if was_quoted:
        words.append('"')
    return " ".join(words)


def _spelling(letters: list[int]) -> str:
    """Returns a token as the encoder should read it: a word, a placeholder's word, or an emoji's name in brackets.

    The encoder's vocabulary has no emoji, but it knows the words of their Unicode names.
    """
    word = "".join(chr(letter & ~SYMBOL) for letter in letters)
    if letters[0] & SYMBOL:
        return f"({unicodedata.name(word, '').lower()})"
    return _PLACEHOLDERS.get(word, word)
