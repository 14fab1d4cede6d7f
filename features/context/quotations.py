"""Tells whether a comment's quotations are somebody else's words, or only formatted as if they were."""

from functools import cache, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array

from threadsift.features.compiled import Array
from threadsift.features.text.language import NO_WORD, scripts_of
from threadsift.features.text.tokens import OPENS_SENTENCE, Tokens
from threadsift.features.tfidf.ngrams import TERMS, word_terms

PHRASE_LENGTH = 3  # A quotation repeats a comment if they share this many words in a row, or a whole shorter sentence.


class Disowning(NamedTuple):
    """A logistic regression that tells whether a comment's own words disown its quotation.

    They do if they object to the quotation, report it or answer it.
    """

    terms: Array  # The columns of `reply_features` that have a weight.
    weights: Array
    intercept: Array

    def disowns(self, own_words: Tokens) -> Array:
        """Returns whether each comment disowns its quotation, given the tokens outside the quotation."""
        weights = np.zeros(TERMS + 1, self.weights.dtype)
        weights[self.terms] = self.weights
        return np.asarray(reply_features(own_words) @ weights + self.intercept > 0)


def reply_features(tokens: Tokens) -> coo_array:
    """Returns a sparse matrix with a row for each text.

    The first `TERMS` columns count its hashed words and word pairs, divided by the square root of its number of tokens.
    The last column is log(1 + that number).
    """
    no_classes = np.zeros(len(tokens.word), np.uint8)
    # Each token has two entries: its word, and its pair with the word before. A negative entry means no term.
    terms = word_terms(tokens, no_classes, no_classes)[:, :2].ravel()
    lengths = np.diff(tokens.text_starts)
    texts = np.arange(len(lengths))
    text_of_term = np.repeat(texts, 2 * lengths)[terms >= 0]
    values = np.append(1 / np.sqrt(lengths[text_of_term]), np.log1p(lengths))
    columns = np.append(terms[terms >= 0], np.full(len(texts), TERMS))
    return coo_array((values, (np.append(text_of_term, texts), columns)), shape=(len(texts), TERMS + 1))


def said_before(quotations: Tokens, earlier: Tokens) -> Array:
    """Returns a mask of the quoted tokens that repeat an earlier comment.

    `earlier` holds the same number of texts for each text of `quotations`, in the same order.
    """
    is_repeated = np.zeros(len(quotations.word), bool)
    is_quoted_word = scripts_of(quotations)[quotations.word] != NO_WORD
    is_earlier_word = scripts_of(earlier)[earlier.word] != NO_WORD
    earlier_per_text = len(earlier.may_quote) // len(quotations.may_quote)  # `may_quote` has an entry for each text.
    for text, (start, end) in enumerate(pairwise(quotations.text_starts)):
        span = slice(earlier.text_starts[text * earlier_per_text], earlier.text_starts[(text + 1) * earlier_per_text])
        earlier_words = earlier.word_hash[earlier.word[span][is_earlier_word[span]]].tolist()
        phrases_of_length = cache(partial(_phrases, earlier_words))
        sentence_starts = start + np.flatnonzero(quotations.flags[start:end] & OPENS_SENTENCE)
        for sentence_start, sentence_end in pairwise([*sentence_starts, end]):
            word_tokens = sentence_start + np.flatnonzero(is_quoted_word[sentence_start:sentence_end])
            words = quotations.word_hash[quotations.word[word_tokens]].tolist()
            length = min(PHRASE_LENGTH, len(words))
            for at in range(len(words) - length + 1):
                if tuple(words[at : at + length]) in phrases_of_length(length):
                    is_repeated[word_tokens[at : at + length]] = True
            # If all of a sentence's words are repeated, its punctuation and emoji count as repeated too.
            if len(word_tokens) and is_repeated[word_tokens].all():
                is_repeated[sentence_start:sentence_end] = True
    return is_repeated


def _phrases(words: list[int], length: int) -> set[tuple[int, ...]]:
    """Returns every run of `length` words."""
    return set(zip(*(words[offset:] for offset in range(length)), strict=False))
