import pyarrow.parquet as pq
from support.samples import DAY, INSULT, comment, reddit_comment, reddit_post, write_dump

from threadsift.connectors.pages import Pages, read_page

NAME = "Gone_Girl7"
ROWS = [
    reddit_post(),
    reddit_comment("a", "My secret recipe.", at=1, author=NAME),
    reddit_comment("b", f"u/gone\\_girl7 {INSULT}", parent="a", at=DAY),
    reddit_comment("c", f"I agree with {NAME}, and with u/gone.", at=2),
    reddit_comment("d", "On their page.", thread="q", at=3, subreddit=f"u_{NAME}"),
    reddit_comment("e", "Another secret.", at=30 * DAY, author=NAME.lower()),
]


def everything_in(warehouse):
    files = [path for path in warehouse.rglob("*") if path.is_file()]
    decoded = (
        str(pq.ParquetFile(path).read().to_pylist()) if path.suffix == ".parquet" else path.read_text()
        for path in files
    )
    return " ".join([*decoded, *map(str, files)]).lower()


def test_a_forgotten_person_is_in_no_file_and_does_not_come_back(cli, query, warehouse, tmp_path):
    cli("run", write_dump(tmp_path / "first", ROWS[:2]), "--warehouse", warehouse)
    cli("run", write_dump(tmp_path / "second", ROWS), "--warehouse", warehouse)
    theirs = comment("x", "A paid secret.", source="twitter")
    theirs.author = NAME
    pages = Pages(str(warehouse / "sources/x"))
    pages.keep("search", [theirs, comment("y", f"@{NAME} hello", source="twitter")], {"next": 7})
    ((key,),) = (row.values() for row in query("SELECT target_key FROM scores WHERE comment_id = 't1_b'"))
    assert all(word in everything_in(warehouse) for word in ("girl7", "secret recipe", key))

    assert "Erased 2 stored" in cli("forget", "--author", f"u/{NAME.upper()}", "--warehouse", warehouse).out
    assert not any(word in everything_in(warehouse).replace("secret.key", "") for word in ("girl7", "secret"))
    assert key not in str(query("FROM scores"))
    page = read_page(pages.units[0].place)
    assert ([row.text for row in page.comments], page.cursors) == (["@__________ hello"], {"next": 7})

    again = [*ROWS, ROWS[1] | {"author": "[deleted]"}, reddit_comment("new", "A new secret.", author=NAME)]
    assert (
        "4 were left out as forgotten"
        in cli("run", write_dump(tmp_path / "backfill", again), "--warehouse", warehouse).out
    )
    assert not any(word in everything_in(warehouse).replace("secret.key", "") for word in ("girl7", "secret"))
    assert [
        tuple(row.values())
        for row in query(
            "SELECT text, context_status FROM scores JOIN comments USING (comment_id, kind) "
            "WHERE kind = 'comment' ORDER BY comment_id"
        )
    ] == [
        (f"u/___________ {INSULT}", "parent_missing"),
        ("I agree with __________, and with u/gone.", "reply"),
        ("On their page.", "parent_missing"),
    ]


def test_one_comment_can_be_forgotten_even_before_it_arrives(cli, query, warehouse, tmp_path):
    cli("run", write_dump(tmp_path / "first", ROWS[:2]), "--warehouse", warehouse)
    for comment_id in "t1_a", "t1_c":
        cli("forget", "--comment", comment_id, "--warehouse", warehouse)
    assert "recipe" not in everything_in(warehouse)
    cli("run", write_dump(tmp_path / "second", ROWS), "--warehouse", warehouse)
    assert [row["comment_id"] for row in query("FROM scores ORDER BY comment_id")] == ["t1_b", "t1_d", "t1_e", "t3_p"]


def test_forgetting_someone_reworks_incidents_at_once_under_the_rules_in_use(cli, query, warehouse, tmp_path):
    (tmp_path / "rules.toml").write_text("[incidents]\npile_on_people = 2")
    rows = [reddit_post(author="victim")]
    rows += [reddit_comment(name, INSULT, at=day * DAY, author=name) for day, name in enumerate(["ann", "bob", "cat"])]
    cli("run", write_dump(tmp_path / "dump", rows), "--warehouse", warehouse, "--conf", tmp_path / "rules.toml")
    keys = {row["author"]: row["author_key"] for row in query("FROM scored_comments")}
    for name, left, flagged in ("cat", [{"attacks": 2}], 2), ("victim", [], 2):
        cli("forget", "--author", name, "--warehouse", warehouse)
        assert query("SELECT attacks FROM incidents") == left
        assert query("SELECT sum(flagged) AS n FROM daily_rates") == [{"n": flagged}]
        assert not any(keys[name] in everything_in(warehouse / table) for table in ("scores", "attacks", "incidents"))
