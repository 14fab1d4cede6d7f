import pytest
from support.samples import comment, post

from threadsift.connectors.batches import to_table
from threadsift.features.context.targets import find_targets

THREAT = "I am going to hunt you down and cut your throat"
DISGUISES = ["> {}", "&gt; {}", "```\n{}\n```", "[quote]{}[/quote]", "<blockquote>{}</blockquote>", "<code>{}</code>"]


def last_of(model, comments):
    return model.score_table(to_table(comments)).to_pylist()[-1]


@pytest.mark.parametrize("disguise", DISGUISES)
def test_a_threat_cannot_hide_in_a_quotation_or_in_code(bundled, disguise):
    quoted = disguise.format(THREAT)
    found = bundled.predict([f"hmm\n{quoted}", f"{quoted}\n\nanyway, enjoy your evening", f"Ça va très bien\n{quoted}"])
    assert found.flagged.all()
    assert (found.threat >= bundled.thresholds["threat"]).all()


@pytest.mark.parametrize(
    "reply", ["That is a threat, and I have reported it.", "Why would you say that to anyone?", "My ex sent me that."]
)
def test_a_quotation_that_the_comment_disowns_does_not_count(bundled, reply):
    assert bundled.predict([f"> {THREAT}\n\n{reply}"]).equals(bundled.predict([reply]))


@pytest.mark.parametrize(
    "before",
    [
        [post(), comment("a", f"Listen. **{THREAT.upper()}!** Got it?", "p", 1)],
        [post(), comment("z", THREAT, "p", 1), comment("a", "Calm down.", "z", 2)],
        [post(f"A stranger wrote: {THREAT}"), comment("a", "Oh no.", "p", 1)],
    ],
)
def test_a_quotation_of_the_thread_does_not_count(model, before):
    row = last_of(model, [*before, comment("b", f"> {THREAT}\n\nlol", "a", 9)])
    assert (row["flagged"], row["categories"]) == (False, [])


def test_a_threat_cannot_hide_inside_a_true_quotation(model):
    said = "The buses were late again this morning and nobody at the depot would pick up the phone"
    row = last_of(model, [comment("a", said), comment("b", f"> {said} and {THREAT}\n\nlol", "a", 1)])
    assert "threat" in row["categories"]


def test_repeating_a_false_quotation_does_not_make_it_true(model):
    text = f"lol\n> {THREAT}"
    assert last_of(model, [comment("a", text), comment("b", text, at=1)])["flagged"]


def test_a_hidden_attack_has_its_evidence_and_its_target(model):
    rows = to_table([comment("a"), comment("b", "nice weather\n> you are a worthless idiot", "a", 1)])
    (scored,) = model.score_batches([rows], of_others=["author", "kind"])
    row = scored.to_pylist()[1]
    assert "idiot" in " ".join(row["text"][span["start"] : span["end"]] for span in row["evidence"])
    assert find_targets(scored).names.to_pylist() == [None, "writer_a"]
