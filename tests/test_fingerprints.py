from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from threadsift.fingerprints import content_id, fingerprint
from threadsift.pipeline.upgrades.format_2 import old_fingerprint

PRINTABLE = st.text(st.characters(max_codepoint=127) | st.sampled_from("é語’"))
PLAIN = st.recursive(
    PRINTABLE | st.none() | st.booleans() | st.integers() | st.floats(),
    lambda inner: st.lists(inner) | st.tuples(inner) | st.tuples(inner, inner) | st.dictionaries(PRINTABLE, inner),
    max_leaves=6,
)


@given(st.lists(PLAIN, max_size=3))
def test_plain_values_keep_the_fingerprints_that_released_warehouses_hold(parts):
    assert fingerprint(*parts) == old_fingerprint(*parts)


def test_a_row_keeps_the_id_that_released_warehouses_gave_it():
    assert content_id("7", None, "Jörg", 1709633400000000, None, 'It\'s "fine"\n\u200b🤡') == "2de967ad335509a5"


@pytest.mark.parametrize("value", [date(2024, 1, 1), b"bytes", {"a set"}, object()])
def test_a_value_whose_spelling_could_change_is_refused(value):
    with pytest.raises(TypeError):
        fingerprint(value)
