"""Finds and hides the communities that name a person.

A Reddit profile is a community called `u_` and its owner's name.
"""

import pyarrow as pa
import pyarrow.compute as pc

from threadsift.schemas import with_columns

_PREFIX = "u_"
ANY_PROFILE = "u_*"


def profile_owners(communities: pa.ChunkedArray) -> pa.ChunkedArray:
    """Returns the person whom each community would name if it is a profile, or NULL."""
    return pc.if_else(pc.starts_with(communities, _PREFIX), pc.utf8_slice_codeunits(communities, len(_PREFIX)), None)


def without_profile_names(rows: pa.Table) -> pa.Table:
    """Returns `rows` with the community of each row in a profile replaced by `ANY_PROFILE`."""
    return with_columns(rows, {"community": pc.if_else(_is_profile(rows), ANY_PROFILE, rows["community"])})


def _is_profile(rows: pa.Table) -> pa.ChunkedArray:
    """Returns whether each row is in a Reddit profile.

    A user may store Reddit's rows under any source name, so they are also recognised by their ids' prefixes.
    """
    has_reddit_id = pc.or_(pc.starts_with(rows["comment_id"], "t1_"), pc.starts_with(rows["comment_id"], "t3_"))
    is_from_reddit = pc.or_(pc.equal(rows["source"], "reddit"), has_reddit_id)
    return pc.and_(is_from_reddit, pc.starts_with(rows["community"], _PREFIX))
