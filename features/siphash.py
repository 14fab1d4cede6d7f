"""Computes SipHash-2-4 (Aumasson and Bernstein 2012), a keyed hash, for a whole string column."""

import numpy as np
import pyarrow as pa

from threadsift.features.compiled import Array, kernel, utf8_buffers

State = tuple[np.uint64, np.uint64, np.uint64, np.uint64]
# The four constants of the specification spell this text in ASCII.
_INITIAL_STATE = np.frombuffer(b"somepseudorandomlygeneratedbytes", ">u8").astype(np.uint64)


def siphash(strings: pa.Array | pa.ChunkedArray, key: bytes) -> Array:
    """Returns the 64-bit hash of each string under a 16-byte key. NULL hashes as the empty string."""
    content, starts = utf8_buffers(strings)
    hashes = np.empty(len(strings), np.uint64)
    key_halves = np.frombuffer(key, "<u8")
    keyed_state = _INITIAL_STATE ^ np.tile(key_halves, 2)
    _hash_all(content, starts, keyed_state, hashes)
    return hashes


@kernel
def _rotate_left(value: np.uint64, bits: int) -> np.uint64:
    return value << np.uint64(bits) | value >> np.uint64(64 - bits)


@kernel
def _rounds(state: State, count: int) -> State:
    """Returns the state after `count` SipRounds."""
    v0, v1, v2, v3 = state
    for _ in range(count):
        v0 = v0 + v1
        v2 = v2 + v3
        v1 = _rotate_left(v1, 13) ^ v0
        v3 = _rotate_left(v3, 16) ^ v2
        v0 = _rotate_left(v0, 32) + v3
        v2 = v2 + v1
        v1 = _rotate_left(v1, 17) ^ v2
        v3 = _rotate_left(v3, 21) ^ v0
        v2 = _rotate_left(v2, 32)
    return v0, v1, v2, v3


@kernel
def _hash_all(content: Array, starts: Array, keyed_state: Array, hashes: Array) -> None:
    """Writes the hash of each row into `hashes`. Row i is the bytes `content[starts[i] : starts[i + 1]]`."""
    for row in range(len(hashes)):
        start = starts[row]
        end = starts[row + 1]
        v0 = keyed_state[0]
        v1 = keyed_state[1]
        v2 = keyed_state[2]
        v3 = keyed_state[3]
        # The string is read in little-endian blocks of 8 bytes. The last block holds the 0 to 7 bytes left over, and
        # the length in its top byte. With `end + 1`, that block is hashed even when no bytes are left over.
        for block_start in range(start, end + 1, 8):
            word = np.uint64(end - start) << np.uint64(56) if block_start + 8 > end else np.uint64(0)
            for at in range(block_start, min(block_start + 8, end)):
                word |= np.uint64(content[at]) << np.uint64(8 * (at - block_start))
            v0, v1, v2, v3 = _rounds((v0, v1, v2, v3 ^ word), 2)
            v0 ^= word
        # The specification's finalisation step.
        v0, v1, v2, v3 = _rounds((v0, v1, v2 ^ np.uint64(0xFF), v3), 4)
        hashes[row] = v0 ^ v1 ^ v2 ^ v3
