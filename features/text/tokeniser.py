"""Splits texts into words, punctuation marks and emoji, and undoes disguised spellings.

Characters are first "folded": mapped to plain lower-case ones by the table from `folding.py`.
Quoted lines are left out, or read on their own. Links, mentions, community names and numbers each become one
placeholder. `tests/support/reference.py` states the same rules as regular expressions.

Its compiled functions call each other, so they must stay in one file: see `features.compiled`.
"""

import numpy as np
import pyarrow as pa

from threadsift.features.compiled import Array, allocating_kernel, kernel, utf8_buffers
from threadsift.features.text.folding import INVISIBLE, SYMBOL
from threadsift.features.text.tokens import (
    COMMUNITY,
    FNV_PRIME,
    FNV_START,
    IN_QUOTES,
    LINK,
    LONGEST_WORD,
    MENTION,
    NUMBER,
    OPENS_SENTENCE,
    Tokens,
)

# These say which lines of a text to read: the author's own, or those that start with >.
_OWN_LINES = 1
_QUOTED_LINES = 2

LONGEST_QUOTATION = 120  # The most characters between a pair of quotation marks.
_PADDING = 16  # This many line breaks follow a text, so that looking a little ahead needs no bounds check.

_SPACE = ord(" ")
_BREAK = ord("\n")
_APOSTROPHE = ord("'")
_QUOTE = ord('"')
_SLASH = ord("/")

# Each class of characters is one bit. `_CLASSES` holds the bits of each ASCII character.
_LETTER = 1 << 0
_DIGIT = 1 << 1
_JOINS = 1 << 2  # These can stand inside a word, as in sh!t.
_SPACES_OUT = 1 << 3  # These can stand between a word's letters, as in i.d.i.o.t.
_ENDS_SENTENCE = 1 << 4
_PUNCTUATION = 1 << 5  # These are tokens of their own.
_IN_NAME = 1 << 6  # These make up the name of a user or a community.
_MAKES_LINK = 1 << 7  # After letters, these may show a placeholder, as in http: and u/.
_ENDS_LINK = 1 << 8
_MAKES_NO_QUOTE = 1 << 9  # After a > at the start of a line, these show that it is no quotation.
_CLASSES = np.zeros(128, np.uint16)
for _class, _members in {
    _LETTER: b"abcdefghijklmnopqrstuvwxyz",
    _DIGIT: b"0123456789$",
    _JOINS: b"@*!'",
    _SPACES_OUT: b" .-_*",
    _IN_NAME: b"abcdefghijklmnopqrstuvwxyz0123456789_-",
    _MAKES_LINK: b":/",
    _ENDS_LINK: b" \n)]",
    _MAKES_NO_QUOTE: b"!:;=_<0123456789",
    _ENDS_SENTENCE: b".?!\n",
    _PUNCTUATION: b"?!,",
}.items():
    _CLASSES[list(_members)] |= _class

# This maps each ASCII character to the letter that it stands for in leetspeak, or else to itself.
_UNLEET = np.frombuffer(bytes(range(128)).translate(bytes.maketrans(b"013457@$!", b"oieastasi")), np.uint8)
_HTTP = np.array(list(b"http://"))
_HTTPS = np.array(list(b"https://"))
_WWW = np.array(list(b"www."))


def tokenise(texts: pa.Array | pa.ChunkedArray, folding: Array, quoted: Array | bool = False) -> Tokens:
    """Returns the tokens of the texts, whose characters are first mapped by the table `folding`.

    Where `quoted` is true, a text's quoted lines are read in place of its other lines.
    """
    content, starts = utf8_buffers(texts)
    # The buffers are sized for the worst case of one token a byte. Pages that are never written cost no memory.
    buffers = _empty_tokens(len(texts), capacity=starts[-1] - starts[0] + 1)
    longest = np.diff(starts).max(initial=0) + _PADDING
    word_count = _tokenise(content, starts, longest, folding, np.full(len(texts), quoted), buffers)
    token_count = buffers.text_starts[-1]
    return buffers._replace(
        word=buffers.word[:token_count],
        start=buffers.start[:token_count],
        end=buffers.end[:token_count],
        flags=buffers.flags[:token_count],
        word_hash=buffers.word_hash[:word_count],
        word_starts=buffers.word_starts[: word_count + 1],
        letters=buffers.letters[: buffers.word_starts[word_count]],
    )


def _empty_tokens(text_count: int, capacity: int) -> Tokens:
    """Returns unfilled arrays with room for `capacity` tokens, words and letters."""
    tokens = Tokens(
        text_starts=np.empty(text_count + 1, np.int64),
        word=np.empty(capacity, np.int32),
        start=np.empty(capacity, np.int32),
        end=np.empty(capacity, np.int32),
        flags=np.empty(capacity, np.uint8),
        word_hash=np.empty(capacity, np.uint64),
        word_starts=np.empty(capacity, np.int64),
        letters=np.empty(capacity, np.int32),
        may_quote=np.zeros(text_count, bool),
    )
    tokens.text_starts[0] = 0
    tokens.word_starts[0] = 0
    return tokens


@kernel
def _in_class(char: int, classes: int) -> bool:
    """Returns whether a character is in any of the classes. Beyond ASCII, all but symbols count as letters."""
    if char < 128:
        return bool(_CLASSES[char] & classes)
    return char < SYMBOL and classes & _LETTER != 0


@kernel
def _fold(content: Array, folding: Array, chars: Array, offsets: Array) -> int:
    """Decodes UTF-8 into folded `chars`, with each one's offset in the original text. Returns how many there are."""
    count = 0
    at = 0
    offset = 0
    while at < len(content):
        code = np.int64(content[np.uint64(at)])
        at += 1
        if code >= 0xC0:  # The first byte of a multi-byte character. Each further byte adds 6 bits.
            extra_bytes = 1 if code < 0xE0 else 2 if code < 0xF0 else 3
            code &= 0x3F >> extra_bytes
            for _ in range(min(extra_bytes, len(content) - at)):
                code = code << 6 | content[at] & 0x3F
                at += 1
        char = folding[np.uint64(min(int(code), len(folding) - 1))]
        if char != INVISIBLE:
            chars[np.uint64(count)] = char
            offsets[np.uint64(count)] = offset
            count += 1
        offset += 1
    for padding_at in range(count, count + _PADDING):
        chars[padding_at] = _BREAK
    return count


@kernel
def _starts_with(chars: Array, at: int, prefix: Array) -> bool:
    """Returns whether the characters from `at` onwards start with `prefix`."""
    matched = 0
    while matched < len(prefix) and chars[at + matched] == prefix[matched]:
        matched += 1
    return matched == len(prefix)


@kernel
def _skip_line(chars: Array, at: int, lines: int) -> int:
    """Returns where to go on reading from the start of a line: after its indent, or at its end if it is not wanted.

    `lines` says which kind of line is wanted. A quoted line starts with >, as in Markdown, but not with >:O or >.< or
    >9000.
    """
    while chars[at] == _SPACE:
        at += 1
    is_quoted = chars[at] == ord(">") and not _in_class(chars[at + 1], _MAKES_NO_QUOTE) and chars[at + 2] != ord("<")
    if not lines & (_QUOTED_LINES if is_quoted else _OWN_LINES):
        while chars[at] != _BREAK:
            at += 1
    return at


@kernel
def _has_quote_mark(chars: Array) -> bool:
    """Returns whether the text has a > anywhere, and so may have a quoted line."""
    has_mark = False
    for at in range(len(chars)):
        has_mark |= chars[at] == ord(">")
    return has_mark


@kernel
def _placeholder(chars: Array, at: int) -> tuple[int, int]:
    """Returns which placeholder starts at `at`, or 0 for none, and where it ends."""
    char = chars[at]
    end = at + 1
    if _starts_with(chars, at, _HTTP) or _starts_with(chars, at, _HTTPS) or _starts_with(chars, at, _WWW):
        while not _in_class(chars[end], _ENDS_LINK):
            end += 1
        return LINK, end
    if (char == ord("u") or char == ord("r")) and chars[end] == _SLASH:
        end += 1
    elif char != ord("@"):
        return 0, at
    if not _in_class(chars[end], _IN_NAME):
        return 0, at
    while _in_class(chars[end], _IN_NAME):
        end += 1
    return (COMMUNITY if char == ord("r") else MENTION), end


@kernel
def _word_end(chars: Array, at: int) -> tuple[int, int]:
    """Returns where the word at `at` ends, and the step between its letters: 2 if it is s.p.a.c.e.d out, else 1."""
    gap = chars[at + 1]
    last = at
    if _in_class(gap, _SPACES_OUT):
        while chars[last + 1] == gap and _in_class(chars[last + 2], _LETTER | _DIGIT):
            if _in_class(chars[last + 3], _LETTER | _DIGIT) or (
                chars[last + 3] == _APOSTROPHE and _in_class(chars[last + 4], _LETTER)
            ):
                break
            last += 2
        # A spaced-out word needs four letters if spaces separate them, and three otherwise.
        if (last - at) // 2 + 1 >= (4 if gap == _SPACE else 3):
            return last + 1, 2
    end = at
    while _in_class(chars[at], _LETTER | _DIGIT):
        while _in_class(chars[at], _LETTER | _DIGIT):
            at += 1
        end = at
        while _in_class(chars[at], _JOINS):
            at += 1
    return end, 1


@kernel
def _spell(chars: Array, start: int, end: int, step: int, spelling: Array) -> int:
    """Writes a word into `spelling` without leetspeak, apostrophes or drawn-out letters. Returns its length."""
    length = 0
    run = 0  # How many times in a row the present character has come.
    previous = -1
    has_letter = False
    for at in range(start, end, step):
        char = chars[at]
        has_letter |= _in_class(char, _LETTER)
        if char == _APOSTROPHE:
            continue
        if char < 128:
            char = _UNLEET[char]
        elif char == ord("ß"):
            spelling[length] = ord("s")
            spelling[length + 1] = ord("s")
            length = length + 2
            run = 0
            previous = -1
            continue
        run = run + 1 if char == previous else 1
        previous = char
        if run <= 2:
            spelling[length] = char
            length += 1
        elif run == 3 and char != ord("s"):  # "loooser" has one o, but "asssss" has two s.
            length -= 1
    if not has_letter:
        spelling[0] = NUMBER
        return 1
    return min(length, LONGEST_WORD)


@kernel
def _plain_word(chars: Array, at: int, spelling: Array) -> tuple[int, np.uint64]:
    """Copies a word of plain letters into `spelling`, and returns its length and hash.

    This is the fast path, which most words take. The length is 0 for anything that needs `_spell_token`.
    """
    length = np.uint32(0)
    hash_value = FNV_START
    is_drawn_out = False
    rest = chars[at:]
    char = rest[0]
    previous = -1
    before_previous = -1
    while ord("a") <= char <= ord("z"):
        is_drawn_out |= (char == previous) & (char == before_previous)
        spelling[length] = char
        hash_value = (hash_value ^ np.uint64(char)) * FNV_PRIME
        length = np.uint32(length + 1)
        before_previous = previous
        previous = char
        char = rest[length]
    # A single letter, with the same separator one and three characters later, as in "i.d.i".
    may_be_spaced_out = (length == 1) & (rest[3] == char)
    if (
        is_drawn_out
        | may_be_spaced_out
        | (length > LONGEST_WORD)
        | _in_class(char, _LETTER | _DIGIT | _JOINS | _MAKES_LINK)
    ):
        return 0, hash_value
    return int(length), hash_value


@kernel
def _closing_quote(chars: Array, at: int) -> int:
    """Returns where the short quotation that opens at `at` closes, or -1 if it does not."""
    if chars[at + 1] == _SPACE:
        return -1
    for close in range(at + 1, at + LONGEST_QUOTATION + 2):
        if chars[close] == _BREAK:
            break
        if chars[close] == chars[at] and (chars[at] == _QUOTE or not _in_class(chars[close + 1], _LETTER)):
            return close
    return -1


@kernel
def _hash(spelling: Array, length: int) -> np.uint64:
    """Returns the FNV-1a hash of the first `length` characters."""
    value = FNV_START
    for at in range(length):
        value = (value ^ np.uint64(spelling[at])) * FNV_PRIME
    return value


@kernel
def _spell_token(chars: Array, at: int, spelling: Array) -> tuple[int, int]:
    """Spells the token at `at`. Returns where it ends, and the length of its spelling, which is 0 for no token."""
    char = chars[at]
    spelling[0], end = _placeholder(chars, at)
    if spelling[0]:
        return end, 1
    if _in_class(char, _LETTER | _DIGIT):
        end, step = _word_end(chars, at)
        return end, _spell(chars, at, end, step, spelling)
    spelling[0] = char
    return at + 1, int(char >= SYMBOL or _in_class(char, _PUNCTUATION))


@kernel
def _scan(chars: Array, size: int, lines: int, token_rows: Array, hashes: Array, letters: Array) -> int:
    """Finds the tokens of one folded text, and returns how many there are.

    For each token it writes the spelling into `letters`, the hash into `hashes`, and a row into `token_rows`: the
    start, the end, the flags, and the end of the spelling in `letters`.
    """
    count = 0
    letters_used = 0
    sentence_flag = OPENS_SENTENCE
    quote_end = -1
    at = _skip_line(chars, 0, lines)
    while at < size:
        char = chars[at]
        spelling = letters[letters_used:]
        length, hash_value = _plain_word(chars, at, spelling)
        end = at + length
        if not length:
            end, length = _spell_token(chars, at, spelling)
            hash_value = _hash(spelling, length)
        if length:
            letters_used += length
            token_rows[count, 0] = at
            token_rows[count, 1] = end
            token_rows[count, 2] = sentence_flag | (IN_QUOTES if at < quote_end else 0)
            token_rows[count, 3] = letters_used
            hashes[count] = hash_value
            count = count + 1
            sentence_flag = 0
        elif char == _BREAK and end < size:
            end = _skip_line(chars, end, lines)
        elif (char == _QUOTE or char == _APOSTROPHE) and at > quote_end:
            quote_end = _closing_quote(chars, at)
        if _in_class(char, _ENDS_SENTENCE):
            sentence_flag = OPENS_SENTENCE
        at = end + (chars[end] == _SPACE)
    return count


@kernel
def _find_slot(slots: Array, hashes: Array, hash_value: np.uint64) -> np.uint64:
    """Returns the slot of the hash table that holds the word with this hash, or the free slot where it belongs."""
    mask = np.uint64(len(slots) - 1)
    slot = hash_value * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32) & mask
    while slots[slot] >= 0 and hashes[np.uint32(slots[slot])] != hash_value:
        slot = slot + np.uint64(1) & mask
    return slot


@allocating_kernel
def _word_table(hashes: Array, word_count: int, room: int) -> Array:
    """Returns an open-addressed hash table of the first `word_count` words, with space for `room` words.

    A slot holds a word's index in the word list, or -1 if it is free.
    """
    size = 1024
    while size < 8 * room:
        size *= 2
    slots = np.full(size, -1, np.int32)
    for word in range(word_count):
        slots[_find_slot(slots, hashes, hashes[word])] = word
    return slots


@kernel
def _store_words(
    hashes: Array, ends: Array, letters: Array, slots: Array, word_count: int, tokens: Tokens, first_token: int
) -> int:
    """Stores the word of each token of one text, and adds new words to the word list. Returns the list's length."""
    for token in range(len(hashes)):
        slot = _find_slot(slots, tokens.word_hash, hashes[token])
        if slots[slot] < 0:
            spelling = letters[ends[token - 1] if token else 0 : ends[token]]
            slots[slot] = word_count
            tokens.word_hash[word_count] = hashes[token]
            for offset in range(len(spelling)):
                tokens.letters[tokens.word_starts[word_count] + offset] = spelling[offset]
            tokens.word_starts[word_count + 1] = tokens.word_starts[word_count] + len(spelling)
            word_count += 1
        tokens.word[np.uint64(first_token + token)] = slots[slot]
    return word_count


@kernel
def _store_spans_and_flags(token_rows: Array, offsets: Array, start: Array, end: Array, flags: Array) -> None:
    """Stores the flags of each token of one text, and its span in the original text. `token_rows` are from `_scan`."""
    # If quotation marks enclose the whole comment, or all but a last word or two, it counts as the author's own words.
    unquoted = 0
    for token in range(len(token_rows)):
        unquoted += not token_rows[token, 2] & IN_QUOTES
    is_own_words = unquoted <= 2 and 3 * unquoted < len(token_rows) and token_rows[0, 2] & IN_QUOTES
    kept_flags = OPENS_SENTENCE if is_own_words else OPENS_SENTENCE | IN_QUOTES
    for token in range(len(token_rows)):
        start[token] = offsets[np.uint32(token_rows[token, 0])]
        end[token] = offsets[np.uint32(token_rows[token, 1] - 1)] + 1
        flags[token] = token_rows[token, 2] & kept_flags


@allocating_kernel
def _tokenise(content: Array, starts: Array, longest: int, folding: Array, quoted: Array, tokens: Tokens) -> int:
    """Fills `tokens` with the tokens of all the texts. Returns the number of distinct words."""
    # These arrays hold one text at a time.
    chars = np.empty(longest, np.int32)
    offsets = np.empty(longest, np.int32)
    letters = np.empty(longest, np.int32)
    token_rows = np.empty((longest, 4), np.int32)
    hashes = np.empty(longest, np.uint64)

    slots = _word_table(tokens.word_hash, 0, 0)
    word_count = 0
    for text in range(len(starts) - 1):
        size = _fold(content[starts[text] : starts[text + 1]], folding, chars, offsets)
        first = tokens.text_starts[text]
        count = _scan(chars, size, _QUOTED_LINES if quoted[text] else _OWN_LINES, token_rows, hashes, letters)
        if count:
            tokens.may_quote[text] = _has_quote_mark(chars[:size])
        elif not quoted[text]:  # Quoted lines without a word of reply are the author's own words.
            count = _scan(chars, size, _QUOTED_LINES, token_rows, hashes, letters)
        if 4 * (word_count + count) > len(slots):  # The hash table is kept at most a quarter full.
            slots = _word_table(tokens.word_hash, word_count, word_count + count)
        word_count = _store_words(hashes[:count], token_rows[:, 3], letters, slots, word_count, tokens, first)
        _store_spans_and_flags(
            token_rows[:count], offsets, tokens.start[first:], tokens.end[first:], tokens.flags[first:]
        )
        tokens.text_starts[text + 1] = first + count
    return word_count
