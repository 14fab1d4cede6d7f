import pyarrow as pa
import pytest
from support.samples import comment

from threadsift.analysis.privacy.erasure import ANY_SOURCE, PERSON, Erasure, entries
from threadsift.analysis.privacy.people import person_keys
from threadsift.connectors.batches import to_table
from threadsift.connectors.reddit.profiles import profile_owners

KEY = bytes(16)
BEFORE = ["@", "u/", "/U/", "@u/", "reddit.com/user/", "r/u_", "r/u\\_", "https://x.com/", "Twitter.com/"]


def without(name, texts):
    erasure = Erasure(entries(PERSON, person_keys(ANY_SOURCE, pa.array([name]), KEY)), KEY, profile_owners)
    return erasure.from_comments(to_table([comment("a", text) for text in texts]))["text"].to_pylist()


@pytest.mark.parametrize("name", ["thorn", "Marigold Thorn", "m.thorn", "Mary O'Thorn"])
def test_a_mention_or_a_link_to_a_profile_loses_the_name_and_keeps_its_length(name):
    texts = [f"Ask {before}{name.upper()} about it." for before in BEFORE]
    assert without(name, texts) == [f"Ask {before}{'_' * len(name)} about it." for before in BEFORE]


def test_other_people_and_ordinary_words_stay():
    texts = ["@Marigold Thornton and @Marigold", "A marigold thorn.", "@", None]
    assert without("Marigold Thorn", texts) == texts
