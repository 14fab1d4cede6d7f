import pyarrow as pa
import pytest
from hypothesis import given, settings
from support.reference import TEXTS, plain_tokens

from threadsift.features.text.folding import SYMBOL, folding_table
from threadsift.features.text.tokeniser import tokenise
from threadsift.features.text.tokens import IN_QUOTES

LINK, MENTION, COMMUNITY, NUMBER = "\1\2\3\4"


def kernel_tokens(texts):
    found = tokenise(texts, folding_table())
    words = [
        "".join(chr(code & ~SYMBOL) for code in found.letters[first:last])
        for first, last in zip(found.word_starts, found.word_starts[1:], strict=False)
    ]
    rows = list(zip([words[word] for word in found.word], found.start, found.end, found.flags, strict=True))
    return [rows[first:last] for first, last in zip(found.text_starts, found.text_starts[1:], strict=False)]


def words_of(text):
    return [token[0] for token in kernel_tokens(pa.array([text]))[0]]


@settings(max_examples=600)
@given(TEXTS)
def test_the_kernel_agrees_with_the_plain_rules_on_any_unicode(texts):
    sliced = pa.array(["not this one", *texts], pa.string())[1:]
    assert kernel_tokens(sliced) == [plain_tokens(text or "") for text in texts]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("> you idiot\n\nPlease stop", ["please", "stop"]),
        ("fine\r\n  > you idiot", ["fine"]),
        ("> you idiot", ["you", "idiot"]),
        (">:O you idiot\nyes", ["o", "you", "idiot", "yes"]),
        ("Scheiße, años, Ärger, não", ["scheisse", ",", "años", ",", "arger", ",", "nao"]),
        (">!you idiot!<", ["!", "you", "idiot", "!"]),
        ("2 > 1", [NUMBER, NUMBER]),
        ("[see](https://example.org/idiot) www.example.org", ["see", LINK, LINK]),
        ("@idiot /u/Some_Moron r/stupid", [MENTION, MENTION, COMMUNITY]),
        ("You’re **SO** naïve", ["youre", "so", "naive"]),
        ("1d10t b!tch a$$ f*ck", ["idiot", "bitch", "ass", "f*ck"]),
        ("іdіоt 𝐢𝐝𝐢𝐨𝐭 ｉｄｉｏｔ id\u200bio\u00adt", ["idiot"] * 4),
        ("an i d i o t, m.o.r.o.n", ["an", "idiot", ",", "moron"]),
        ("am I a fool", ["am", "i", "a", "fool"]),
        ("loooooser asssss good", ["loser", "ass", "good"]),
        ("no🤡way", ["no", "🤡", "way"]),
    ],
)
def test_tokens_are_the_authors_own_words_undisguised(text, words):
    assert words_of(text) == words


def test_spans_count_characters_of_the_original_text():
    text = "😀 é\u200b id\u200biot"
    assert [text[start:end] for _, start, end, _ in kernel_tokens(pa.array([text]))[0]] == ["😀", "é", "id\u200biot"]


def test_words_in_quotation_marks_are_marked_unless_they_are_the_whole_comment():
    part, whole = kernel_tokens(pa.array(["he said “you fool” twice", '"you utter fool" lol']))
    assert [word for word, *_, flags in part if flags & IN_QUOTES] == ["you", "fool"]
    assert not any(flags & IN_QUOTES for *_, flags in whole)


def test_the_word_list_grows_to_any_number_of_distinct_words():
    words = ["".join(chr(0x4E00 + int(digit) + 10 * place) for place, digit in enumerate(str(n))) for n in range(5000)]
    assert [tokens[0][0] for tokens in kernel_tokens(pa.array(words * 2))] == words * 2
