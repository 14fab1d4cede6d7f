"""Builds and searches the lexicon: the hashes of the words in `WORD_CLASSES` and of their disguised spellings.

Each model stores its own lexicon.
"""

import re
from functools import cache
from typing import NamedTuple

import numpy as np

from threadsift.features.compiled import Array
from threadsift.features.text.tokens import IN_QUOTES, Tokens, word_hash
from threadsift.features.text.word_classes import WORD_CLASSES

_OFTEN_MASKED = ["swearing", "name-calling", "demeaning"]


class Lexicon(NamedTuple):
    """A look-up table from the hash of a spelling to the listed word that it stands for, and to that word's class."""

    spellings: Array  # The sorted hashes of the listed words and of their disguises.
    meanings: Array  # For each spelling, the hash of the listed word.
    classes: Array  # For each spelling, the number of the word's class.

    @staticmethod
    def of(arrays: dict[str, Array]) -> "Lexicon":
        """Returns the lexicon that a model's stored arrays hold."""
        return Lexicon._make(arrays[name] for name in Lexicon._fields)


@cache
def new_lexicon() -> Lexicon:
    """Builds the lexicon from the present `WORD_CLASSES`."""
    class_of_word = {}
    for class_number, class_words in enumerate(WORD_CLASSES.values(), 1):
        for word in class_words.split():
            class_of_word[word] = class_number

    rude_words: list[str] = []
    for class_name in _OFTEN_MASKED:
        rude_words += WORD_CLASSES[class_name].split()
    # A disguise that fits several words stands for the first of them, and a listed word always stands for itself.
    meanings = {}
    for word in reversed(rude_words):
        for disguise in _disguises(word):
            meanings[disguise] = word
    for word in class_of_word:
        meanings[word] = word

    entries = sorted((word_hash(spelling), word_hash(word), class_of_word[word]) for spelling, word in meanings.items())
    spellings, words, classes = np.array(entries, np.uint64).T.copy()
    return Lexicon(spellings, words, classes.astype(np.uint8))


def _disguises(word: str) -> list[str]:
    """Returns a word's disguised spellings: with asterisks for some letters, and with a prefix.

    The prefixes are for spaced-out text such as "u r a f o o l", which the tokeniser joins into "urafool".
    """
    masked = []
    for start in range(1, len(word)):
        for end in range(start + 1, len(word)):
            masked.append(word[:start] + "*" * (end - start) + word[end:])
    masked.append(word[0] + re.sub("[aeiou]", "*", word[1:-1]) + word[-1])
    # The tokeniser shortens a run of three or more equal characters to one.
    as_tokenised = [re.sub(r"\*{3,}", "*", spelling) for spelling in masked]
    prefixed = [prefix + word for prefix in ("a", "u", "ur", "ura")]
    return as_tokenised + prefixed


def look_up(tokens: Tokens, lexicon: Lexicon) -> tuple[Tokens, Array]:
    """Returns the tokens with each disguised word hashed as the plain one, and each token's class.

    The class is 0 for a word that is not listed or that is in quotation marks.
    """
    # Leaving out the last spelling keeps every index in range, even for a hash above all of them.
    entries = np.searchsorted(lexicon.spellings[:-1], tokens.word_hash)
    is_listed = lexicon.spellings[entries] == tokens.word_hash
    class_of_word = lexicon.classes[entries] * is_listed
    is_unquoted = tokens.flags & IN_QUOTES == 0
    class_of_token = class_of_word.take(tokens.word) * is_unquoted
    plain_hashes = np.where(is_listed, lexicon.meanings[entries], tokens.word_hash)
    return tokens._replace(word_hash=plain_hashes), class_of_token
