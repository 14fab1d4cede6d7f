import random
from itertools import groupby

import pytest
from deltalake import DeltaTable
from support.samples import (
    DAY,
    INSULT,
    ROOT,
    START,
    comment,
    labelled,
    labelled_texts,
    random_dump,
    reddit_comment,
    reddit_post,
    write_dump,
)
from support.scored import SCORES_BUT_KEYS

from threadsift.model.recipes import yin2009
from threadsift.model.store import save_model
from threadsift.model.training import Training
from threadsift.pipeline import score
from threadsift.schemas import SCORES

COMMENTS = "FROM comments ORDER BY comment_id"


@pytest.fixture
def run(cli, warehouse, tmp_path):
    """Ingest and score some rows."""
    names = iter(range(100))
    return lambda rows, *args, on=warehouse: cli(
        "run", write_dump(tmp_path / f"{next(names)}.jsonl", rows), "--warehouse", on, *args
    )


def test_a_dump_becomes_scores_with_context_and_without_names(run, query, warehouse, model):
    run(
        [
            reddit_post(author="ann"),
            reddit_comment("a", "About bread: use rye.", at=1, author="bob"),
            reddit_comment("b", f"&gt; use rye\n\n{INSULT}", parent="a", at=3 * DAY, author="cat"),
            reddit_comment("c", "[deleted]", parent="b", at=3 * DAY + 1, author="[deleted]"),
            reddit_comment("d", "Agreed.", parent="lost", at=3 * DAY + 2, author="Bob"),
        ]
    )
    a, b, c, d, post = query("SELECT s.*, text FROM scores s JOIN comments USING (comment_id) ORDER BY comment_id")
    assert [row["flagged"] for row in (post, a, b, c, d)] == [False, False, True, False, False]
    assert (c["score"], c["text_score"], c["author_key"], c["status"]) == (None, None, None, "deleted")
    assert (b["context_status"], d["context_status"]) == ("reply", "parent_missing")
    assert b["parent_hostility"] == pytest.approx(a["text_score"])
    assert b["text_score"] == model.score_texts([INSULT])[0]
    assert "idiot" in " ".join(b["text"][span["start"] : span["end"]] for span in b["evidence"])
    assert b["target_key"] == a["author_key"] == d["author_key"] != b["author_key"]
    assert {row["model_id"] for row in (a, b, c)} == {model.model_id}
    assert query("SELECT scored, flagged, outcome FROM runs") == [{"scored": 4, "flagged": 1, "outcome": "done"}]
    # Other Delta readers see the same table, and neither names nor the key are in it.
    stored = DeltaTable(warehouse / "scores").to_pandas(engine="datafusion")
    assert (list(stored.columns), len(stored)) == (SCORES.names, 5)
    everything = stored.to_csv() + str(query("FROM runs"))
    assert not any(secret in everything for secret in ("bob", "rye", (warehouse / "secret.key").read_text()))


@pytest.mark.parametrize(("recipe", "seed"), [("fast", 1), ("yin2009", 3)])
def test_any_split_order_repetition_and_partition_count_gives_the_same_tables(
    run, query, tmp_path, monkeypatch, recipe, seed
):
    rows, rng, model = random_dump(seed, comments=90, threads=12, days=16), random.Random(seed), "fast"
    rows += [
        row | {"body": rng.choice(["Edited.", "[removed]", "[deleted]"]), "edited": START + 20 * DAY}
        for row in rng.sample(rows[12:], 6)
    ]
    if recipe == "yin2009":
        texts, labels = labelled_texts(80)
        training = Training(labelled([comment(str(n), text, at=n) for n, text in enumerate(texts)], labels))
        save_model(yin2009.fit(training), model := tmp_path / "model")
    run(rows, "--partitions", 1, "--model", model, on=tmp_path / "backfill")
    by_day = [list(day) for _, day in groupby(sorted(rows, key=day_of), day_of)]
    nights = [[] for _ in range(4)]
    for day in by_day:
        usual = rng.choice(nights)
        for row in day * rng.choice([1, 1, 2]):
            (usual if rng.random() < 0.85 else rng.choice(nights)).append(row)
    for number, night in enumerate(nights):
        with monkeypatch.context() as patch:
            if number % 2:  # No bucket fits, so these nights go through the shuffle.
                patch.setattr("threadsift.tables.comments.threads.LARGEST_PIECE", 0)
            run(rng.sample(night, len(night)), "--partitions", rng.randint(2, 7), "--model", model)
    for table in COMMENTS, SCORES_BUT_KEYS:
        assert query(table) == query(table, on=tmp_path / "backfill")
    assert len(query(COMMENTS)) == 102


def day_of(row):
    return row["created_utc"] // DAY


def test_a_backfill_is_asked_for_and_resumes_where_it_stopped(run, cli, query, warehouse, monkeypatch):
    run([reddit_comment(f"c{day}", at=day * 10 * DAY) for day in range(3)], "--threshold", 0)
    assert "3 day(s) keep scores from another model" in run([reddit_comment("new", at=40 * DAY)]).err
    assert len(query("FROM flagged_comments")) == 3
    monkeypatch.setattr("threadsift.pipeline.score.ROWS_IN_COMMIT", 1)
    with monkeypatch.context() as failing:
        commits = iter([score.commit_scores])
        failing.setattr(score, "commit_scores", lambda *args: next(commits)(*args))
        cli("score", "--warehouse", warehouse, "--model", "standard", code=1)
    assert len(query("FROM flagged_comments")) == 2
    assert "on 2 day(s)" in cli("score", "--warehouse", warehouse, "--model", "standard").out
    assert query("FROM flagged_comments") == []


def test_only_days_whose_inputs_changed_are_scored_again(run, cli, query, warehouse):
    def days_of_last_run():
        last = "(SELECT max_by(run_id, started_at) FROM runs)"
        return [
            row["d"] for row in query(f"SELECT DISTINCT day(day) AS d FROM scores WHERE run_id = {last} ORDER BY 1")
        ]

    run([reddit_comment(f"c{day}", thread="q" if day == 5 else "p", at=(day - 1) * DAY) for day in (1, 3, 5, 10, 11)])
    assert "Nothing to score" in cli("score", "--warehouse", warehouse).out
    run([reddit_comment("late", at=2 * DAY)])
    assert days_of_last_run() == [3, 10]
    run([reddit_comment("aside", thread="r", at=2 * DAY)])
    assert days_of_last_run() == [3]
    cli("score", "--warehouse", warehouse, "--threshold", 0, "--from", "2024-01-10")
    assert days_of_last_run() == [10, 11]
    assert query("SELECT sum(flagged) AS n FROM daily_rates") == [{"n": 2}]
    assert len(query("FROM flagged_comments")) == 2


def test_the_example_settings_score_the_sample_threads(cli, query, warehouse):
    cli("run", "--conf", ROOT / "conf/threadsift.toml", "--warehouse", warehouse)
    assert {
        row["author"] for row in query("SELECT author FROM comments JOIN scores USING (comment_id) WHERE flagged")
    } == {"torque_tyrant", "grumble_gravel", "blitz_baron", "kerb_crow", "diesel_dove", "rook_rumour"}


def test_score_keeps_another_models_days_unless_a_model_is_named(run, cli, query, warehouse, tmp_path, model, fast):
    run([reddit_comment("a", INSULT)], "--model", "fast")
    (conf := tmp_path / "settings.toml").write_text("partitions = 2")
    assert "keep scores from another model" in cli("score", "--conf", conf, "--warehouse", warehouse).err
    assert "another model" not in cli("status", "--conf", conf, "--warehouse", warehouse).out
    assert query("SELECT model_id FROM scores") == [{"model_id": fast.model_id}]
    conf.write_text('model = "standard"')
    cli("score", "--conf", conf, "--warehouse", warehouse)
    assert query("SELECT model_id FROM scores") == [{"model_id": model.model_id}]
