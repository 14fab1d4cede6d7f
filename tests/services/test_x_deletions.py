import pytest
from support.loopback import section
from support.samples import DAY, INSULT, json_lines
from support.warehouses import everything_in
from support.x_server import x_at_noon


@pytest.fixture
def x(monkeypatch):
    with x_at_noon(monkeypatch) as server:
        yield server


def test_nights_erase_what_is_gone_from_every_place_for_good(x, cli, query, warehouse, tmp_path):
    waiting = x.post("Snorfle, from last week.", ago=5 * DAY, author="gone_early")
    attack = x.post(f"@bob {INSULT} Blatherwick bread.", author="gone_author", reply_to=waiting)
    reply = x.post("Leave the bread alone.", ago=1800, author="cat", reply_to=attack)
    archive = json_lines([x.page([x.posts[attack]], {"expansions": "author_id", "tweet.fields": "author_id"})])
    (tmp_path / "own.csv").write_text("id,created_at,text\n7,2024-01-10,A row of our own.\n")
    settings = '[export]\ndestination = "out/scores.csv"\nwith_text = true\n'
    settings += section("x", x.settings(keywords=["bread"]))
    (conf := tmp_path / "x.toml").write_text(settings)

    def night(code=0):
        return cli("nightly", "--conf", conf, "--warehouse", warehouse, "--day", "2024-01-10", code=code)

    def held():
        return everything_in(warehouse) + everything_in(tmp_path / "out")

    cli("ingest", tmp_path / "own.csv", "--source", "twitter", "--warehouse", warehouse)
    night()
    x.take_down(attack, "suspended"), x.take_down(waiting)
    x.job_outcome = "failed"
    assert "not checked for deletions: X's compliance job 2 ended as failed" in night(code=1).err
    words = "snorfle", "blatherwick", "gone_early", "gone_author"
    assert all(word in held() for word in words)
    assert query("SELECT sum(flagged) AS n FROM daily_rates") == [{"n": 1}]

    x.job_outcome = "complete"
    night()
    assert not any(word in held() for word in words)
    assert query("SELECT sum(flagged) AS n FROM daily_rates") == [{"n": 0}]
    (tmp_path / "old.jsonl").write_bytes(archive)
    cli("ingest", tmp_path / "old.jsonl", "--warehouse", warehouse)
    assert query(
        "SELECT comment_id, c.status, text, score IS NULL AS unscored, author_key IS NULL AS nameless "
        "FROM comments c JOIN scores USING (comment_id) ORDER BY comment_id"
    ) == [
        {"comment_id": attack, "status": "deleted", "text": None, "unscored": True, "nameless": True},
        {"comment_id": reply, "status": "visible", "text": "Leave the bread alone."}
        | {"unscored": False, "nameless": False},
        {"comment_id": "7", "status": "visible", "text": "A row of our own.", "unscored": False, "nameless": True},
    ]


def test_a_day_without_its_text_loses_the_author_and_the_score(x, cli, query, warehouse, tmp_path):
    attack = x.post(f"{INSULT} Bread.", author="gone_author")
    (conf := tmp_path / "x.toml").write_text("keep_text_days = 30\n" + section("x", x.settings(keywords=["bread"])))
    cli("nightly", "--conf", conf, "--warehouse", warehouse)
    assert query("SELECT text, flagged FROM comments, scores") == [{"text": None, "flagged": True}]
    x.take_down(attack, "protected")
    cli("nightly", "--conf", conf, "--warehouse", warehouse)
    assert query("SELECT status, flagged, author_key FROM scores") == [
        {"status": "deleted", "flagged": None, "author_key": None}
    ]
    assert (query("SELECT * FROM attacks"), "gone_author" in everything_in(warehouse)) == ([], False)
    cli("status", "--warehouse", warehouse)
