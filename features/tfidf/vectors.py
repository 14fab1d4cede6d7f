"""Builds sublinear TF-IDF vectors over hashed terms, for whole comments or for their sentences."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from threadsift.features.compiled import Array, kernel
from threadsift.features.context.similarity import SCALE, Vectors
from threadsift.features.text.lexicon import Lexicon, look_up
from threadsift.features.text.tokens import IN_QUOTES, OPENS_SENTENCE, Tokens
from threadsift.features.text.word_classes import DEMEANING, NAME_CALLING, NEGATION, OTHERS, REPORT
from threadsift.features.tfidf.ngrams import NO_TERM, TERMS, gram_terms, topics, word_terms

# Added to a row's squared norm, so that the few terms of a very short text don't each weigh as much as a whole text.
SHORT_TEXT = 500.0


def inverse_frequencies(texts_with_term: Array, texts: int) -> Array:
    """Returns each term's IDF, smoothed as in scikit-learn. A term that no text held counts as much as the rarest."""
    return np.asarray(np.log((1 + texts) / (1 + np.maximum(texts_with_term, 1))) + 1)


@dataclass(frozen=True)
class Tfidf:
    """A TF-IDF matrix with a row for each text or sentence, kept in factors: `words + spellings @ grams`.

    Each distinct word's character n-grams are thus hashed and weighed once a batch, however often it occurs. The word
    terms have unit length, and so do the n-grams, taking different words' n-grams as distinct.
    """

    words: csr_array  # Each row's word terms.
    spellings: csr_array  # Each row's weight for each distinct word.
    grams: csr_array  # Each distinct word's character n-grams.

    def matrix(self) -> csr_array:
        """Multiplies the factors out, and returns the whole matrix with a column for each term."""
        return self.words + self.spellings @ self.grams

    def dot(self, weights: Array, of_word: Array) -> Array:
        """Returns `matrix() @ weights`, given `of_word = grams @ weights`."""
        return np.asarray(self.words @ weights + self.spellings @ of_word)


class Terms:
    """The hashed terms of a batch of texts, with what the lexicon says of each token."""

    def __init__(self, tokens: Tokens, lexicon: Lexicon, idf: Array) -> None:
        tokens, classes = look_up(tokens, lexicon)
        self.tokens = tokens
        self.idf = idf
        self.sentence_starts = np.append(np.flatnonzero(tokens.flags & OPENS_SENTENCE != 0), len(tokens.flags))

        # These have an entry for each token. The classes up to `OTHERS` are the pronouns.
        self.person = classes * (classes <= OTHERS)  # A pronoun's class, or 0 for any other token.
        self.is_insult = (classes == NAME_CALLING) | (classes == DEMEANING)
        self.negates = (classes == NEGATION) | (classes == REPORT)
        self.about = topics(tokens, self.person)  # The class of the pronoun that the token follows, or 0.
        self.of_token = word_terms(tokens, self.about, classes)  # A row of terms, such as the word and the word pair.
        # This is the token's index in the word list, or `NO_TERM` if the token is in quotation marks.
        self.own_word = np.where(tokens.flags & IN_QUOTES, NO_TERM, tokens.word).astype(np.int32, copy=False)[:, None]

        # These have an entry for each distinct word: its character n-grams weighted by IDF, and their Euclidean norm.
        starts, terms = gram_terms(tokens)
        self.grams = csr_array((idf.take(terms), terms, starts.astype(np.int32)), shape=(len(starts) - 1, TERMS))
        self.gram_length = np.sqrt(np.add.reduceat(self.grams.data**2, starts[:-1]))

    def tfidf(self, starts: Array) -> Tfidf:
        """Returns the TF-IDF matrix. `starts` holds the first token of each row, and one more entry for the end."""
        words = unit_rows(starts, self.of_token, self.idf, self.idf)
        spellings = unit_rows(starts, self.own_word, np.ones_like(self.gram_length), self.gram_length)
        return Tfidf(words, spellings, self.grams)

    def word_vectors(self) -> Vectors:
        """Returns each text's TF-IDF vector of single words alone, for comparing what texts are about."""
        rows = unit_rows(self.tokens.text_starts, self.of_token[:, :1], self.idf, self.idf)
        return Vectors(rows.indptr, rows.indices, np.rint(rows.data * SCALE))


def distinct_terms(texts: pa.Array, tokenise: Callable[[pa.Array], Tokens], lexicon: Lexicon) -> pa.Array:
    """Returns each text's distinct terms in one flat array, for counting document frequencies."""
    terms = Terms(tokenise(texts), lexicon, np.ones(TERMS, np.float32))
    return pa.array(terms.tfidf(terms.tokens.text_starts).matrix().indices, pa.int32())


def unit_rows(starts: Array, terms: Array, weight: Array, length: Array) -> csr_array:
    """Returns a normalised sparse row for each stretch of tokens, with (1 + ln count) * `weight` for each term.

    `starts` holds each stretch's first token, and `terms` a row of terms for each token, negative for none. Each row of
    the result is divided by its norm, to which a term contributes (1 + ln count) * `length`.
    """
    row_starts = np.zeros(len(starts), np.int32)
    columns = np.empty(terms.size, np.int32)
    values = np.empty(terms.size, np.float32)
    last_entry = np.zeros(len(weight), np.int32)
    _fill_unit_rows(starts * terms.shape[1], terms.ravel(), weight, length, last_entry, row_starts, columns, values)
    used = row_starts[-1]
    return csr_array((values[:used], columns[:used], row_starts), shape=(len(starts) - 1, len(weight)))


@kernel
def _fill_unit_rows(
    starts: Array,
    terms: Array,
    weight: Array,
    length: Array,
    last_entry: Array,
    row_starts: Array,
    columns: Array,
    values: Array,
) -> None:
    """Fills the three arrays of a CSR matrix. `last_entry` holds one more than where each term was last written."""
    used = 0
    for row in range(len(starts) - 1):
        first = used
        squared_norm = SHORT_TEXT
        for at in range(starts[row], starts[row + 1]):
            term = terms[at]
            if term < 0:
                continue
            if last_entry[term] > first:  # The term has an entry in this row already.
                values[last_entry[term] - 1] += 1
            else:
                columns[used] = term
                values[used] = 1
                last_entry[term] = used + 1
                used += 1
        for at in range(first, used):
            frequency = 1.0 if values[at] == 1 else 1 + np.log(np.float64(values[at]))
            squared_norm += (frequency * length[columns[at]]) ** 2
            values[at] = frequency * weight[columns[at]]
        scale = 1 / np.sqrt(squared_norm)
        for at in range(first, used):
            values[at] *= scale
        row_starts[row + 1] = used
