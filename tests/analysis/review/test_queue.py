from hypothesis import given
from hypothesis import strategies as st

from threadsift.analysis.review.display import Comment
from threadsift.analysis.review.queue import fold_copies

WORDS = ["you", "are", "an", "idiot", "clown", "go", "away", "now"]


@given(st.lists(st.frozensets(st.sampled_from(WORDS), min_size=1), max_size=25), st.integers(0, 10))
def test_folding_agrees_with_comparing_every_pair(texts, most):
    expected = {}
    for number, words in enumerate(texts):
        first = next((at for at in expected if 3 * len(words & texts[at]) >= 2 * len(words | texts[at])), None)
        if first is not None:
            expected[first].append(str(number))
        elif len(expected) < most:
            expected[number] = []
    comments = [Comment("own", str(n), *[None] * 8, " ".join(sorted(words)), None) for n, words in enumerate(texts)]
    assert {int(entry.comment.comment_id): entry.copy_ids for entry in fold_copies(comments, most)} == expected
