"""Scores comments and their sentences with several linear models at once. Each model is called a head.

The result equals `Tfidf.matrix() @ weights`, but neither the comments' nor the sentences' matrix is built. The terms'
weights lie far apart in memory, and fetching them is most of the cost, so each is fetched once.
"""

from typing import NamedTuple

import numpy as np

from threadsift.features.compiled import Array, kernel
from threadsift.features.tfidf.vectors import SHORT_TEXT, Terms

HEADS = 7  # With its IDF, a term's weights fill half a cache line.
# The running sums of a text or sentence: its squared norm, then the weighted sum for each head.
Total = tuple[float, float, float, float, float, float, float, float]
# The squared norm starts at `SHORT_TEXT`, as it does in `vectors.unit_rows`.
_EMPTY_TOTAL: Total = tuple(np.array([SHORT_TEXT, *[0] * HEADS], np.float32))
_BUCKET_MASK = np.uint32(2**13 - 1)  # These bits of a term pick its bucket in the hash table `Scratch.latest`.


class Scratch(NamedTuple):
    """The working arrays for scoring one text. Its terms take the positions from 1 on, and 0 stands for none."""

    ids: Array  # The text's terms, in order.
    fetched: Array  # Each term's IDF. Nothing reads it: see `_prefetch_rows`.
    counts: Array  # How often each term has occurred so far in the text, and in its sentence.
    ends: Array  # Where each sentence's terms end.
    latest: Array  # A chained hash table of the terms so far, which holds the last position with each hash.
    earlier: Array  # The table's chains: for each position, the one before it with the same hash.

    @staticmethod
    def of(size: int) -> "Scratch":
        """Returns zeroed arrays with `size` positions."""
        ids, ends, earlier = np.zeros((3, size), np.uint32)
        fetched = np.zeros(size, np.float32)
        counts = np.zeros((size, 2), np.uint32)
        latest = np.zeros(_BUCKET_MASK + 1, np.uint32)
        return Scratch(ids, fetched, counts, ends, latest, earlier)


def weight_table(idf: Array, heads: Array) -> Array:
    """Returns a row for each term: its IDF, then the IDF times each head's weight. A row is one fetch from memory."""
    memory = np.empty((len(idf) + 1) * (1 + HEADS), np.float32)
    # The table starts on a multiple of 32 bytes, so that no row straddles two cache lines.
    start = -memory.ctypes.data % 32 // 4
    table = memory[start : start + len(idf) * (1 + HEADS)].reshape(-1, 1 + HEADS)
    table[:, 0] = idf
    table[:, 1:] = idf[:, None] * heads
    return table


def pooled(terms: Terms, table: Array, needed: Array) -> tuple[Array, Array]:
    """Returns each head's score for each text, and for each sentence. Scores are 0 where the text is not `needed`.

    `table` comes from `weight_table`.
    """
    text_starts = terms.tokens.text_starts
    sentence_starts = terms.sentence_starts
    # This is a table like `table` with a row for each distinct word, which sums up the word's character n-grams.
    word_table = np.zeros((len(terms.gram_length), 1 + HEADS), np.float32)
    _sum_grams(terms.grams.indptr, terms.grams.indices, table, word_table)
    word_table[:, 0] = terms.gram_length

    text_scores = np.zeros((len(text_starts) - 1, HEADS))
    sentence_scores = np.zeros((len(sentence_starts) - 1, HEADS))
    most_terms = int(np.diff(text_starts).max(initial=1)) * terms.of_token.shape[1]
    steps = _frequency_steps(most_terms)
    scratch = Scratch.of(most_terms + 2)
    # Word terms and character n-grams are normalised separately, so each kind takes a pass of its own.
    for ids, weights in (terms.of_token, table), (terms.own_word, word_table):
        ids_per_token = ids.shape[1]
        _add_scores(
            text_starts * ids_per_token,
            sentence_starts * ids_per_token,
            needed,
            ids.ravel(),
            weights,
            steps,
            scratch,
            text_scores,
            sentence_scores,
        )
    return text_scores, sentence_scores


def _frequency_steps(most: int) -> Array:
    """Returns, in row n, what a term's nth occurrence adds to its frequency 1 + ln n, and to the square of that."""
    frequencies = np.append(0, 1 + np.log(np.arange(1, most + 1)))
    return np.diff(np.column_stack([frequencies, frequencies**2]), axis=0, prepend=0).astype(np.float32)


@kernel
def _sum_grams(starts: Array, grams: Array, table: Array, word_table: Array) -> None:
    """Writes each head's sum over each word's character n-grams into `word_table`."""
    for word in range(len(word_table)):
        total = _EMPTY_TOTAL
        for gram in grams[starts[word] : starts[word + 1]]:
            total = _add_row(total, table[np.uint32(gram)], (np.float32(1), np.float32(0)))
        for head in range(1, 1 + HEADS):
            word_table[word, head] = total[head]


@kernel
def _add_scores(
    text_starts: Array,
    sentence_starts: Array,
    needed: Array,
    ids: Array,
    table: Array,
    steps: Array,
    scratch: Scratch,
    text_scores: Array,
    sentence_scores: Array,
) -> None:
    """Adds what the terms `ids` contribute to the scores of each needed text and of its sentences.

    `text_starts` and `sentence_starts` are offsets into `ids`, and `steps` comes from `_frequency_steps`.
    """
    sentence = 0
    for text in range(len(text_scores)):
        if not needed[text]:
            while sentence_starts[sentence] < text_starts[text + 1]:
                sentence += 1
            continue
        first_sentence = sentence
        terms_end = 1
        while sentence_starts[sentence] < text_starts[text + 1]:
            terms_end = _append_terms(
                ids[sentence_starts[sentence] : sentence_starts[sentence + 1]], scratch.ids, terms_end
            )
            scratch.ends[sentence - first_sentence] = terms_end
            sentence += 1
        _prefetch_rows(scratch.ids[1:terms_end], table, scratch.fetched[1:])
        text_total = _EMPTY_TOTAL
        start = 1
        for current in range(first_sentence, sentence):
            end = scratch.ends[current - first_sentence]
            _count_occurrences(scratch, start, end)
            text_total, sentence_total = _sum_sentence(
                table, scratch.ids[start:end], scratch.counts[start:end], steps, text_total
            )
            _add_normalised(sentence_total, sentence_scores, current)
            start = end
        _add_normalised(text_total, text_scores, text)
        for term in scratch.ids[1:terms_end]:  # This empties the hash table for the next text.
            scratch.latest[term & _BUCKET_MASK] = 0


@kernel
def _append_terms(ids: Array, collected: Array, end: int) -> int:
    """Appends the `ids` that are not `NO_TERM` to `collected` at `end`, and returns the new end.

    The loop has no branch, because the processor could not predict it.
    """
    for term in ids:
        collected[np.uint32(end)] = term
        end += term >= 0
    return end


@kernel
def _prefetch_rows(ids: Array, table: Array, fetched: Array) -> None:
    """Reads each term's IDF, which brings its whole row into the cache. In a loop of their own, the reads overlap."""
    for at in range(len(ids)):
        fetched[at] = table[ids[at], 0]


@kernel
def _count_occurrences(scratch: Scratch, start: int, end: int) -> None:
    """Counts how often each term of a sentence has occurred so far in the text, and in the sentence."""
    ids = scratch.ids
    counts = scratch.counts
    latest = scratch.latest
    earlier = scratch.earlier
    for at in range(np.uint32(start), np.uint32(end)):
        bucket = ids[at] & _BUCKET_MASK
        match = latest[bucket]
        earlier[at] = match
        # This follows the chain until it finds the same term or ends. The product tests both at once.
        while (ids[match] ^ ids[at]) * np.uint64(match):
            match = earlier[match]
        latest[bucket] = at
        counts[at, 0] = counts[match, 0] + 1
        counts[at, 1] = counts[match, 1] * (match >= start) + 1


@kernel
def _sum_sentence(table: Array, ids: Array, counts: Array, steps: Array, text_total: Total) -> tuple[Total, Total]:
    """Returns the text's total with this sentence added, and the sentence's own total."""
    sentence_total = _EMPTY_TOTAL
    for at in range(len(ids)):
        row = table[ids[at]]
        text_total = _add_row(text_total, row, steps[counts[at, 0]])
        sentence_total = _add_row(sentence_total, row, steps[counts[at, 1]])
    return text_total, sentence_total


@kernel
def _add_row(total: Total, row: Array, step: Array | tuple[np.float32, np.float32]) -> Total:
    """Returns the total plus one occurrence of a term, given its `row` of weights and a row of `_frequency_steps`."""
    return (
        total[0] + step[1] * row[0] * row[0],
        total[1] + step[0] * row[1],
        total[2] + step[0] * row[2],
        total[3] + step[0] * row[3],
        total[4] + step[0] * row[4],
        total[5] + step[0] * row[5],
        total[6] + step[0] * row[6],
        total[7] + step[0] * row[7],
    )


@kernel
def _add_normalised(total: Total, scores: Array, row: int) -> None:
    """Divides each head's sum by the norm, and adds it to `scores[row]`."""
    scale = 1 / np.sqrt(total[0])
    for head in range(HEADS):
        scores[row, head] += total[1 + head] * scale
