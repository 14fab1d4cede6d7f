"""Splits abuse that was written without spaces, such as "shutupmoron", into its words.

A "listed" word is one in `word_classes.py`. The "word list" is the table of distinct words in a `Tokens`.
"""

from functools import cache
from itertools import pairwise

import numpy as np

from threadsift.features.compiled import Array, allocating_kernel
from threadsift.features.text.tokens import LONGEST_WORD, OPENS_SENTENCE, Tokens, word_hash
from threadsift.features.text.word_classes import LINKING_WORDS, WORD_CLASSES

# With lower limits than these, ordinary words would split: "assassin" is not "ass ass in".
SHORTEST_JOINED = 7  # The fewest letters in a word that is split.
SHORTEST_RUDE = 4  # The fewest letters in a piece that counts as rude.
_RUDE_CLASSES = ["name-calling", "demeaning", "swearing", "dismissal", "violence"]
# The kinds of word that can end at a node of the trie.
_LISTED = 1
_RUDE = 2

_Piece = tuple[int, int, int]  # A piece's index in the word list, and its start and end within the joined word.


def split_joined(tokens: Tokens) -> Tokens:
    """Returns the tokens with each joined word replaced by its pieces.

    A word is split if it consists wholly of listed words, and one of them is rude.
    """
    cuts = _find_cuts(tokens.word_starts, tokens.letters, *_trie())
    if not cuts.any():
        return tokens
    pieces_of_word, new_words = _cut_into_pieces(tokens, cuts)
    joined_tokens = np.flatnonzero(cuts.astype(bool).take(tokens.word))
    return _with_new_words(_with_pieces(tokens, joined_tokens, pieces_of_word), new_words)


def _cut_into_pieces(tokens: Tokens, cuts: Array) -> tuple[dict[int, list[_Piece]], list[str]]:
    """Returns the pieces of each joined word, and the spellings that they add to the end of the word list.

    A piece gets a new entry even if the list has that word already, so that no result depends on the other texts.
    """
    new_words: dict[str, int] = {}
    pieces_of_word: dict[int, list[_Piece]] = {}
    for word in np.flatnonzero(cuts).tolist():
        spelling = "".join(map(chr, tokens.letters[tokens.word_starts[word] : tokens.word_starts[word + 1]]))
        piece_ends = [at + 1 for at in range(len(spelling)) if cuts[word] >> at & 1]
        pieces_of_word[word] = []
        for start, end in pairwise([0, *piece_ends]):
            new_word = len(tokens.word_hash) + new_words.setdefault(spelling[start:end], len(new_words))
            pieces_of_word[word].append((new_word, start, end))
    return pieces_of_word, list(new_words)


def _with_pieces(tokens: Tokens, joined_tokens: Array, pieces_of_word: dict[int, list[_Piece]]) -> Tokens:
    """Replaces each joined token by its first piece, and inserts the other pieces after it."""
    piece_rows = []
    for joined_token in joined_tokens:
        for piece in pieces_of_word[tokens.word[joined_token]]:
            piece_rows.append((joined_token, *piece))
    # These four arrays have an entry for each piece of each joined token.
    token, word, start, end = np.array(piece_rows).T
    is_first = start == 0
    insert_before = token[~is_first] + 1
    # Where each joined token ends up, once the pieces of earlier ones are inserted.
    first_positions = joined_tokens + np.searchsorted(insert_before, joined_tokens, side="right")

    def spliced(column: Array, piece_values: Array) -> Array:
        result: Array = np.insert(column, insert_before, piece_values[~is_first])
        result[first_positions] = piece_values[is_first]
        return result

    flags = np.where(is_first, tokens.flags[token], tokens.flags[token] & ~np.uint8(OPENS_SENTENCE))
    return tokens._replace(
        text_starts=tokens.text_starts + np.searchsorted(insert_before, tokens.text_starts, side="right"),
        word=spliced(tokens.word, word),
        start=spliced(tokens.start, tokens.start[token] + start),
        end=spliced(tokens.end, tokens.start[token] + end),
        flags=spliced(tokens.flags, flags),
    )


def _with_new_words(tokens: Tokens, new_words: list[str]) -> Tokens:
    """Appends words to the word list."""
    hashes = np.array([word_hash(word) for word in new_words], np.uint64)
    ends = tokens.word_starts[-1] + np.cumsum([len(word) for word in new_words])
    letters = np.array([ord(char) for char in "".join(new_words)], np.int32)
    return tokens._replace(
        word_hash=np.append(tokens.word_hash, hashes),
        word_starts=np.append(tokens.word_starts, ends),
        letters=np.append(tokens.letters, letters),
    )


@cache
def _trie() -> tuple[Array, Array]:
    """Returns a trie of the listed words: each node's child for each letter, and the kind of word that ends there.

    In both arrays, 0 means none.
    """
    rude_words: set[str] = set()
    for class_name in _RUDE_CLASSES:
        rude_words.update(word for word in WORD_CLASSES[class_name].split() if len(word) >= SHORTEST_RUDE)
    children = [[0] * 26]
    kinds = [0]
    for word in " ".join([*WORD_CLASSES.values(), LINKING_WORDS]).split():
        if not (word.isascii() and word.isalpha()):
            continue
        node = 0
        for char in word:
            letter = ord(char) - ord("a")
            if not children[node][letter]:
                children[node][letter] = len(children)
                children.append([0] * 26)
                kinds.append(0)
            node = children[node][letter]
        kinds[node] = _RUDE if word in rude_words else _LISTED
    return np.array(children, np.int32), np.array(kinds, np.uint8)


@allocating_kernel
def _find_cuts(word_starts: Array, letters: Array, children: Array, kinds: Array) -> Array:
    """Finds each word's split into the fewest listed words.

    Returns a bit mask for each word, with a bit for each letter that ends a piece. It is 0 if the word stays whole.
    """
    cuts = np.zeros(len(word_starts) - 1, np.int64)
    # For each prefix of a word, these describe its best split: how many pieces, where they end, and the rudest kind.
    piece_count, piece_ends, rudest = np.empty((3, LONGEST_WORD + 1), np.int64)
    for word in range(len(cuts)):
        first = word_starts[word]
        length = word_starts[word + 1] - word_starts[word]
        if length < SHORTEST_JOINED:
            continue
        piece_count[:] = LONGEST_WORD + 1  # This marks a prefix that has no split.
        piece_count[0] = 0
        piece_ends[0] = 0
        rudest[0] = 0
        for start in range(length):
            node = 0
            for at in range(start, length if piece_count[start] <= LONGEST_WORD else start):
                letter = letters[first + at] - ord("a")
                node = children[node, letter] if 0 <= letter < 26 else 0
                if not node:
                    break
                if kinds[node] and piece_count[start] + 1 < piece_count[at + 1]:
                    piece_count[at + 1] = piece_count[start] + 1
                    piece_ends[at + 1] = piece_ends[start] | 1 << at
                    rudest[at + 1] = max(rudest[start], kinds[node])
        if 1 < piece_count[length] <= LONGEST_WORD and rudest[length] == _RUDE:
            cuts[word] = piece_ends[length]
    return cuts
