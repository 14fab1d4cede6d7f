import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from threadsift.features.text.folding import SYMBOL, folding_table
from threadsift.features.text.markup import remove_markup, without_markup
from threadsift.features.text.own_words import own_tokens

PIECES = "[quote] [/quote] [quote=a] <blockquote> </blockquote> <p> </p> <br> ``` &amp; &#39; >! !< ** ~~ [b] [/b]"
PIECES += " you idiot fuckyou shutupmoron é 😀 . > * || __ [a](b) ]( :x: <:x:1> 🇺 🇸"
MARKED_UP = st.lists(st.sampled_from([*PIECES.split(), " ", "\n"]), max_size=14).map("".join)


def read(texts, quoted=False):
    """(word, start, end, flags) for each token of each text."""
    found = own_tokens(pa.array(texts, pa.string()), folding_table(), quoted)
    letters, edges = "".join(chr(code & ~SYMBOL) for code in found.letters), found.word_starts
    words = [letters[edges[word] : edges[word + 1]] for word in found.word]
    rows = list(zip(words, found.start, found.end, found.flags, strict=True))
    return [rows[found.text_starts[row] : found.text_starts[row + 1]] for row in range(len(texts))]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[quote=pat]You idiot.[/quote] Please stop", "please stop"),
        ('[QUOTE="pat, post: 1"]a [quote]b[/quote] c[/QUOTE] d', "d"),
        ("<blockquote>You idiot</blockquote><p>Please</p><p>stop</p>", "please stop"),
        ("```\nraise Idiot('[quote]')\n```\nWhy", "why"),
        ("<blockquote>never closed, you idiot", "never closed , you idiot"),
        ("```you idiot```", "you idiot"),
        ("[quote]you idiot[/quote]", "you idiot"),
        ("m**or**on, ~~id~~iot, id<b>io</b>t, f*ck*ng", "moron , idiot , idiot , f*ck*ng"),
        (">!you idiot!<", "you idiot"),
        ("it&#39;s &amp;#x200B; fine\n&gt; you idiot", "its fine"),
        ("a < b and [i know] it", "a b and i know it"),
        ("id||io||t, ||moron||, id__io__t", "idiot , moron , idiot"),
        ("m[o](https://example.org/a)ron, [id](<a>)[iot](b), fo[](a 'b')ol", "moron , idiot , fool"),
        ("see [this](https://example.org) too", "see this \1 too"),
        ("hi <:loser:998877> <a:x_y:1> :moron-wave: :a::b: there", "hi there"),
        ("at 10:30:00 use std::sort::x", "at \4 \4 \4 use std sort x"),
        ("🆈🅾🆄 🅕🅞🅞🅛 ⒳ 🄰", "you fool x a"),
        ("🇾\u200b🇴\u200b🇺 🇮🇩🇮🇴🇹 🇸🇹🇺🇵🇮🇩", "you idiot stupid"),
        ("🇺🇸🇬🇧🇨🇦 and 🇲🇪", "🏳 and 🏳"),
        ("yourefuckingstupid, killyourself", "youre fucking stupid , kill yourself"),
        ("assassin therapist classic Scunthorpe skilled", "assassin therapist classic scunthorpe skilled"),
    ],
)
def test_markup_and_what_it_quotes_are_left_out_and_joined_words_are_split(text, words):
    assert " ".join(word for word, *_ in read([text])[0]) == words


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("lol\n> you fool\nok\n&gt; really", "you fool really"),
        ("```\nyou\nfool\n``` lol", "you fool"),
        ("lol [quote=pat]<you> fool[/quote]", "you fool"),
        ("lol\r\u200b＞ you fool", "you fool"),
        ("a > b, >:O", ""),
    ],
)
def test_quotations_and_code_can_be_read_on_their_own(text, words):
    assert " ".join(word for word, *_ in read([text], quoted=True)[0]) == words


@given(MARKED_UP)
def test_a_text_that_has_a_word_outside_its_own_words_is_marked_as_quoting(text):
    own, quoted = read([text])[0], read([text], quoted=True)[0]
    assert own_tokens(pa.array([text]), folding_table()).may_quote[0] or quoted in ([], own)


def test_spans_point_into_the_text_as_it_was_written():
    text = "<p>é &amp; m**or**on</p> Shutupmoron"
    assert [text[start:end] for _, start, end, _ in read([text])[0]] == ["é", "m**or**on", "Shut", "up", "moron"]


@given(MARKED_UP)
def test_removing_markup_keeps_every_offset(text):
    assert len(remove_markup(text)) == len(without_markup(pa.array([text]))[0].as_py()) == len(text)


@given(st.lists(st.none() | MARKED_UP, max_size=5))
def test_a_texts_tokens_do_not_depend_on_the_other_texts(texts):
    assert read(texts) == [read([text])[0] for text in texts]
