"""`Tfidf.matrix() @ weights` for comments and for their sentences at once, without building either matrix.

A term's weights lie far apart in memory, and fetching them is most of the cost, so each is fetched once.
"""

from typing import NamedTuple

import numpy as np

from threadsift.features.compiled import Array, kernel
from threadsift.features.tfidf.vectors import SHORT_TEXT, Terms

HEADS = 7  # With its IDF, a term's weights fill half a cache line.
Total = tuple[float, float, float, float, float, float, float, float]  # A squared norm, and each head's sum.
_NOTHING: Total = tuple(np.array([SHORT_TEXT, *[0] * HEADS], np.float32))
_SLOT_MASK = np.uint32(2**13 - 1)


class Scratch(NamedTuple):
    """Arrays to work on one text in. Its terms take the places from 1 on, and place 0 stands for none."""

    ids: Array
    fetched: Array  # Each term's IDF.
    counts: Array
    ends: Array  # Where each sentence's terms end.
    latest: Array  # A hash table of the terms so far: the last place with each hash,
    earlier: Array  # and for each place, the one before with the same hash.

    @staticmethod
    def of(places: int) -> "Scratch":
        ids, ends, earlier = np.zeros((3, places), np.uint32)
        fetched, counts = np.zeros(places, np.float32), np.zeros((places, 2), np.uint32)
        return Scratch(ids, fetched, counts, ends, np.zeros(_SLOT_MASK + 1, np.uint32), earlier)


def weight_table(idf: Array, heads: Array) -> Array:
    """A row for each term: its IDF, and that times each head's weight. One row is one fetch."""
    memory = np.empty((len(idf) + 1) * (1 + HEADS), np.float32)
    # Aligned, so that no row straddles two cache lines.
    table = memory[-memory.ctypes.data % 32 // 4 :][: len(idf) * (1 + HEADS)].reshape(-1, 1 + HEADS)
    table[:, 0], table[:, 1:] = idf, idf[:, None] * heads
    return table


def pooled(terms: Terms, table: Array, needed: Array) -> tuple[Array, Array]:
    """Each head's score for each text, and for each sentence. It is 0 where the text is not `needed`."""
    texts, sentences, grams = terms.tokens.text_starts, terms.sentence_starts, terms.grams
    of_word = np.zeros((len(terms.gram_length), 1 + HEADS), np.float32)
    _sum_grams(grams.indptr, grams.indices, table, of_word)
    of_word[:, 0] = terms.gram_length
    found = np.zeros((len(texts) - 1, HEADS)), np.zeros((len(sentences) - 1, HEADS))
    most = int(np.diff(texts).max(initial=1)) * terms.of_token.shape[1]
    steps, scratch = _frequency_steps(most), Scratch.of(most + 2)
    for ids, rows in (terms.of_token, table), (terms.own_word, of_word):
        _pool(texts * ids.shape[1], sentences * ids.shape[1], needed, ids.ravel(), rows, steps, scratch, *found)
    return found


def _frequency_steps(most: int) -> Array:
    """What a term's nth occurrence adds to its frequency, 1 + ln n, and to the square of that."""
    frequencies = np.append(0, 1 + np.log(np.arange(1, most + 1)))
    return np.diff(np.column_stack([frequencies, frequencies**2]), axis=0, prepend=0).astype(np.float32)


@kernel
def _sum_grams(starts: Array, grams: Array, table: Array, of_word: Array) -> None:
    for word in range(len(of_word)):
        total = _NOTHING
        for gram in grams[starts[word] : starts[word + 1]]:
            total = _added(total, table[np.uint32(gram)], (np.float32(1), np.float32(0)))
        for head in range(1, 1 + HEADS):
            of_word[word, head] = total[head]


@kernel
def _pool(
    texts: Array,
    sentences: Array,
    needed: Array,
    ids: Array,
    table: Array,
    steps: Array,
    scratch: Scratch,
    of_text: Array,
    of_sentence: Array,
) -> None:
    sentence = 0
    for text in range(len(of_text)):
        if not needed[text]:
            while sentences[sentence] < texts[text + 1]:
                sentence += 1
            continue
        first, held = sentence, 1
        while sentences[sentence] < texts[text + 1]:
            held = _collect(ids[sentences[sentence] : sentences[sentence + 1]], scratch.ids, held)
            scratch.ends[sentence - first] = held
            sentence += 1
        _fetch(scratch.ids[1:held], table, scratch.fetched[1:])
        whole, start = _NOTHING, 1
        for place in range(first, sentence):
            end = scratch.ends[place - first]
            _count(scratch, start, end)
            whole, part = _summed(table, scratch.ids[start:end], scratch.counts[start:end], steps, whole)
            _finish(part, of_sentence, place)
            start = end
        _finish(whole, of_text, text)
        for term in scratch.ids[1:held]:
            scratch.latest[term & _SLOT_MASK] = 0


@kernel
def _collect(ids: Array, found: Array, held: int) -> int:
    """Appends those that are terms. Which they are is too hard for the processor to guess, so there is no branch."""
    for term in ids:
        found[np.uint32(held)] = term
        held += term >= 0
    return held


@kernel
def _fetch(ids: Array, table: Array, fetched: Array) -> None:
    """In a loop of their own, the fetches overlap in time. Each brings a whole row into the cache."""
    for at in range(len(ids)):
        fetched[at] = table[ids[at], 0]


@kernel
def _count(scratch: Scratch, start: int, end: int) -> None:
    """For each term of a sentence, how often it has occurred so far in the text, and in the sentence."""
    ids, counts, latest, earlier = scratch.ids, scratch.counts, scratch.latest, scratch.earlier
    for at in range(np.uint32(start), np.uint32(end)):
        slot = ids[at] & _SLOT_MASK
        same = earlier[at] = latest[slot]
        while (ids[same] ^ ids[at]) * np.uint64(same):  # Until it is the same term or none, in one test.
            same = earlier[same]
        latest[slot] = at
        counts[at, 0], counts[at, 1] = counts[same, 0] + 1, counts[same, 1] * (same >= start) + 1


@kernel
def _summed(table: Array, ids: Array, counts: Array, steps: Array, whole: Total) -> tuple[Total, Total]:
    """The text's total with this sentence added, and the sentence's own."""
    part = _NOTHING
    for at in range(len(ids)):
        row = table[ids[at]]
        whole, part = _added(whole, row, steps[counts[at, 0]]), _added(part, row, steps[counts[at, 1]])
    return whole, part


@kernel
def _added(total: Total, row: Array, step: Array | tuple[np.float32, np.float32]) -> Total:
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
def _finish(total: Total, found: Array, row: int) -> None:
    scale = 1 / np.sqrt(total[0])
    for head in range(HEADS):
        found[row, head] += total[1 + head] * scale
