"""Tells common words from names, by the vocabulary that the bundled model learned from real comments."""

from functools import cache
from importlib import resources

import numpy as np

from threadsift.features.text.tokens import word_hash


def is_common_word(word: str) -> bool:
    """Returns whether a word is all letters and, in lower case, in the bundled model's vocabulary."""
    return word.isalpha() and word_hash(word.lower()) in _vocabulary()


@cache
def _vocabulary() -> frozenset[int]:
    """Returns the hashes of the words that the bundled model knows.

    It reads only that array, because loading the whole model takes longer than a small report does.
    """
    with (resources.files("threadsift") / "model/bundled/fast/arrays.npz").open("rb") as file:
        return frozenset(np.load(file)["reader.words"].tolist())
