"""Chooses the sentences of a long comment that the transformer encoder reads."""

from typing import NamedTuple

import numpy as np

from threadsift.features.compiled import Array, allocating_kernel
from threadsift.features.text.tokens import OPENS_SENTENCE, Tokens


class Excerpt(NamedTuple):
    """An instance says how much of a comment the encoder reads.

    A sentence's suspicion is the most that its words add to the log odds of any of `fast`'s linear models.
    """

    # Sentences are taken, the most suspect first, until the next would exceed this many tokens. At least one is taken.
    most_tokens: int
    # A sentence with at least this suspicion is always taken, so that rude but harmless ones cannot displace an attack.
    always_from: float = np.inf


def most_suspect(tokens: Tokens, by_sentence: Array, texts: Array, excerpt: Excerpt) -> Array:
    """Returns a mask of the tokens to read, in the texts that the mask `texts` selects.

    `by_sentence` comes from `Fast.score_with_sentences`. It has a row for each sentence and a column for each of the
    linear models.
    """
    sentence_starts = np.append(np.flatnonzero(tokens.flags & OPENS_SENTENCE), len(tokens.flags))
    lengths = np.diff(sentence_starts)
    first_sentences = np.searchsorted(sentence_starts, tokens.text_starts)
    chosen = _choose_sentences(
        np.flatnonzero(texts), first_sentences, lengths, by_sentence, excerpt.most_tokens, excerpt.always_from
    )
    return np.repeat(chosen, lengths)


@allocating_kernel
def _choose_sentences(
    texts: Array, first_sentences: Array, lengths: Array, by_sentence: Array, most_tokens: int, always_from: float
) -> Array:
    """Returns a mask of the sentences to read. `texts` are indices, and `lengths` has each sentence's token count."""
    chosen = np.zeros(len(lengths), np.bool_)
    for text in texts:
        first = first_sentences[text]
        end = first_sentences[text + 1]
        suspicion = np.array([by_sentence[sentence].max() for sentence in range(first, end)])
        tokens_taken = 0
        for position in np.argsort(-suspicion, kind="mergesort"):
            length = lengths[first + position]
            if tokens_taken and tokens_taken + length > most_tokens and suspicion[position] < always_from:
                break
            chosen[first + position] = True
            tokens_taken += length
    return chosen
