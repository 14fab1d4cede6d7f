"""Who wrote a comment and whom it attacks, as the keyed hashes that stand in for names outside `comments`."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from threadsift.analysis.incidents.targets import aim_of
from threadsift.features.siphash import siphash

_PREFIXED = r"^(?:@|/?[uU]/)+(.)"


def keyed(strings: pa.Array | pa.ChunkedArray, key: bytes) -> pa.Array:
    """16 hex digits for each string."""
    hashes = siphash(strings, key)
    digits = pa.py_buffer(hashes.astype(">u8").tobytes().hex().encode())
    spelled = pa.FixedSizeBinaryArray.from_buffers(pa.binary(16), len(hashes), [None, digits]).cast(pa.string())
    return pc.if_else(np.array(pc.is_valid(strings), bool), spelled, None)


def bare_names(names: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Without the `@` or `u/` that some tools store before a name."""
    has_prefix = pc.any(pc.match_substring_regex(names, _PREFIXED)).as_py()  # Seldom, and matching is much quicker.
    return pc.replace_substring_regex(names, _PREFIXED, r"\1") if has_prefix else names


def bare_name(name: str) -> str:
    return re.sub(_PREFIXED, r"\1", name)


def person_keys(sources: pa.Array | pa.ChunkedArray | str, names: pa.Array | pa.ChunkedArray, key: bytes) -> pa.Array:
    """`@Name`, `u/name` and `name` are one person, and a name on two sources is two."""
    return keys_as_spelled(sources, bare_names(names), key)


def keys_as_spelled(
    sources: pa.Array | pa.ChunkedArray | str, names: pa.Array | pa.ChunkedArray, key: bytes
) -> pa.Array:
    return keyed(pc.binary_join_element_wise(sources, pc.utf8_lower(names), ":"), key)


def add_people(scored: pa.Table, key: bytes) -> pa.Table:
    """Swap the names (`author`, `parent_author`, `opening_author`) for `author_key`, `target_key` and `target_by`."""
    flagged = scored["flagged"].combine_chunks()
    attacks = scored.select(["text", "evidence", "author", "parent_kind", "parent_author", "opening_author"])
    found = [_target(**attack) for attack in attacks.filter(flagged).to_pylist()]
    names, ways = (
        pc.replace_with_mask(pa.nulls(len(scored), pa.string()), flagged, pa.array(column, pa.string()))
        for column in ([name for name, _ in found], [way for _, way in found])
    )
    return (
        scored.drop_columns(["author", "parent_author", "opening_author"])
        .append_column("author_key", person_keys(scored["source"], scored["author"], key))
        .append_column("target_key", person_keys(scored["source"], names, key))
        .append_column("target_by", ways)
    )


def _target(
    text: str,
    evidence: list[dict[str, int]] | None,
    author: str | None,
    parent_kind: str | None,
    parent_author: str | None,
    opening_author: str | None,
) -> tuple[str | None, str | None]:
    """The name of the person attacked, and how it was found."""
    if not (aim := aim_of(text, evidence, parent_kind == "comment")):
        return None, None
    if aim.at == "opening_post":
        name, way = opening_author, "opening_post"
    elif aim.at == "parent" or _is_same(aim.name, parent_author):
        name, way = parent_author, "opening_post" if parent_kind == "post" else "reply"
    else:
        name, way = aim.name, "mention"
    return (name, way) if name and not _is_same(name, author) else (None, None)


def _is_same(name: str | None, other: str | None) -> bool:
    return name is not None and other is not None and bare_name(name).lower() == bare_name(other).lower()
