"""Hashes tokens into the terms of the `fast` recipe: words, word pairs, patterns of classes and character n-grams.

A term is the index of a column of the TF-IDF matrix. A class is a group of words in `word_classes.py`, such as
"violence" or "you".
"""

import numpy as np

from threadsift.features.compiled import Array, kernel
from threadsift.features.text.tokens import IN_QUOTES, OPENS_SENTENCE, Tokens
from threadsift.features.text.word_classes import NOBODY

TERM_BITS = 20
TERMS = 1 << TERM_BITS
SHORTEST_GRAM = 3
LONGEST_GRAM = 5
PERSON_REACH = 7  # This many tokens after a pronoun count as being about that person.
NO_TERM = -1

# The kinds of term. The kind is mixed into the hash, so the same word gives a different term for each kind.
WORD, PAIR, PERSON_AND_WORD, QUOTED_WORD, GRAM, CLASS_PATTERN = range(1, 7)


def topics(tokens: Tokens, person: Array) -> Array:
    """Returns whom each token is about: the class of the sentence's latest pronoun within `PERSON_REACH`, or `NOBODY`.

    `person` holds each token's class if that is a class of pronouns, such as `YOU`, and else `NOBODY`.
    """
    about = np.empty_like(person)
    _fill_topics(tokens.flags, person, about)
    return about


def word_terms(tokens: Tokens, about: Array, classes: Array) -> Array:
    """Returns five terms for each token, with `NO_TERM` where one does not apply.

    The first three are the word, the word with the one before, and the word with the person that it is about. The
    third tells "you are an idiot" from "I am an idiot". A quoted word has only the first, hashed as another kind.

    The other two are for a word that has a class. They are the patterns of the last two and the last three classes in
    its sentence, such as intent, violence, you.
    """
    terms = np.empty((len(tokens.word), 5), np.int32)
    _fill_word_terms(tokens.word, tokens.flags, tokens.word_hash, about, terms)
    _fill_class_terms(tokens.flags, classes, terms[:, 3:])
    return terms


def gram_terms(tokens: Tokens) -> tuple[Array, Array]:
    """Returns the character n-grams of the distinct words: where each word's terms start, and the terms.

    Each word is read with a space at both ends.
    """
    starts = np.zeros(len(tokens.word_hash) + 1, np.int64)
    terms = np.empty((LONGEST_GRAM - SHORTEST_GRAM + 1) * len(tokens.letters), np.int32)
    _fill_gram_terms(tokens.word_starts, tokens.letters, starts, terms)
    return starts, terms[: starts[-1]]


@kernel
def _hash_term(kind: int, first: np.uint64, second: np.uint64) -> int:
    """Mixes a kind of term and two hashes into a term below `TERMS`."""
    mixed = (first + np.uint64(kind)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(32) ^ second) * np.uint64(0xD6E8FEB86659FD93)
    return np.int64(mixed >> np.uint64(64 - TERM_BITS))  # type: ignore[return-value]


@kernel
def _fill_topics(flags: Array, person: Array, about: Array) -> None:
    """Computes `topics`, writing the class of the pronoun that each token follows into `about`."""
    last_person = NOBODY
    reach_end = 0
    for token in range(len(flags)):
        if flags[token] & OPENS_SENTENCE or token > reach_end:
            last_person = NOBODY
        about[token] = last_person
        if person[token] != NOBODY:
            last_person = person[token]
            reach_end = token + PERSON_REACH


@kernel
def _fill_word_terms(words: Array, flags: Array, hashes: Array, about: Array, terms: Array) -> None:
    """Writes the first three columns of `word_terms`: the word, the word pair, and the word with its person."""
    nothing = np.uint64(0)
    previous = np.uint64(0)
    for token in range(len(words)):
        word = hashes[words[token]]
        if flags[token] & OPENS_SENTENCE:
            previous = nothing
        if flags[token] & IN_QUOTES:
            terms[token, 0] = _hash_term(QUOTED_WORD, nothing, word)
            terms[token, 1] = NO_TERM
            terms[token, 2] = NO_TERM
            previous = np.uint64(QUOTED_WORD)
            continue
        terms[token, 0] = _hash_term(WORD, nothing, word)
        terms[token, 1] = _hash_term(PAIR, previous, word)
        terms[token, 2] = _hash_term(PERSON_AND_WORD, np.uint64(8 * about[token]), word) if about[token] else NO_TERM
        previous = word


@kernel
def _fill_class_terms(flags: Array, classes: Array, terms: Array) -> None:
    """Writes the last two columns of `word_terms`: the patterns of the last two and the last three classes."""
    recent = 0  # The sentence's last three classes, one in each byte.
    for token in range(len(flags)):
        if flags[token] & OPENS_SENTENCE:
            recent = 0
        terms[token, 0] = NO_TERM
        terms[token, 1] = NO_TERM
        if classes[token]:
            recent = (recent << 8 | classes[token]) & 0xFFFFFF
            terms[token, 0] = _hash_term(CLASS_PATTERN, np.uint64(0), np.uint64(recent & 0xFFFF))
            terms[token, 1] = _hash_term(CLASS_PATTERN, np.uint64(8), np.uint64(recent))


@kernel
def _fill_gram_terms(word_starts: Array, letters: Array, starts: Array, terms: Array) -> None:
    """Computes `gram_terms`, writing each word's n-grams into `terms` and where they end into `starts[word + 1]`."""
    count = 0
    for word in range(len(word_starts) - 1):
        first = word_starts[word]
        end = word_starts[word + 1]
        for start in range(first - 1, end):  # The positions just outside the word read as spaces.
            value = np.uint64(0)
            for at in range(start, min(start + LONGEST_GRAM, end + 1)):
                value = value * np.uint64(0x100000001B3) + np.uint64(letters[at] if first <= at < end else ord(" "))
                if at - start + 1 >= SHORTEST_GRAM:
                    terms[count] = _hash_term(GRAM, np.uint64(0), value)
                    count += 1
        starts[word + 1] = count
