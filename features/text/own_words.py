"""Turns comments into the tokens that every model reads: the author's own words, without markup or disguises."""

import pyarrow as pa

from threadsift.features.compiled import Array
from threadsift.features.text.joined_words import split_joined
from threadsift.features.text.markup import without_markup
from threadsift.features.text.tokeniser import tokenise
from threadsift.features.text.tokens import Tokens


def own_tokens(texts: pa.Array | pa.ChunkedArray, folding: Array, quoted: Array | bool = False) -> Tokens:
    """Returns the tokens of each author's own words. Where `quoted` is true, those of quotations and code instead."""
    return split_joined(tokenise(without_markup(texts), folding, quoted))
