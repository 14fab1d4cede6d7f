"""Communities that name a person. A Reddit profile is a community called `u_` and its owner's name.

Users' own tables of Reddit comments carry the same names, so the source of a row is not looked at.
"""

import pyarrow as pa
import pyarrow.compute as pc

from threadsift.schemas import with_columns

_PREFIX = "u_"
ANY_PROFILE = "u_*"


def profile_owners(communities: pa.ChunkedArray) -> pa.ChunkedArray:
    """The person whom each community names, or NULL."""
    return pc.if_else(pc.starts_with(communities, _PREFIX), pc.utf8_slice_codeunits(communities, len(_PREFIX)), None)


def without_profile_names(rows: pa.Table) -> pa.Table:
    """`rows` with every profile as the one community `ANY_PROFILE`."""
    is_profile = pc.starts_with(rows["community"], _PREFIX)
    return with_columns(rows, {"community": pc.if_else(is_profile, ANY_PROFILE, rows["community"])})
