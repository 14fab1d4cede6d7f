import pyarrow as pa
import pytest
from support.forum import said, store
from support.samples import DAY, INSULT, comment, reddit_comment, reddit_post, write_dump
from support.warehouses import everything_in, rows_of

from threadsift.connectors.batches import to_table
from threadsift.connectors.services.pages import Pages, read_page
from threadsift.pipeline.maintenance.erase import listed_erasure
from threadsift.pipeline.upgrades import open_warehouse
from threadsift.schemas import with_columns
from threadsift.tables.lineage import Lineage

NAME = "Gone_Girl7"
ROWS = [
    reddit_post(),
    reddit_comment("a", "My secret recipe.", at=1, author=NAME),
    reddit_comment("b", f"u/gone\\_girl7 {INSULT}", parent="a", at=DAY),
    reddit_comment("c", f"I agree with {NAME}, and with u/gone.", at=2),
    reddit_comment("d", "On their page.", thread="q", at=3, subreddit=f"u_{NAME}"),
    reddit_comment("e", "Another secret.", at=30 * DAY, author=NAME.lower()),
]


def test_a_forgotten_person_is_in_no_file_and_does_not_come_back(cli, query, warehouse, tmp_path):
    cli("run", write_dump(tmp_path / "first", ROWS[:2]), "--warehouse", warehouse)
    cli("run", write_dump(tmp_path / "second", ROWS), "--warehouse", warehouse)
    theirs = comment("x", "A paid secret.", source="twitter")
    theirs.author = NAME
    pages = Pages(str(warehouse / "sources/x"))
    pages.keep("search", [theirs, comment("y", f"@{NAME} hello", source="twitter")], {"next": 7})
    ((key,),) = (row.values() for row in query("SELECT target_key FROM scores WHERE comment_id = 't1_b'"))
    assert all(word in everything_in(warehouse) for word in ("girl7", "secret recipe", key))

    assert (
        "Erased 2 stored"
        in cli("forget", "--author", f"u/{NAME.upper()}", "--all-sources", "--warehouse", warehouse).out
    )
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


def test_a_name_is_one_person_with_or_without_its_prefix_and_leaves_every_column(cli_without_spark, warehouse):
    links = [
        "reddit.com/user/Heron/comments/1",
        "reddit.com/r/u_heron/2",
        "forum.example/members/heron.12/",
        "a.org/?u=heron",
    ]
    rows = [
        said("own", by="@heron"),
        said("also", by="u/Heron", at=1),
        said("bird", "A heron!", url="a.org/heron-facts"),
    ]
    store(warehouse, rows + [said(f"c{n}", url=link, community="u_heron") for n, link in enumerate(links)])
    before = everything_in(warehouse)
    told = cli_without_spark("forget", "--author", "/u/heron", "--dry-run", "--warehouse", warehouse).out
    assert ("own: 2 erased, 4 blanked" in told, everything_in(warehouse)) == (True, before)
    assert "Erased 2" in cli_without_spark("forget", "--author", "@heron", "--warehouse", warehouse).out
    assert [row["comment_id"] for row in rows_of(warehouse, "comments") if "heron" in str(row).lower()] == ["bird"]


def test_an_id_is_forgotten_in_one_source_only(cli_without_spark, warehouse):
    def forget(*args, code=0):
        return cli_without_spark("forget", "--comment", *args, "--warehouse", warehouse, code=code)

    store(warehouse, [said("3"), said("3", "Other words.", source="other", at=9), said("4")])
    assert "several sources: other, own" in forget("3", code=2).err
    assert "name its --source" in forget("5", code=2).err
    forget("3", "--source", "other")
    forget("4")
    assert [(row["source"], row["comment_id"]) for row in rows_of(warehouse, "comments")] == [("own", "3")]
    later = to_table([comment("4"), comment("4", source="later")])
    later = with_columns(later, {"text": pa.array(["Another text"] * 2), "author": pa.array(["someone_else"] * 2)})
    assert listed_erasure(open_warehouse(str(warehouse)), Lineage()).erase_in_comments(later)["source"].to_pylist() == [
        "later"
    ]


@pytest.mark.parametrize("step", ["forget.find_all_damage", "erase.commit_edited_scores"])
def test_the_next_job_finishes_an_erasure_that_was_cut_short(cli_without_spark, warehouse, monkeypatch, step):
    store(warehouse, [said("a", "My secret recipe.", by=NAME), said("b")])
    with monkeypatch.context() as patch:
        patch.setattr(f"threadsift.pipeline.maintenance.{step}", None)
        cli_without_spark("forget", "--author", NAME, "--warehouse", warehouse, code=1)
    assert "erasure is unfinished" in cli_without_spark("status", "--warehouse", warehouse, code=1).out
    cli_without_spark("analyse", "--warehouse", warehouse)
    assert "recipe" not in everything_in(warehouse)


def test_namesakes_on_other_sources_are_erased_only_when_asked(cli_without_spark, warehouse):
    def forget(*args, code=0):
        return cli_without_spark("forget", "--author", *args, "--warehouse", warehouse, code=code)

    rows = [said("1", by="alex"), said("2", by="alex", source="reddit"), said("3", by="bo")]
    store(warehouse, [*rows, said("4", "Hi @bo", source="reddit")])
    assert "own, reddit. Choose one with --source, or pass --all-sources" in forget("alex", code=2).err
    cli_without_spark("status", "--warehouse", warehouse)
    forget("alex", "--source", "own")
    forget("bo")
    forget("bo")
    assert [(row["comment_id"], row["text"]) for row in rows_of(warehouse, "comments")] == [
        ("2", "Sounds fine."),
        ("4", "Hi @bo"),
    ]
