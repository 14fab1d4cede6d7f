"""A Hypothesis strategy for JSON records that are wrong in one place."""

from hypothesis import strategies as st

_PLAIN = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8) | st.just("9" * 19)
_ANY = _PLAIN | st.lists(_PLAIN, max_size=2) | st.dictionaries(st.sampled_from(["id", "text", "type"]), _PLAIN)


@st.composite
def mutations(draw, record):
    """A copy in which one value, at any depth, is missing or is something else."""
    changed = record.copy()
    key = draw(st.sampled_from(list(record) if isinstance(record, dict) else range(len(record))))
    if record[key] and isinstance(record[key], dict | list) and draw(st.integers(0, 4)) < 4:
        changed[key] = draw(mutations(record[key]))
    elif draw(st.booleans()):
        del changed[key]
    else:
        changed[key] = draw(_ANY)
    return changed
