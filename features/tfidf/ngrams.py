"""Hashes tokens into the terms of the `fast` recipe: words, word pairs and character n-grams."""

import numpy as np

from threadsift.features.compiled import Array, kernel
from threadsift.features.text.tokens import IN_QUOTES, OPENS_SENTENCE, Tokens
from threadsift.features.text.word_classes import NOBODY

TERM_BITS = 20
TERMS = 1 << TERM_BITS
SHORTEST_GRAM, LONGEST_GRAM = 3, 5
PERSON_REACH = 7  # How many tokens a pronoun colours after it.
NO_TERM = -1

# Each kind of term hashes apart from the others.
WORD, PAIR, PERSON_AND_WORD, QUOTED_WORD, GRAM, CLASS_PATTERN = range(1, 7)


def topics(tokens: Tokens, person: Array) -> Array:
    """For each token, the person last pointed at, if that was lately and in the same sentence."""
    about = np.empty_like(person)
    _topics(tokens.flags, person, about)
    return about


def word_terms(tokens: Tokens, about: Array, classes: Array) -> Array:
    """For each token: the word; the word with the one before; and the word with the person that it is about.

    The third tells "you are an idiot" from "I am an idiot". A quoted word is one term of another kind. A word of a
    class also ends patterns of the last two and three classes in its sentence, such as intent, violence, you.
    """
    terms = np.empty((len(tokens.word), 5), np.int32)
    _word_terms(tokens.word, tokens.flags, tokens.word_hash, about, terms)
    _class_terms(tokens.flags, classes, terms[:, 3:])
    return terms


def gram_terms(tokens: Tokens) -> tuple[Array, Array]:
    """The character n-grams of each distinct word with a space at both ends: where each word's start, and the terms."""
    starts = np.zeros(len(tokens.word_hash) + 1, np.int64)
    terms = np.empty((LONGEST_GRAM - SHORTEST_GRAM + 1) * len(tokens.letters), np.int32)
    _gram_terms(tokens.word_starts, tokens.letters, starts, terms)
    return starts, terms[: starts[-1]]


@kernel
def _term(kind: int, first: np.uint64, second: np.uint64) -> int:
    mixed = (first + np.uint64(kind)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(32) ^ second) * np.uint64(0xD6E8FEB86659FD93)
    return np.int64(mixed >> np.uint64(64 - TERM_BITS))  # type: ignore[return-value]


@kernel
def _topics(flags: Array, person: Array, about: Array) -> None:
    last, until = NOBODY, 0
    for token in range(len(flags)):
        if flags[token] & OPENS_SENTENCE or token > until:
            last = NOBODY
        about[token] = last
        if person[token] != NOBODY:
            last, until = person[token], token + PERSON_REACH


@kernel
def _word_terms(words: Array, flags: Array, hashes: Array, about: Array, terms: Array) -> None:
    nothing = previous = np.uint64(0)
    for token in range(len(words)):
        word = hashes[words[token]]
        if flags[token] & OPENS_SENTENCE:
            previous = nothing
        if flags[token] & IN_QUOTES:
            terms[token, 0], terms[token, 1], terms[token, 2] = _term(QUOTED_WORD, nothing, word), NO_TERM, NO_TERM
            previous = np.uint64(QUOTED_WORD)
            continue
        terms[token, 0], terms[token, 1] = _term(WORD, nothing, word), _term(PAIR, previous, word)
        terms[token, 2] = _term(PERSON_AND_WORD, np.uint64(8 * about[token]), word) if about[token] else NO_TERM
        previous = word


@kernel
def _class_terms(flags: Array, classes: Array, terms: Array) -> None:
    recent = 0  # A byte for each class.
    for token in range(len(flags)):
        if flags[token] & OPENS_SENTENCE:
            recent = 0
        terms[token, 0] = terms[token, 1] = NO_TERM
        if classes[token]:
            recent = (recent << 8 | classes[token]) & 0xFFFFFF
            terms[token, 0] = _term(CLASS_PATTERN, np.uint64(0), np.uint64(recent & 0xFFFF))
            terms[token, 1] = _term(CLASS_PATTERN, np.uint64(8), np.uint64(recent))


@kernel
def _gram_terms(word_starts: Array, letters: Array, starts: Array, terms: Array) -> None:
    count = 0
    for word in range(len(word_starts) - 1):
        first, last = word_starts[word], word_starts[word + 1]
        for start in range(first - 1, last):
            value = np.uint64(0)
            for at in range(start, min(start + LONGEST_GRAM, last + 1)):
                value = value * np.uint64(0x100000001B3) + np.uint64(letters[at] if first <= at < last else ord(" "))
                if at - start + 1 >= SHORTEST_GRAM:
                    terms[count] = _term(GRAM, np.uint64(0), value)
                    count += 1
        starts[word + 1] = count
