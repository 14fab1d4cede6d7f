import re

import pyarrow as pa
import pytest
from support.samples import DAY, INSULT, comment, post

from threadsift.connectors.batches import to_table
from threadsift.features.context.targets import find_targets


def targets_of(text, parent="comment", language="en", categories=("insult",), evidence="idiot|clown|crybaby", **more):
    """The name and how it was found, for the text when not flagged and when flagged."""
    row = {"text": text, "author": "Ann", "opening_author": "olive", "language": language, "categories": categories}
    row["evidence"] = [{"start": word.start(), "end": word.end()} for word in re.finditer(evidence, text)]
    row |= {"parent_kind": parent, "parent_author": {"comment": "pam", "post": "olive", None: None}[parent]}
    row |= {"kind": "comment", "thread_id": "p", "parent_id": "p" if parent == "post" else "x", "opening_kind": "post"}
    found = find_targets(pa.Table.from_pylist([row | more | {"flagged": flagged} for flagged in (False, True)]))
    return list(zip(found.names.to_pylist(), found.found_by.to_pylist(), strict=True))


NO_POST = {"opening_kind": None, "opening_author": None}


@pytest.mark.parametrize(
    ("text", "more", "target"),
    [
        ("You idiot.", {}, ("olive", "opening_post")),
        ("You idiot.", NO_POST | {"community": "@mayor"}, ("mayor", "owner")),
        ("You idiot.", NO_POST | {"community": "videos", "owner": "mayor"}, ("mayor", "owner")),
        ("You idiot, as ever, @Mayor.", NO_POST | {"community": "@mayor"}, ("mayor", "owner")),
        ("You idiot.", NO_POST | {"community": "@mayor", "owner": ""}, (None, None)),
        ("You idiot.", NO_POST | {"community": "videos"}, (None, None)),
        ("You idiot.", NO_POST | {"community": "#mayor", "owner": "mayor"}, (None, None)),
        ("Give up, @max. You idiot.", NO_POST | {"community": "@mayor"}, (None, None)),
        ("He is an idiot.", NO_POST | {"community": "@mayor"}, (None, None)),
    ],
)
def test_without_a_reply_link_you_is_the_posts_author_or_the_owner_except_in_a_chat(text, more, target):
    assert targets_of(text, None, parent_id=None, **more)[1] == target


@pytest.mark.parametrize(
    ("text", "parent", "target", "found_by"),
    [
        ("You idiot.", "comment", "pam", "reply"),
        ("Fuck off, nobody is listening to this.", "comment", "pam", "reply"),
        ("What a crybaby.", "comment", "pam", "reply"),
        ("@Pam you idiot", "comment", "pam", "reply"),
        ("He was right, you idiot.", "comment", "pam", "reply"),
        ("Idiot. You never read anything.", "comment", "pam", "reply"),
        ("You idiot.", "post", "olive", "opening_post"),
        ("OP is an idiot, as you can see.", "comment", "olive", "opening_post"),
        ("What is wrong with OP?", "comment", "olive", "opening_post"),
        ("/u/Max\\_7 you idiot", "comment", "max_7", "mention"),
        ("That clown u/max is at it again.", "post", "max", "mention"),
        (">!you are a pathetic idiot!<", "comment", "pam", "reply"),
        ("[quote]you said so[/quote] The mayor is an idiot.", "comment", None, None),
        ("@max you idiot", None, "max", "mention"),
        ("He is an idiot.", "comment", None, None),
        ("What a clown.", "post", None, None),
        ("@pam the mayor is an idiot", "comment", None, None),
        ("> you said so\n\nThe mayor is an idiot. https://example.org/u/max/you", "comment", None, None),
        ("The idiot is at mayor@example.org", "comment", None, None),
        ("Your teacher is an idiot. You did well, and you know it.", "post", None, None),
        ("You should tell him to fuck off.", "post", None, None),
        ("You are not an idiot.", "post", None, None),
        ("You are right, I'm an idiot.", "comment", None, None),
        ("u/ann you idiot", "comment", None, None),
        ("u/____ you idiot", "comment", None, None),
        ("You idiot.", None, None, None),
    ],
)
def test_an_attack_is_pinned_only_on_whom_it_speaks_to_or_names(text, parent, target, found_by):
    assert targets_of(text, parent) == [(None, None), (target, found_by)]


@pytest.mark.parametrize(
    ("text", "target"),
    [
        ("I'm going to kill you tonight, and nobody will stop me.", "pam"),
        ("I am going to kill your family while they sleep.", "pam"),
        ("Someone should kill you.", "pam"),
        ("I'm going to kill OP tonight, and nobody will stop me.", "olive"),
        ("I'm going to kill him if he does that once more.", None),
        ("I'm going to kill the whole lot of those on the council.", None),
    ],
)
def test_a_threat_is_aimed_at_its_object(text, target):
    assert targets_of(text, categories=["threat"], evidence="going to kill|kill")[1][0] == target


@pytest.mark.parametrize(
    ("language", "text", "target"),
    [
        ("es", "Eres un idiota y todo el mundo lo sabe desde hace años", "pam"),
        ("es", "Usted es un idiota y todo el mundo lo sabe", "pam"),
        ("es", "Ese tipo es un idiota y todo el mundo lo sabe", None),
        ("de", "Du bist ein Vollidiot und alle wissen das schon lange", "pam"),
        ("de", "Was sind Sie nur für ein Vollidiot, das wissen alle", "pam"),
        ("de", "Ich finde, sie ist eine Vollidiotin, das wissen alle", None),
        ("pt", "Você é um idiota e todo mundo sabe disso", "pam"),
        ("pt", "Ele é um idiota e todo mundo sabe disso", None),
        ("tr", "Sen tam bir idiotsun ve bunu herkes zaten biliyor", "pam"),
        (None, "du Vollidiot", "pam"),
        ("fr", "Je ne sais pas pourquoi on en parle encore. You idiot", "pam"),
    ],
)
def test_the_reader_is_found_in_each_language(language, text, target):
    assert targets_of(text, "post", language)[1][0] == (target and "olive")


@pytest.mark.parametrize("batch_rows", [1, 2, 5])
def test_targets_stay_within_the_horizon_however_rows_are_batched(model, batch_rows):
    about_the_poster = "OP is a worthless idiot, and a stupid moron too."
    rows = to_table(
        [
            post(),
            comment("a", parent="p", at=1),
            comment("b", about_the_poster, parent="a", at=7 * DAY),
            comment("c", about_the_poster, parent="b", at=8 * DAY),
            comment("d", INSULT, parent="a", at=8 * DAY + 1),
        ]
    )
    batches = (rows.slice(start, batch_rows) for start in range(0, len(rows), batch_rows))
    scored = pa.concat_tables(model.score_batches(batches, of_others=["author", "kind"]))
    assert scored["flagged"].to_pylist() == [False, False, True, True, True]
    assert find_targets(scored).names.to_pylist() == [None, None, "writer_p", None, None]
