import logging
import traceback
from datetime import date

import pytest
from support.loopback import HANG_UP, SILENCE, Answer, fetch, kept_text
from support.samples import DAY, ROOT, START
from support.x_server import FORBIDDEN, MONTHLY_CAP, NO_CREDIT, NOW, TOKEN, invalid, rate_limit, x_at_noon

from threadsift import storage
from threadsift.connectors.records import MICROS, Request
from threadsift.connectors.registry import configured_sources
from threadsift.errors import UsageError
from threadsift.settings import Days, load_settings


@pytest.fixture
def x(monkeypatch):
    with x_at_noon(monkeypatch) as server:
        yield server


def source(x, **settings):
    return configured_sources({"live": x.settings(**({"keywords": ["bread"]} | settings))})["live"]


@pytest.fixture
def run(x, tmp_path):
    def run(days=None, commit=True, **settings):
        records, request = fetch(source(x, **settings), tmp_path, days, commit)
        return {record.comment_id: record for record in records}, request

    return run


def many(x, count, ago=3600, text="bread"):
    """Three to a second, so that pages end in the middle of one."""
    return {x.post(text, ago + number // 3, author=f"user{number}") for number in range(count)}


@pytest.mark.parametrize("new_names", [False, True])
def test_a_reply_comes_with_its_parent_its_author_and_its_whole_text(x, run, new_names):
    x.new_names = new_names
    root = x.post("What to bake?", ago=3 * DAY, author="bob")
    parent = x.post("A cake", ago=2 * DAY, author="cat", reply_to=root)
    reply = x.post(text := "bread & <butter> " + "and more " * 40, reply_to=parent)
    rows, request = run()
    assert rows.keys() == {parent, reply}
    row = rows[reply]
    assert (row.source, row.thread_id, row.parent_id, row.kind, row.author) == (
        "twitter",
        root,
        parent,
        "comment",
        "ann",
    )
    assert (row.text, row.created_at, rows[parent].author) == (text, (NOW - 3600) * MICROS, "cat")
    assert (request.counts["posts paid for"], request.counts["users paid for"]) == (2, 2)


def test_an_edited_post_keeps_its_first_id_and_its_replies_whichever_page_they_are_on(x, run):
    first = x.post("braed", ago=9000)
    edit = x.post("bread", ago=8000, edits=first)
    reply = x.post("bread?", ago=7000, reply_to=edit)
    many(x, 120, ago=5000)
    deep = x.post("bread!", ago=100, reply_to=reply)
    rows, _ = run(budget=50)
    assert (rows[first].text, rows[first].kind, edit in rows) == ("bread", "post", False)
    assert (rows[first].created_at, rows[first].observed_at) == ((NOW - 9000) * MICROS, (NOW - 8000) * MICROS)
    assert (rows[reply].parent_id, rows[reply].thread_id, rows[deep].thread_id) == (first, first, first)
    later = x.post("bread again", ago=0, reply_to=deep)
    x.clock.now += 60
    assert run()[0][later].thread_id == first


def test_a_retweet_gives_way_to_the_original(x, run):
    original = x.post("Nice bread, and the rest of it", ago=3 * DAY, author="bob")
    x.post("RT @bob: Nice bread…", retweets=original)
    rows, request = run()
    assert [(own, row.author) for own, row in rows.items()] == [(original, "bob")]
    assert request.counts["retweets left out"] == 1


def test_a_parent_that_is_not_found_is_deleted_but_a_protected_one_is_only_missing(x, run):
    deleted, hidden = x.post("one", ago=5000), x.post("two", ago=5000)
    replies = {x.post("bread", reply_to=parent) for parent in (deleted, hidden)}
    x.gone = {deleted: "resource-not-found", hidden: "not-authorized-for-resource"}
    rows, request = run()
    assert rows.keys() == {deleted, *replies}
    assert (rows[deleted].status, rows[deleted].created_at) == ("deleted", (NOW - 5000) * MICROS)
    assert (request.counts["partial errors"], request.failures) == (2, [])


def test_settings_become_queries_in_which_a_keyword_stays_text(x, run):
    run(keywords=['a" OR from:b \\'], mentions=["@Ann"], conversations=[12], queries=["a OR b"], language="en")
    terms = ['"a OR from:b"', "(@ann OR to:ann)", "conversation_id:12", "(a OR b)"]
    assert [asked.params["query"] for asked in x.asked] == [f"{term} -is:retweet lang:en" for term in terms]


def test_every_page_is_read_and_the_next_run_buys_only_what_is_new(x, run, tmp_path):
    old = many(x, 250)
    assert run(budget=50)[0].keys() == old
    assert (len(x.asked), list((tmp_path / "pages").iterdir())) == (3, [])
    new = {x.post("bread", ago=5), x.post("bread", ago=30)}  # Too new to be found by the first run.
    x.clock.now += 600
    assert run()[0].keys() == new
    assert len(x.sold) == 252


def test_an_empty_page_with_a_token_is_not_the_end(x, run):
    own = x.post("bread")
    x.faults.append(Answer({"meta": {"result_count": 0, "next_token": f"{2**63}/{NOW - DAY}.{NOW - 30}"}}))
    assert run()[0].keys() == {own}


@pytest.mark.parametrize(("tokens", "said"), [("aa", "the same page"), (range(1, 101), "100 empty pages")])
def test_paging_that_leads_nowhere_ends(x, run, tokens, said):
    x.faults += [Answer({"meta": {"next_token": str(token)}}) for token in tokens]
    assert said in run()[1].failures[0]


def test_the_budget_is_never_passed_and_later_runs_fill_the_gap_without_paying_twice(x, run):
    wanted, found, gaps = many(x, 150), set(), []
    for _ in range(6):
        x.cost = 0
        rows, request = run(budget=1)
        assert x.cost <= 1000
        assert not request.failures
        found |= rows.keys()
        gaps.append(request.counts["gaps"])
        x.clock.now += 600
    assert (gaps[0], gaps[-1]) == (1, 0)
    assert sorted(x.sold) == sorted(found) == sorted(wanted)


def test_a_busy_search_leaves_budget_for_the_others(x, run):
    many(x, 200)
    cake = x.post("cake")
    assert cake in run(keywords=["bread", "cake"], budget=1)[0]


@pytest.mark.parametrize("writes", range(1, 6))
def test_a_crash_after_any_write_loses_nothing_and_buys_nothing_twice(x, run, monkeypatch, writes):
    wanted, write, done = many(x, 250), storage.write_bytes, []

    def crashing(*args):
        done.append(write(*args))
        if len(done) == writes:
            raise KeyboardInterrupt

    monkeypatch.setattr(storage, "write_bytes", crashing)
    with pytest.raises(KeyboardInterrupt):
        run(budget=50)
    assert run(budget=50)[0].keys() == wanted
    assert sorted(x.sold) == sorted(wanted)


def test_a_gap_that_has_left_recent_search_is_reported_once_and_the_rest_is_fetched(x, run):
    many(x, 30)
    run(budget=0.45)
    x.clock.now += 9 * DAY
    new = x.post("bread", ago=6 * DAY)
    rows, request = run()
    assert rows.keys() == {new}
    assert "set archive = true" in request.failures[0]
    assert not run()[1].failures
    run(Days(date(2024, 1, 10), date(2024, 1, 10)), archive=True)
    # The token is of no use to another search, so the second in which the budget ran out is asked for again.
    assert (len(set(x.sold)), len(x.sold)) == (31, 32)


def test_the_archive_is_asked_for_whole_days_at_one_request_a_second_and_only_once(x, run):
    ago = NOW - (START - 365 * DAY)  # 2023-01-01, midnight
    wanted = many(x, 600, ago - 1000) | {x.post("bread", ago)}
    x.post("bread", ago + 1), x.post("bread", ago - DAY)
    day = Days(date(2023, 1, 1), date(2023, 1, 1))
    assert run(day, archive=True, budget=50)[0].keys() == wanted
    assert [(asked.path, asked.params["max_results"]) for asked in x.asked] == [("/2/tweets/search/all", "500")] * 2
    assert (x.clock.slept, run(day, archive=True)[0], len(x.asked)) == ([1], {}, 2)


def test_paid_rows_outside_the_chosen_days_wait_for_a_run_that_stores_them(x, run):
    parent = x.post("cake", ago=3 * DAY)
    x.post("bread", reply_to=parent)
    run(Days(date(2024, 1, 10), date(2024, 1, 10)))
    assert run()[0].keys() == {parent}
    assert run()[0] == {}


@pytest.mark.parametrize(
    ("fault", "waits"),
    [
        (rate_limit(0, NOW + 600), 601),
        (rate_limit(299, NOW + 600), 2),
        (rate_limit(), 2),
        (Answer(b"<html>Over capacity</html>", 503), 2),
        (Answer(b'{"data": [{"id'), 2),
        (Answer({"errors": [{"title": "Internal"}]}), 2),
        (HANG_UP, 2),
        (SILENCE, 2),
    ],
    ids=["rate limit", "one a second", "no headers", "503", "cut off", "errors only", "hang-up", "time-out"],
)
def test_a_passing_fault_is_waited_out(x, run, fault, waits):
    own = x.post("bread")
    x.faults.append(fault)
    rows, request = run(timeout=1)
    assert (rows.keys(), request.failures, x.clock.slept) == ({own}, [], [waits])


@pytest.mark.parametrize(
    ("faults", "said"),
    [
        ([MONTHLY_CAP], "monthly cap"),
        ([NO_CREDIT], "no credit left"),
        ([Answer({"title": "Unauthorized"}, 401)], "bearer token in X_BEARER_TOKEN"),
        ([FORBIDDEN], "No project"),
        ([rate_limit()] * 6, "not answering (rate limit)"),
        ([Answer(b"", 500)] * 6, "not answering (HTTP 500)"),
    ],
)
def test_a_lasting_refusal_stops_all_searches_and_keeps_what_was_fetched(x, run, faults, said):
    wanted = many(x, 150)
    x.faults += [None, *faults]
    rows, request = run(keywords=["bread", "cake"], budget=50)
    assert (len(rows), len(x.asked), request.counts["gaps"]) == (100, 1 + len(faults), 2)
    assert said in " ".join(request.failures)
    assert run()[0].keys() == wanted - rows.keys()


def test_a_query_that_x_refuses_shows_why_and_stops_only_itself(x, run):
    own = x.post("bread")
    rows, request = run(keywords=[], queries=['"cake', "bread"])
    assert rows.keys() == {own}
    assert request.failures[0].startswith("queries.0: X refused it: There were errors processing your request")


def test_no_log_error_or_state_holds_the_token_and_only_pages_hold_texts_and_names(
    x, run, tmp_path, caplog, monkeypatch
):
    monkeypatch.setattr(logging.getLogger("threadsift"), "propagate", True)
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, "tweepy.client")
    x.post("@someone bread", author="writer")
    x.faults += [HANG_UP, invalid(f"bad header {TOKEN}")]
    _, request = run(mentions=["someone"], commit=False)
    assert "GET /2/tweets" in caplog.text
    assert TOKEN not in caplog.text + request.failures[0] + kept_text(tmp_path)
    run(mentions=["someone"])
    assert not any(word in kept_text(tmp_path) for word in ("someone", "bread", "writer"))
    monkeypatch.setenv("X_BEARER_TOKEN", f"{TOKEN}\nmore")
    with pytest.raises(UsageError, match="Set the environment variable X_BEARER_TOKEN") as caught:
        run()
    assert TOKEN not in "".join(traceback.format_exception(caught.value))


def test_a_dry_run_needs_no_token_and_asks_and_writes_nothing(x, tmp_path, monkeypatch):
    monkeypatch.delenv("X_BEARER_TOKEN")
    said = source(x).estimate(Request("live", Days(), tmp_path, str(tmp_path)))
    assert "from 2024-01-09 12:00 to 2024-01-10 11:59 UTC, for at most $5.00 (1,000 posts" in said
    assert (x.asked, list(tmp_path.iterdir())) == ([], [])


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"keywords": []}, "give keywords"),
        ({"keywords": ["a" * 500]}, "keywords.0 makes a query of 514 characters, and X takes 512"),
        ({"mentions": ["a OR b"]}, "mentions.0"),
        ({"days_back": 8}, "needs archive = true"),
        ({"budget": 0.1}, "budget"),
        ({"bearer_token": TOKEN}, "no such setting"),
        ({"token_variable": TOKEN}, "token_variable"),
        ({"api_url": "http://example.invalid"}, "must start with https://"),
    ],
)
def test_wrong_settings_are_named(x, settings, said):
    with pytest.raises(UsageError, match=said) as caught:
        source(x, **settings)
    assert TOKEN not in str(caught.value)


def test_the_example_settings_load():
    assert configured_sources(load_settings(ROOT / "conf/x.toml").sources)["x"].budget == 5
