"""Turns the names of authors and targets into the keyed hashes that stand in for names outside `comments`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from threadsift.features.context.targets import NAME_PREFIX, find_targets
from threadsift.features.siphash import siphash


def keyed_hashes(strings: pa.Array | pa.ChunkedArray, key: bytes) -> pa.Array:
    """Returns each string's SipHash under the key, as 16 hex digits. NULL stays NULL."""
    hashes = siphash(strings, key)
    # All the hashes are formatted at once, as one big-endian hex string that Arrow then cuts every 16 digits.
    digits = pa.py_buffer(hashes.astype(">u8").tobytes().hex().encode())
    hex_strings = pa.FixedSizeBinaryArray.from_buffers(pa.binary(16), len(hashes), [None, digits]).cast(pa.string())
    return pc.if_else(np.array(pc.is_valid(strings), bool), hex_strings, None)


def bare_names(names: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Returns the names without the `@` or `u/` that some tools store before them."""
    # Few names have a prefix, and matching is much quicker than replacing.
    has_prefix = pc.any(pc.match_substring_regex(names, NAME_PREFIX)).as_py()
    return pc.replace_substring_regex(names, NAME_PREFIX, r"\1") if has_prefix else names


def person_keys(sources: pa.Array | pa.ChunkedArray | str, names: pa.Array | pa.ChunkedArray, key: bytes) -> pa.Array:
    """Returns each person's keyed hash. `@Name`, `u/name` and `name` are one person; a name on two sources is two."""
    return keys_as_spelled(sources, bare_names(names), key)


def keys_as_spelled(
    sources: pa.Array | pa.ChunkedArray | str, names: pa.Array | pa.ChunkedArray, key: bytes
) -> pa.Array:
    """Returns the keyed hash of each source and lower-case name, keeping any prefix such as `@`."""
    return keyed_hashes(pc.binary_join_element_wise(sources, pc.utf8_lower(names), ":"), key)


def add_people(scored: pa.Table, key: bytes) -> pa.Table:
    """Replaces `author`, `parent_author` and `opening_author` by `author_key`, `target_key` and `target_by`.

    The target is the person whom a flagged comment attacks, and `target_by` says how that person was found.
    """
    target_names, target_by = find_targets(scored)
    sources = scored["source"]
    has_target = target_names.is_valid()
    known_target_keys = person_keys(sources.filter(has_target), target_names.drop_null(), key)
    target_keys = pc.replace_with_mask(target_names, has_target, known_target_keys)
    return (
        scored.drop_columns(["author", "parent_author", "opening_author"])
        .append_column("author_key", person_keys(sources, scored["author"], key))
        .append_column("target_key", target_keys)
        .append_column("target_by", target_by)
    )
