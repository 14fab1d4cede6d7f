import numpy as np
import pyarrow as pa
import pytest
from support.samples import DAY, INSULT, comment, random_dump, read_file, reddit_comment, write_dump
from tokenizers import Tokenizer

from threadsift.connectors.batches import to_table
from threadsift.errors import UsageError
from threadsift.features.text.folding import folding_table
from threadsift.features.text.own_words import own_tokens
from threadsift.features.text.plain_text import plain_texts
from threadsift.model import gate_for_share, load_model
from threadsift.model.recipes.careful.encoder import CHUNK, chunked
from threadsift.model.recipes.careful.excerpts import Excerpt, most_suspect
from threadsift.model.recipes.careful.suspicion import length_boosts, suspicion
from threadsift.model_output import OUTPUTS

POLITE = "The second section could use a few more sources, but the tables are clear. "


def test_the_encoder_reads_the_authors_own_words_undisguised():
    texts = pa.array(
        ["> you fool\nI’m 21, u/ann said “1d10t” at www.example.org. L o s e r!", "Not me", None, "ok 🤡🤡"]
    )
    assert plain_texts(texts, own_tokens(texts, folding_table()), np.array([True, False, True, True])) == [
        'I\'m 21 , @user said " idiot " at url loser !',
        "",
        "ok (clown face)",
    ]


@pytest.mark.parametrize("words", [0, 1, 12, 95, 96, 97, 180, 181, 1000])
def test_chunks_hold_every_piece_of_a_text(careful, words):
    tokenizer = Tokenizer.from_str(careful.detector.arrays["tokenizer"].tobytes().decode())
    text = " ".join(sorted(word for word in tokenizer.get_vocab() if word.isascii() and word.isalpha())[:words])
    (chunks,) = chunked(tokenizer, [text])
    assert max(map(len, chunks)) <= CHUNK + 2
    assert {piece for chunk in chunks for piece in chunk} == set(tokenizer.encode(text).ids)


def test_a_long_comment_is_read_to_its_end(careful):
    without, with_insult = careful.score_texts([POLITE * 60, POLITE * 60 + INSULT])
    assert without < careful.threshold <= with_insult


def test_a_score_does_not_depend_on_its_batch_or_its_partition(careful, cli, query, warehouse, tmp_path):
    dump = write_dump(tmp_path / "dump", random_dump(7))
    rows = to_table(read_file(dump))
    texts = rows["text"].to_pylist()[:40]
    np.testing.assert_array_equal(careful.score_texts(texts), [careful.score_texts([text])[0] for text in texts])
    cli("run", dump, "--warehouse", warehouse, "--model", "careful", "--gate", 0.1, "--partitions", 7)
    expected = load_model("careful", gate=0.1).score_table(rows).select(["comment_id", "score", "stage"])
    assert query("SELECT comment_id, score, stage FROM scores ORDER BY 1") == expected.sort_by("comment_id").to_pylist()


def test_earlier_days_are_read_only_as_far_as_tonights_scores_need(careful, monkeypatch):
    rows = to_table([comment(f"c{n}", f"Point {n}.", (n and f"c{n - 1}") or None, n, thread="a") for n in range(9)])
    rows = pa.concat_tables([rows, to_table([comment("d", thread="b")])])
    expected, read = careful.score_table(rows).slice(8), []
    encode = careful.detector.encoder.log_odds
    monkeypatch.setattr(careful.detector.encoder, "log_odds", lambda texts: read.extend(texts) or encode(texts))
    (found,) = careful.score_batches([rows.append_column("wanted", [np.arange(10) >= 8])])
    assert found.drop_columns("wanted").to_pylist() == expected.to_pylist()
    assert read == ["Point 5", "Point 6", "Point 7", "Point 8", "Sounds fine"]


def test_below_the_gate_the_fast_score_stands(careful, fast):
    texts, cascade = [INSULT, "Thanks, that helped.", None], load_model("careful", gate=0.2)
    scored = cascade.score_table(to_table([comment(str(n), text, thread=str(n)) for n, text in enumerate(texts)]))
    assert scored["stage"].to_pylist() == ["careful", "fast", None]
    assert scored["score"].to_pylist() == [careful.score_texts(texts)[0], fast.score_texts(texts)[1], None]
    assert cascade.model_id != careful.model_id
    with pytest.raises(UsageError, match="gate is for a standard or careful model"):
        load_model("fast", gate=0.2)


@pytest.mark.parametrize(("share", "read"), [(0, 0), (0.25, 2), (0.3, 2), (1, 8)])
def test_the_gate_for_a_share_lets_no_more_than_that_through(careful, share, read):
    texts = [INSULT, "You clown.", "What a stupid idea.", "Thanks.", "Use rye.", "See you.", "Nice.", "It rains.", None]
    cascade = load_model("careful", gate=gate_for_share(careful, texts, share))
    scored = cascade.score_table(to_table([comment(str(n), text) for n, text in enumerate(texts)]))
    assert scored["stage"].to_pylist().count("careful") == read


def test_a_share_becomes_a_gate_that_later_nights_keep(cli, query, warehouse, tmp_path, monkeypatch):
    monkeypatch.setattr("threadsift.pipeline.models.FEWEST_TO_FIX_GATE", 4)
    texts = [INSULT, "Thanks.", "Use rye.", "See you."]
    first = write_dump(tmp_path / "first", [reddit_comment(f"a{n}", text) for n, text in enumerate(texts)])
    raid = write_dump(tmp_path / "raid", [reddit_comment(f"b{n}", INSULT, at=30 * DAY) for n in range(9)])
    (conf := tmp_path / "settings.toml").write_text("gate_share = 0.25")
    assert "Fixed the gate at" in cli("run", first, "--conf", conf, "--warehouse", warehouse).err
    cli("run", raid, "--conf", conf, "--warehouse", warehouse)
    found = query("SELECT count(DISTINCT model_id) AS models, count_if(stage = 'careful') AS read FROM scores")
    assert found == [{"models": 1, "read": 10}]
    cli("status", "--conf", conf, "--warehouse", warehouse)
    cli("score", "--conf", conf, "--warehouse", warehouse, "--gate", 1)
    assert query("SELECT DISTINCT stage FROM scores") == [{"stage": "fast"}]
    assert "not both" in cli("score", "--warehouse", warehouse, "--gate", 1, "--gate-share", 1, code=2).err
    refused = cli("score", "--warehouse", warehouse, "--model", "fast", "--gate-share", 0.1, code=2)
    assert "this one is fast" in refused.err


def encoder_inputs(model, texts, monkeypatch):
    read, encode = [], model.detector.encoder.log_odds
    monkeypatch.setattr(model.detector.encoder, "log_odds", lambda texts: read.extend(texts) or encode(texts))
    model.predict(texts)
    return read


def test_the_default_reads_only_the_suspect_part_of_a_suspect_comment(model, monkeypatch):
    (read,) = encoder_inputs(model, ["Thanks, that helped.", POLITE * 20 + INSULT + " " + POLITE * 20], monkeypatch)
    assert (model.recipe, "You are a worthless idiot" in read, len(read) < 6 * len(POLITE)) == ("standard", True, True)


def test_rude_but_harmless_sentences_cannot_crowd_an_attack_out(model):
    decoys = "I am such a stupid fucking worthless idiot and a pathetic moron. " * 20
    assert model.predict([decoys + "You are a moron."]).flagged[0]


def test_standard_and_careful_share_one_encoder(model, careful):
    np.testing.assert_equal(model.arrays, careful.arrays)


def test_a_possible_threat_passes_the_gate_at_a_lower_probability_than_an_insult(model):
    boosts, gate = model.detector.settings["gate_boosts"], model.detector.settings["gate"]
    passes = dict(zip(OUTPUTS, suspicion(np.eye(len(OUTPUTS)) * gate / 4, boosts) >= gate, strict=True))
    assert [passes[name] for name in ("score", "insult", "threat", "distress")] == [False, False, True, True]


def test_a_short_text_passes_the_built_in_gate_sooner_but_whatever_fast_flags_is_read(model, fast):
    assert list(length_boosts(np.array([0, 4, 10, 20, 500]), 4, 20)) == [5, 5, 2, 1, 1]
    assert model.detector.settings["gate"] < fast.threshold
    texts = [f"That is a {word} take." for word in ("silly", "bad", "dumb", "weird", "lazy", "wild", "poor")]
    rows = to_table([comment(str(n), text, thread=str(n)) for n, text in enumerate(texts)])
    same_for_all = load_model(gate=model.detector.settings["gate"])
    built_in, given = (one.score_table(rows)["stage"].to_pylist().count("careful") for one in (model, same_for_all))
    assert built_in > given


@pytest.mark.parametrize(
    ("excerpt", "expected"),
    [(Excerpt(1), "c c c"), (Excerpt(5), "a a c c c"), (Excerpt(99), "a a b c c c"), (Excerpt(1, 2.0), "a a c c c")],
)
def test_an_excerpt_holds_the_most_suspect_sentences_in_their_order(excerpt, expected):
    texts = pa.array(["x. y.", "a a. b. c c c."])
    tokens, by_sentence = own_tokens(texts, folding_table()), np.array([[9.0, 0], [9, 0], [0, 2], [1, 0], [3, 0]])
    kept = tokens.keeping(most_suspect(tokens, by_sentence, np.array([False, True]), excerpt))
    assert [text.replace(". ", "") for text in plain_texts(texts, kept, np.ones(2, bool))] == ["", expected]
