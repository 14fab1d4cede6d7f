import logging
import traceback

import pytest
from support.loopback import HANG_UP, Answer, fetch, kept_text
from support.samples import DAY
from support.x_server import FORBIDDEN, SIGNATURE, TOKEN, XServer, x_at_noon

from threadsift.connectors.batches import to_table
from threadsift.connectors.records import Request
from threadsift.connectors.registry import configured_sources
from threadsift.errors import ThreadsiftError
from threadsift.settings import Days

HOUR = 3600


@pytest.fixture
def x(monkeypatch):
    with x_at_noon(monkeypatch) as server:
        yield server


@pytest.fixture
def start_check(x, tmp_path):
    """The generator of a run's results. The posts that are on the server at the first call count as stored."""
    stored = []

    def start(**settings):
        source = configured_sources({"live": x.settings(keywords=["bread"], **settings)})["live"]
        if not stored:
            stored.extend(fetch(source, tmp_path)[0])
            x.take_down(stored[0].comment_id)
        return source.deleted(Request("live", Days(), tmp_path, str(tmp_path)), lambda _: iter([to_table(stored)]))

    return start


@pytest.fixture
def gone(x, start_check):
    """The id of a stored post that has since been deleted."""
    own = x.post("bread", ago=60)
    start_check()
    return own


@pytest.fixture
def check(start_check):
    return lambda **settings: [ids for _, ids in start_check(**settings)]


def test_deleted_protected_and_suspended_posts_go_and_edited_or_unlocated_ones_stay(x, start_check, check):
    deleted, protected, suspended, edited, unlocated, _ = (x.post("bread", ago=60 + n) for n in range(6))
    first = x.post("braed", ago=900)
    edit = x.post("bread", ago=800, edits=first)
    start_check()
    x.take_down(protected, "protected"), x.take_down(suspended, "suspended"), x.take_down(edit)
    x.events |= {edited: ("rehydrate", "tweet_edited"), unlocated: ("delete", "scrub_geo")}
    assert check() == [{deleted, protected, suspended, first}]
    assert sorted(x.jobs[0].ids) == sorted(x.posts)
    assert check(compliance=False) == []


def test_a_slow_job_is_waited_for_and_a_slower_one_is_collected_by_the_next_run(x, gone, check):
    x.job_seconds = 600
    assert check() == [{gone}]
    x.job_seconds, started = 2 * HOUR, x.clock.now
    assert check() == []
    assert x.clock.now - started == 20 * 60
    for night in 3, 4:
        x.clock.now += DAY
        assert (check(), len(x.jobs)) == ([{gone}], night)


def test_a_long_wait_takes_few_requests(x, gone, check):
    x.job_seconds = 2 * HOUR
    check()
    assert sum(asked.path == "/2/compliance/jobs/1" for asked in x.asked) == 8


def test_a_job_of_a_day_and_a_half_is_collected(x, gone, check):
    x.job_seconds = 36 * HOUR
    for expected in [], [], [{gone}]:
        assert check() == expected
        x.clock.now += DAY


def test_a_job_that_never_ends_fails_the_third_night_and_is_cancelled(x, gone, check):
    x.job_seconds = 100 * DAY
    assert check() == []
    x.clock.now, x.job_seconds = x.clock.now + 2 * DAY, 0
    with pytest.raises(ThreadsiftError, match="job 1 has not finished in 49 hours"):
        check()
    assert check() == [{gone}]


@pytest.mark.parametrize(("job_seconds", "nights"), [(0, 1), (2 * HOUR, 3)])
def test_more_ids_than_one_upload_holds_are_all_checked_in_turn(x, check, monkeypatch, job_seconds, nights):
    monkeypatch.setattr("threadsift.connectors.x.compliance.IDS_IN_JOB", 2)
    ids = sorted(x.post("bread", ago=60 + n) for n in range(5))
    x.job_seconds = job_seconds
    for _ in range(nights + (job_seconds > 0)):
        check()
        x.clock.now += DAY
    assert [job.ids for job in x.jobs[:4]] == [ids[:2], ids[2:4], ids[4:], ids[:2]][: len(x.jobs)]
    assert len(x.jobs) == 3 + (job_seconds > 0)


def test_the_token_is_not_sent_to_another_host(x, gone, check):
    with XServer() as other:
        other.faults += [Answer(b"")] * 2
        job = {"id": "1", "status": "complete", "upload_url": f"{other.url}/2/compliance/jobs/1/upload"}
        job["download_url"] = f"{x.url}/2/compliance/jobs/1/download"
        x.faults += [Answer({"data": job}), Answer({"data": job}), Answer(b"", 302, {"Location": f"{other.url}/2/a"})]
        check()
    assert ([asked.method for asked in other.asked], TOKEN in str(other.asked)) == (["PUT", "GET"], False)


def test_results_that_a_killed_run_had_not_applied_are_given_again(gone, start_check, check):
    assert next(start_check()) == ("twitter", {gone})
    assert check() == [{gone}, {gone}]
    assert check() == [{gone}]


@pytest.mark.parametrize("loss", ["results expired", "job unknown"])
def test_an_earlier_job_that_is_of_no_use_gives_way_to_a_new_one(x, gone, start_check, check, loss):
    next(start_check())
    x.clock.now += 8 * DAY
    if loss == "job unknown":
        x.jobs.clear()
    assert check() == [{gone}]


def test_a_job_that_never_got_its_ids_is_waited_out(x, gone, check):
    x.start_job()
    assert check() == [{gone}]
    assert [job.ids for job in x.jobs] == [None, [gone]]


def test_another_programs_job_is_left_alone_and_reported_once_it_has_blocked_for_two_days(x, gone, check):
    other = x.start_job()
    other.ids, other.seconds = ["1"], 100 * DAY
    assert check() == []
    x.clock.now += 2 * DAY
    with pytest.raises(ThreadsiftError, match="Another compliance job of this app has not finished"):
        check()
    assert other.status(x.clock.now) == "in_progress"


def test_a_failed_job_is_reported_and_the_next_run_starts_another(x, gone, check):
    x.job_outcome = "failed"
    with pytest.raises(ThreadsiftError, match="job 1 ended as failed"):
        check()
    x.job_outcome = "complete"
    assert check() == [{gone}]


@pytest.mark.parametrize("fault", [HANG_UP, Answer(b"", 503)])
@pytest.mark.parametrize("step", range(4))
def test_a_passing_fault_at_any_step_is_retried(x, gone, check, step, fault):
    x.faults += [None] * step + [fault]
    assert (check(), x.jobs[0].ids) == ([{gone}], [gone])


@pytest.mark.parametrize(
    ("faults", "said"),
    [
        ([FORBIDDEN] * 2, "X forbids this app"),
        ([Answer({"data": {"id": "1", "status": "created", "upload_url": "ftp://127.0.0.1/"}})], "https://"),
        ([None, Answer(SIGNATURE.encode(), 403)], r"refused the upload \(HTTP 403\)"),
        ([None, Answer(b"", 302, {"Location": "/"})], r"refused the upload \(HTTP 302\)"),
        ([None] + [HANG_UP] * 6, "upload address is not answering"),
        ([None] * 3 + [Answer(b'{"id": "1", "action": "delete"}\n{"id": "2", "act')] * 6, "not a list of results"),
    ],
)
def test_a_failure_names_its_cause_and_no_secret(x, gone, check, faults, said):
    x.faults += faults
    with pytest.raises(ThreadsiftError, match=said) as caught:
        check()
    assert not any(secret in "".join(traceback.format_exception(caught.value)) for secret in (SIGNATURE, TOKEN))


def test_the_token_stays_with_the_api_and_signatures_reach_no_log_or_file(
    x, gone, check, tmp_path, caplog, monkeypatch
):
    monkeypatch.setattr(logging.getLogger("threadsift"), "propagate", True)
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, "tweepy.client")
    x.signs_addresses = True
    assert check() == [{gone}]
    x.job_seconds = DAY
    check()
    transfers = [asked for asked in x.asked if asked.path.startswith("/storage/")]
    assert (len(transfers), TOKEN in str(transfers)) == (3, False)
    assert "PUT /storage/1" in caplog.text
    assert not any(secret in caplog.text + kept_text(tmp_path) for secret in (SIGNATURE, TOKEN))
