import json
import re

import pytest
from support.forum import THREAT, VICTIM, raid, said, store
from support.samples import DAY
from support.webhook import webhook

from threadsift.errors import UsageError
from threadsift.pipeline.notify import choose_alerts, send_digest
from threadsift.pipeline.writing import writing
from threadsift.settings import Settings


@pytest.fixture
def hook():
    with webhook() as server:
        yield server


@pytest.fixture
def night(warehouse, hook):
    """Ends a night, and returns the failure of its alerts."""

    def send(*failed, **section):
        settings = Settings(warehouse=str(warehouse), alerts={"urls": [hook.url]} | section)
        with writing("nightly", settings) as run:
            return send_digest(run, choose_alerts(settings), dict.fromkeys(failed, "No file /home/ann_1/x."))

    return send


def test_one_digest_reports_each_item_once_without_names_or_text(warehouse, hook, night, query):
    store(warehouse, raid())
    assert night() == night() == {}
    (digest,) = hook.received
    assert digest["title"] == "threadsift: 1 likely threat, 1 comment of likely distress, 1 new incident"
    assert "- own threat, 2024-01-02, in bread" in digest["message"]
    assert "pile-on, 51 attacks by 51 people, with a likely threat" in digest["message"]
    assert not re.search("bullet|idiot|vera|writer|user-", digest["message"])
    assert hook.secret not in json.dumps([query("FROM runs"), query("FROM alerts")])

    store(warehouse, [*raid(), said("more", "Clown.", 0.9, to=VICTIM, at=2 * DAY), said("t2", THREAT, 0.9, "threat")])
    night()
    assert hook.received[1]["title"] == "threadsift: 1 likely threat"


def test_a_failed_delivery_is_retried_at_that_address_alone_however_late(warehouse, hook, night, caplog, capsys):
    store(warehouse, raid())
    with webhook() as other:
        other.status = 500
        failure = night(urls=[hook.url, other.url])
        assert "address 2 of" in failure["alerts"]
        assert other.secret not in f"{failure}{caplog.text}{capsys.readouterr()}"
        store(warehouse, [*raid(), said("later", at=40 * DAY)])
        other.status = 200
        assert night(urls=[hook.url, other.url]) == night(urls=[hook.url, other.url]) == {}
        assert other.received == hook.received
        assert len(hook.received) == 1


def test_a_digest_that_is_too_long_for_its_service_goes_in_parts(warehouse, hook, night, monkeypatch):
    monkeypatch.setattr("apprise.plugins.custom_json.NotifyJSON.body_maxlen", 200)
    store(warehouse, raid())
    night(show_text=True)
    assert max(len(part["message"]) for part in hook.received) <= 200
    assert "To review" in "".join(part["message"] for part in hook.received[1:])


def test_a_backfill_is_no_flood(warehouse, hook, night):
    def threats(days):
        return [said(f"t{day}-{n}", THREAT, 0.9, "threat", at=day * DAY) for day in days for n in range(30)]

    store(warehouse, [*threats(range(20, 30)), said("wrong_year", at=70 * 365 * DAY)])
    night()
    store(warehouse, threats(range(10, 30)))
    night()
    night()
    first, second = hook.received
    assert (first["title"], len(first["message"].splitlines())) == ("threadsift: 210 likely threats, 1 backfill", 10)
    assert "- own has 90 likely threats from 2024-01-21 to 2024-01-23" in first["message"]
    assert second["message"] == "1 backfill:\n- own has 300 likely threats from 2024-01-11 to 2024-01-20"


def test_all_of_a_monthly_dump_is_news(warehouse, hook, night):
    store(warehouse, [said("a")])
    night()
    store(warehouse, [said("a"), *(said(f"t{day}", THREAT, 0.9, "threat", at=day * DAY) for day in range(1, 31))])
    night()
    night()
    assert [digest["title"] for digest in hook.received] == ["threadsift: 30 likely threats"]


@pytest.mark.parametrize(
    "mistake", ['[sources.a]\nkind = "files"\npaths = ["in"]\npath = 1', "[incidents]\nwindow = 1"]
)
def test_wrong_settings_fail_every_job_and_a_night_reports_them(cli_without_spark, warehouse, hook, tmp_path, mistake):
    store(warehouse, [said("a")])
    (conf := tmp_path / "night.toml").write_text(f'[alerts]\nurls = ["{hook.url}"]\n{mistake}')
    for job in "score", "status", "nightly":
        assert "no such setting" in cli_without_spark(job, "--conf", conf, "--warehouse", warehouse, code=2).err
    assert [digest["title"] for digest in hook.received] == ["threadsift: 1 failed source or step"]
    assert "no such setting" in cli_without_spark("status", "--warehouse", warehouse, code=1).out


def test_a_failing_source_is_reported_once_until_it_has_recovered(warehouse, hook, night):
    store(warehouse, [said("a")])
    for failed in ["dumps"], ["dumps"], [], ["dumps"]:
        night(*failed)
    assert [digest["title"] for digest in hook.received] == ["threadsift: 1 failed source or step"] * 2
    assert "ann_1" not in hook.received[0]["message"]


def test_text_that_was_asked_for_pings_nobody_and_links_nowhere(warehouse, hook, night):
    text = "Die @everyone <!channel> <@1> [x](https://evil.example) *b* _i_ `c` www.evil.example\n- forged\x1b"
    store(warehouse, [said("t", text, 0.9, "threat", by="ann_1", community="@here")])
    night(show_text=True, show_names=True, on=["threat"])
    (line,) = hook.received[0]["message"].splitlines()[1:-1]
    assert "by ann_1: Die ＠everyone" in line
    assert not re.search(r"[@<>\[\]*`\x1b]|//|evil\.example| _i", line)


@pytest.mark.parametrize(
    ("section", "complaint"),
    [
        ({"urls": ["hunter2"]}, "address 1 is not an Apprise URL"),
        ({"urls": ["json://127.0.0.1/hunter2/${NEVER_SET}"]}, "address 1 names the variable NEVER_SET"),
        ({"url": "hunter2"}, "alerts.url: no such setting"),
        ({"urls": ["json://127.0.0.1/hunter2"], "on": ["threats"]}, "alerts.on.0"),
    ],
)
def test_wrong_settings_are_named_without_the_address(section, complaint):
    with pytest.raises(UsageError, match=complaint) as refusal:
        choose_alerts(Settings(alerts=section))
    assert "hunter2" not in str(refusal.value)


def test_an_address_may_come_from_the_environment(warehouse, hook, night, monkeypatch):
    monkeypatch.setenv("HOOK", hook.url)
    store(warehouse, raid())
    night(urls=["${HOOK}"])
    assert len(hook.received) == 1


def test_alerts_can_name_any_category_or_watched_list(warehouse, hook):
    rows = [said("h", "Vermin.", 0.1, "identity_attack"), said("w", "555-0100", watched=["phone"])]
    store(warehouse, [*rows, said("t", THREAT, 0.9, "threat")])
    alerts = {"urls": [hook.url], "on": ["identity_attack", "phone"]}
    with pytest.raises(UsageError, match=r"alerts\.on\.1: it should be one of"):
        choose_alerts(Settings(alerts=alerts))
    settings = Settings(warehouse=str(warehouse), alerts=alerts, rules=[{"watch": {"phone": ["555"]}}])
    with writing("nightly", settings) as run:
        send_digest(run, choose_alerts(settings), {})
    assert hook.received[0]["title"] == "threadsift: 1 match of phone, 1 likely identity attack"


def day_of(number, attacks, others=100, target=VICTIM):
    rows = [said(f"{number}-a{n}", f"{n}", 0.9, to=target, at=number * DAY + n) for n in range(attacks)]
    return rows + [said(f"{number}-b{n}", at=number * DAY + n) for n in range(others)]


def test_a_raid_on_somebody_who_is_always_attacked_alerts_once_more(warehouse, hook, night, query):
    rows = [row for number in range(5) for row in day_of(number, 12)]
    for number, attacks in enumerate([12, 16, 90, 150], 5):
        store(warehouse, rows := rows + day_of(number, attacks))
        night()
    assert [digest["title"] for digest in hook.received] == ["threadsift: 1 new incident"] * 2
    assert "surge, 90 attacks by 90 people, where 13 would be usual" in hook.received[1]["message"]
    assert query("SELECT kind, attacks FROM incidents ORDER BY 1")[1:] == [{"kind": "surge", "attacks": 240}]


def test_a_raid_on_a_quiet_person_is_one_alert_and_a_busy_day_is_none(warehouse, hook, night, query):
    usual = [row for number in range(4) for row in day_of(number, 4, 50, None)] + day_of(4, 45, 500, None)
    store(warehouse, usual + day_of(5, 40, 50))
    night()
    assert [row["kind"] for row in query("SELECT kind FROM incidents ORDER BY 1")] == ["pile_on", "surge"]
    assert [digest["title"] for digest in hook.received] == ["threadsift: 1 new incident"]
