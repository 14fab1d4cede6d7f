"""A comment as a neural encoder should read it: the author's own words, with disguises undone."""

import re
from itertools import pairwise

import pyarrow as pa

from threadsift.features.compiled import Array
from threadsift.features.text.folding import SYMBOL
from threadsift.features.text.tokens import COMMUNITY, IN_QUOTES, LINK, MENTION, OPENS_SENTENCE, tokenise

_PLACEHOLDERS = {chr(LINK): "url", chr(MENTION): "@user", chr(COMMUNITY): "forum"}
_AS_WRITTEN = re.compile(r"(?!.*(.)\1\1)[A-Za-z'’]+|[\d$.]+")  # Which keeps apostrophes and numbers.


def plain_texts(texts: pa.Array | pa.ChunkedArray, folding: Array) -> list[str]:
    tokens = tokenise(texts, folding)
    letters, edges = "".join(map(chr, tokens.letters & ~SYMBOL)), tokens.word_starts.tolist()
    spellings = [letters[start:end] for start, end in pairwise(edges)]
    found = list(zip(*(part.tolist() for part in (tokens.word, tokens.start, tokens.end, tokens.flags)), strict=True))
    plain = []
    for text, first, last in zip(texts.to_pylist(), tokens.text_starts, tokens.text_starts[1:], strict=False):
        words: list[str] = []
        quoted = 0
        for word, start, end, flags in found[first:last]:
            if flags & OPENS_SENTENCE and words and words[-1] not in "?!":
                words.append(".")
            if quoted != (quoted := flags & IN_QUOTES):
                words.append('"')
            written, spelled = text[start:end], spellings[word]
            as_written = len(written) < 40 and _AS_WRITTEN.fullmatch(written)
            words.append(written.replace("’", "'") if as_written else _PLACEHOLDERS.get(spelled, spelled))
        plain.append(" ".join(words) + ' "' * bool(quoted))
    return plain
