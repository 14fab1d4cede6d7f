import pytest
from hypothesis import given
from hypothesis import strategies as st

from threadsift.analysis.privacy.pseudonyms import NameFinder

KNOWN = ["you", "idiot", "Will", "marigold", "Seán O'Brien", "d’arcy", "@alder", "zed_q9", "2024", "FoxNews"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ask @john.doe.", "ask @X."),
        ("@john.doe's fault, @o’neil", "@X's fault, @X"),
        ("@ann@example.social or ann.lee@example.org", "@X or X"),
        ("shut up MARIGOLD, marigolds wilt", "shut up X, marigolds wilt"),
        ("Seán O’Brien and D'Arcy", "X and X"),
        ("go away Seán", "go away X"),
        ("alder and zed\\_q9", "X and X"),
        ("FoxNews: https://www.foxnews.com/zed_q9", "X: https://www.foxnews.com/X"),
        ("www.zed_q9.example.co.uk", "www.X.example.co.uk"),
        ("pic.twitter.com/V88o5 twitter.com/ann/status/1", "pic.twitter.com/V88o5 twitter.com/X/status/1"),
        ("You idiot, you will fail in 2024", "You idiot, you will fail in 2024"),
        ("Will you stop, Will? u/you", "Will you stop, X? u/X"),
    ],
)
def test_names_are_found_and_ordinary_words_are_left(text, expected):
    for start, end, _ in reversed(NameFinder(KNOWN).find(text)):
        text = f"{text[:start]}X{text[end:]}"
    assert text == expected


def test_a_name_in_another_spelling_is_the_same_person():
    assert [found.name for found in NameFinder(KNOWN).find("@d'arcy, D’ARCY")] == ["d’arcy"] * 2


@given(st.lists(st.text("aB_.'@ (", min_size=1, max_size=5)), st.text("aB_.'’@ u/\\(", max_size=30))
def test_names_come_in_order_and_never_overlap(known, text):
    ends = [end for found in NameFinder(known).find(text) for end in (found.start, found.end)]
    assert ends == sorted(ends)
