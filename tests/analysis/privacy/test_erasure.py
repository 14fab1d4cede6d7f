import pyarrow as pa
import pytest
from support.samples import comment

from threadsift.analysis.privacy.erasure import ANY_SOURCE, PERSON, Erasure, entries
from threadsift.analysis.privacy.people import person_keys
from threadsift.connectors.batches import to_table
from threadsift.connectors.reddit.profiles import profile_owners

KEY = bytes(16)
BEFORE = ["@", "u/", "/U/", "@u/", "reddit.com/user/", "r/u_", "r/u\\_", "https://x.com/", "Twitter.com/"]


def erasure_of(name):
    return Erasure(entries(PERSON, person_keys(ANY_SOURCE, pa.array([name]), KEY)), KEY, profile_owners, {}, [])


def without(name, texts):
    return erasure_of(name).erase_in_comments(to_table([comment("a", text) for text in texts]))["text"].to_pylist()


@pytest.mark.parametrize("name", ["thorn", "Marigold Thorn", "m.thorn", "Mary O'Thorn"])
def test_a_mention_or_a_link_to_a_profile_loses_the_name_and_keeps_its_length(name):
    texts = [f"Ask {before}{name.upper()} about it." for before in BEFORE]
    assert without(name, texts) == [f"Ask {before}{'_' * len(name)} about it." for before in BEFORE]


def test_other_people_and_ordinary_words_stay():
    texts = ["@Marigold Thornton and @Marigold", "A marigold thorn.", "@", None]
    assert without("Marigold Thorn", texts) == texts


def test_a_name_that_is_no_ordinary_word_goes_wherever_it_stands():
    texts = ["zed_7 lives here", "Ask Zed_7's friend", "#zed_7", "zed\\_7!", "zed_77 is someone else"]
    assert without("zed_7", texts) == ["_____ lives here", "Ask _____'s friend", "#_____", "______!", texts[-1]]


def test_a_files_name_loses_any_forgotten_name():
    names = ["/in/thorn.csv", "/in/dm-with-Thorn_2024.csv", "/in/thornton.csv"]
    assert erasure_of("thorn").erase_in_names(names) == ["/in/_____.csv", "/in/dm-with-______2024.csv", names[-1]]
