import json

import pytest
from support.raters import write_sheet
from support.samples import DAY, INSULT, ROOT, comment, reddit_comment, write_dump

from threadsift.connectors.batches import to_table
from threadsift.errors import UsageError
from threadsift.model.local_rules import score_under_rules
from threadsift.rules import Rule, RuleBook, any_of
from threadsift.settings import load_settings

PLACES = {"game": 0, "code": 20, "news": 40}  # Each with its day, too far from the others to be their context.
TEXTS = [INSULT, "Get  REKT, idiot!", "Ring her on (555) 010-0199 at 12 Mill Road.", "Thanks."]
VERDICTS = (
    "SELECT comment_id, score, flagged, categories, watched, run_id FROM scores WHERE community = '{}' ORDER BY 1"
)


@pytest.fixture
def conf(tmp_path, warehouse):
    def write(rules):
        (path := tmp_path / "rules.toml").write_text(f'warehouse = "{warehouse.name}"\nmodel = "fast"\n{rules}')
        return path

    return write


def dump(path, places=PLACES):
    return write_dump(
        path,
        [
            reddit_comment(f"{place}{n}", text, thread=f"{place}t{n}", at=PLACES[place] * DAY + n, subreddit=place)
            for place in places
            for n, text in enumerate(TEXTS)
        ],
    )


def test_a_rule_changes_its_own_community_alone_and_preview_tells_first(cli, query, warehouse, conf, tmp_path):
    cli("run", dump(tmp_path / "dump"), "--conf", conf(""))
    before = {place: query(VERDICTS.format(place)) for place in PLACES}
    rules = conf(
        """[[rules]]
        community = "GA*"
        allow = ["get rekt, idiot"]
        watch = { phone = ['\\d{3}-\\d{4}'] }
        [[rules]]
        community = "code"
        thresholds = { score = 1 }
        [[rules]]
        source = "redit"
        thresholds = { score = 0 }"""
    )
    previewed = cli("preview", "--conf", rules)
    assert "flagged: 6 now, 3 with it" in previewed.out
    assert "phone: 0 now, 1 with it" in previewed.out
    assert "Rule 3 matches no stored comment" in previewed.err
    assert "on 2 day(s)" in cli("score", "--conf", rules).out
    assert "Nothing to score" in cli("score", "--conf", rules).out
    assert "Rule 3 matches" in cli("status", "--conf", rules).out

    assert query(VERDICTS.format("news")) == before["news"]
    assert [(row["flagged"], row["watched"]) for row in query(VERDICTS.format("game"))] == [
        *((True, None), (False, None), (False, ["phone"]), (False, None))
    ]
    assert [row["score"] for row in query(VERDICTS.format("code"))] == [row["score"] for row in before["code"]]
    assert cli("queue", "--conf", rules, "--community", "code").out == "Nothing awaits review.\n"
    assert query("SELECT community, own_thresholds, watched FROM daily_rates WHERE community < 'h' ORDER BY 1") == [
        {"community": "code", "own_thresholds": '{"score": 1.0}', "watched": 0},
        {"community": "game", "own_thresholds": None, "watched": 1},
    ]
    cli("report", "--conf", rules, "--out", page := tmp_path / "report.html")
    assert "own thresholds: score 1" in page.read_text()
    assert "<mark>010-0199</mark>" in page.read_text()

    cli("score", "--conf", conf(""))
    without_run = VERDICTS.replace(", run_id", "")
    assert query(without_run.format("game")) == [
        {k: v for k, v in row.items() if k != "run_id"} for row in before["game"]
    ]


def test_decisions_adapt_only_the_community_that_made_them(cli, query, conf, tmp_path, warehouse):
    rows = [
        reddit_comment(f"{place}{n}", text, thread=f"{place}t{n}", subreddit=place)
        for place in ("game", "news")
        for n, text in enumerate(["I will kill you next round", INSULT] * 30)
    ]
    cli("run", write_dump(tmp_path / "dump", rows), "--conf", conf(""))
    outputs = "SELECT comment_id, score, threat, categories FROM scores WHERE community = '{}' ORDER BY 1"
    before = {place: query(outputs.format(place)) for place in ("game", "news")}
    decisions = [{"comment_id": f"game{n}", "verdict": "removed" if n % 2 else "approved"} for n in range(60)]
    cli("import-labels", write_sheet(tmp_path / "decisions.csv", decisions), "--warehouse", warehouse)
    cli("train", "--from", "fast", "--warehouse", warehouse, "--out", tmp_path / "ours")
    cli("score", "--warehouse", warehouse, "--model", tmp_path / "ours")
    assert query(outputs.format("news")) == before["news"]
    assert "threat" in before["game"][0]["categories"]
    assert query(outputs.format("game"))[0]["threat"] < before["game"][0]["threat"] / 2

    cli("train", "--from", "fast", "--warehouse", warehouse, "--out", tmp_path / "wide", "--everywhere")
    cli("score", "--warehouse", warehouse, "--model", tmp_path / "wide")
    assert query(outputs.format("news"))[0]["score"] < before["news"][0]["score"]


def test_the_example_lists_find_a_phone_number_and_an_address(cli, query, warehouse, tmp_path):
    cli("run", dump(tmp_path / "dump", ["news"]), "--conf", ROOT / "conf/rules.toml", "--warehouse", warehouse)
    assert [row["watched"] for row in query(VERDICTS.format("news"))] == [None, None, ["address", "phone"], None]
    assert "Mill" not in json.dumps(query("FROM runs"))


def test_the_later_rule_wins_for_each_key(conf):
    rules = """[[rules]]
        thresholds = { score = 0.5, threat = 0.5 }
        watch = { a = ["a"], b = ["b"] }
        policy = "Be kind."
        [[rules]]
        community = "[x].?"
        thresholds = { score = 0.8 }
        watch = { a = [] }"""
    book = RuleBook(load_settings(conf(rules)).rules)
    own = book.local("own", "[X].1")
    assert (own.thresholds, own.watch, own.policy) == ({"score": 0.8, "threat": 0.5}, {"b": ("b",)}, "Be kind.")
    assert book.local("own", "xa1").thresholds["score"] == book.local("own", None).thresholds["score"] == 0.5


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("thresholds = { hate = 0.5 }", "hate is not one of score"),
        ("thresholds = { score = 80 }", "less than or equal to 1"),
        ("watch = { mine = ['(?<=a)b'] }", "pattern 1 of mine is not valid in RE2"),
        ("watch = { mine = ['a*'] }", "would match every comment"),
        ("watch = { threat = ['a'] }", "like no category"),
        ("allowed = ['a']", "no such setting"),
    ],
)
def test_a_wrong_rule_is_refused_with_its_cause(conf, rule, cause):
    with pytest.raises(UsageError, match=cause):
        load_settings(conf(f"[[rules]]\n{rule}"))


def test_a_long_list_is_searched_in_parts_that_lose_no_pattern(fast):
    patterns = [f"word{n}x" for n in range(1500)]
    rules = RuleBook([Rule(watch={"mine": patterns})])
    assert len(any_of(tuple(patterns))) > 2
    rows = to_table([comment(str(n), text, at=n) for n, text in enumerate(["é WORD0x", "word1499x", "word1500x"])])
    (scored,) = score_under_rules(fast, rules, [rows])
    spans = [[(span["start"], span["end"]) for span in some or ()] for some in scored["category_evidence"].to_pylist()]
    assert (scored["watched"].to_pylist(), spans) == ([["mine"], ["mine"], None], [[(2, 8)], [(0, 9)], []])
