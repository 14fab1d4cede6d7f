import re

import pyarrow as pa
import pytest
from support.samples import DAY, INSULT, comment, post

from threadsift.analysis.privacy.people import add_people, person_keys
from threadsift.connectors.batches import to_table

KEY = bytes(range(16))


def key_of(name):
    return person_keys("own", pa.array([name], pa.string()), KEY)[0].as_py()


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
    parent_author = {"comment": "pam", "post": "olive", None: None}[parent]
    row = {"source": "own", "text": text, "author": "Ann", "opening_author": "olive"}
    row["evidence"] = [{"start": word.start(), "end": word.end()} for word in re.finditer("idiot|clown|crybaby", text)]
    row |= {"parent_kind": parent, "parent_author": parent_author}
    harmless, attack = add_people(pa.Table.from_pylist([row | {"flagged": f} for f in (False, True)]), KEY).to_pylist()
    assert (attack["target_key"], attack["target_by"]) == (key_of(target), found_by)
    assert (harmless["target_key"], harmless["target_by"]) == (None, None)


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
    scored = pa.concat_tables(add_people(b, KEY) for b in model.score_batches(batches, of_others=["author", "kind"]))
    assert scored["flagged"].to_pylist() == [False, False, True, True, True]
    assert scored["target_key"].to_pylist() == [None, None, key_of("writer_p"), None, None]
