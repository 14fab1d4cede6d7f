"""Sends each address one digest of the alerts that it has not had yet, through Apprise, and records that in `alerts`.

An alert is about something on a source's recent days, about a step that failed, or about a backfill: urgent items that
have turned up on older days, which are reported as one total. Digests are sent before the table is written, so a run
that is killed in between repeats a digest and loses none.
"""

import hmac
import logging
import os
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any

import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, SecretStr, ValidationError

from threadsift.analysis.review.digest import USUAL_TOPICS, Alert, digest, listed
from threadsift.errors import MissingExtra, UsageError
from threadsift.fingerprints import fingerprint
from threadsift.log import log
from threadsift.model_output import JUDGED_CATEGORIES
from threadsift.pipeline.review import backfills
from threadsift.pipeline.review.alerts import describe, failure_line, find_alerts
from threadsift.pipeline.review.reader import reading
from threadsift.rules import RuleBook
from threadsift.schemas import ALERTS
from threadsift.settings import Settings, check_variables, describe_invalid
from threadsift.tables.queries.labelling import read_whole, replace_whole
from threadsift.tables.runs import Run

DAYS_REMEMBERED = 90  # An incident that flares up again within this time is not new.


class AlertSettings(BaseModel):
    """An instance is the `[alerts]` section of a settings file."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    urls: list[SecretStr] = Field(min_length=1)
    on: tuple[str, ...] = USUAL_TOPICS
    days: int = Field(default=7, ge=1, le=DAYS_REMEMBERED)
    show_text: bool = False
    show_names: bool = False


@dataclass(frozen=True)
class _SentAlert:
    """An instance is a row of the table `alerts`: one alert that one address was sent, or is still owed."""

    kind: str
    key: str
    source: str
    day: date
    address_key: str  # A keyed hash of the address, which may itself hold a secret.
    sent_at: datetime | None  # None if the delivery failed.


def alert_section(settings: Settings) -> AlertSettings:
    """Returns the parsed `[alerts]` section, after checking its topics. Its addresses are not checked."""
    try:
        alerts = AlertSettings.model_validate(settings.alerts)
    except ValidationError as error:
        raise UsageError(describe_invalid(error, "alerts")) from None
    list_names = sorted(RuleBook(settings.rules).list_names)
    known_topics = list(dict.fromkeys([*USUAL_TOPICS, *JUDGED_CATEGORIES, *list_names]))
    for number, topic in enumerate(alerts.on):
        if topic not in known_topics:
            raise UsageError(f"Wrong settings. alerts.on.{number}: it should be one of {', '.join(known_topics)}.")
    return alerts


def failure_alerts(settings: Settings) -> AlertSettings | None:
    """Returns the `[alerts]` section with "failure" as its only topic, or None if it does not have that topic.

    The other topics are left unchecked, since the rules that name them may be the very thing that is wrong.
    """
    topics = settings.alerts.get("on", list(USUAL_TOPICS))
    if not (settings.alerts and isinstance(topics, list) and "failure" in topics):
        return None
    return choose_alerts(settings.model_copy(update={"alerts": settings.alerts | {"on": ["failure"]}}))


def choose_alerts(settings: Settings) -> AlertSettings | None:
    """Returns the parsed `[alerts]` section, after checking each address, or None if there is no such section."""
    if not settings.alerts:
        return None
    alerts = alert_section(settings)
    for number, (written_url, url) in enumerate(zip(alerts.urls, _expanded_urls(alerts), strict=True), 1):
        setting = f"alerts.urls: address {number}"
        check_variables(written_url.get_secret_value(), setting)
        if not _apprise_client(url):
            raise UsageError(f"Wrong settings. {setting} is not an Apprise URL, such as jsons://HOST/PATH.")
    return alerts


def send_digest(run: Run, alerts: AlertSettings, failures: dict[str, str]) -> dict[str, str]:
    """Sends each address the alerts that it has not had, including the run's `failures`, and records the deliveries.

    If an address cannot be reached, it returns a message under the key "alerts". What that address did not get is in
    its next digest.
    """
    table = run.warehouse.table("alerts")
    now = datetime.now(UTC)
    secret = run.warehouse.key()
    urls_by_key = {hmac.digest(secret, url.encode(), "sha256").hex()[:16]: url for url in _expanded_urls(alerts)}
    stored_rows = read_whole(table).astype(object).replace({pd.NaT: None}).to_dict("records")
    stored_records = [_SentAlert(**row) for row in stored_rows]

    present_counts = backfills.present_counts(run.warehouse)
    known_counts = backfills.known_counts(run.warehouse)
    # By source, the first day whose alerts are listed one by one. Earlier days count as backfill.
    first_days = backfills.first_days_of_news(present_counts, known_counts, alerts.days)
    _extend_to_owed_alerts(first_days, stored_records, urls_by_key)
    backfill_alerts = backfills.backfill_alerts(present_counts, known_counts, first_days, set(alerts.on))
    records = {
        (record.address_key, record.key): record
        for record in stored_records
        if record.sent_at and _must_be_remembered(record, failures, backfill_alerts, first_days)
    }

    unreached_numbers = []
    with reading(run.warehouse) as reader:
        failed_steps = [Alert("failure", name, name, now.date()) for name in failures if "failure" in alerts.on]
        all_alerts = [*failed_steps, *find_alerts(reader, first_days, alerts.on), *backfill_alerts]
        keys = {alert: _alert_key(alert) for alert in all_alerts}
        for number, (address_key, url) in enumerate(urls_by_key.items(), 1):
            new_alerts = [alert for alert, key in keys.items() if (address_key, key) not in records]
            if not new_alerts:
                continue
            descriptions = describe(reader, listed(new_alerts), alerts.show_text, alerts.show_names)
            title, body = digest(new_alerts, descriptions)
            is_sent = _send(url, title, body)
            if is_sent:
                log.info("Sent address %d its digest. %s.", number, title)
            else:
                unreached_numbers.append(str(number))
            sent_at = now if is_sent else None
            for alert in new_alerts:
                key = keys[alert]
                records[address_key, key] = _SentAlert(alert.kind, key, alert.source, alert.day, address_key, sent_at)

    if set(records.values()) != set(stored_records):
        replace_whole(table, pd.DataFrame(records.values(), columns=ALERTS.names))
    if unreached_numbers:
        addresses = ", ".join(unreached_numbers)
        return {"alerts": f"The digest did not reach address {addresses} of alerts.urls. The next run retries."}
    # The counts are saved only once every address has had its digest, so that a backfill stays news until then.
    backfills.save_counts(run.warehouse, present_counts)
    return {}


def _extend_to_owed_alerts(
    first_days: dict[str, date], records: list[_SentAlert], address_keys: Collection[str]
) -> None:
    """Moves each source's day in `first_days` back to its oldest alert that could not be delivered to an address."""
    for record in records:
        is_owed = not record.sent_at and record.address_key in address_keys
        if is_owed and record.kind not in ("failure", "backfill") and record.source in first_days:
            first_days[record.source] = min(first_days[record.source], record.day)


def send_failure(alerts: AlertSettings) -> None:
    """Tells every address that a nightly run could not do its work. No record is kept, so each try sends it again."""
    if "failure" in alerts.on:
        alert = Alert("failure", "", "The night", datetime.now(UTC).date())
        title, body = digest([alert], {alert: failure_line(alert)})
        for url in _expanded_urls(alerts):
            _send(url, title, body)


def _alert_key(alert: Alert) -> str:
    return fingerprint(alert.kind, alert.source, alert.subject)


def _must_be_remembered(
    record: _SentAlert, failures: dict[str, str], backfill_alerts: list[Alert], first_days: dict[str, date]
) -> bool:
    """Returns whether the record of a delivery is still needed to keep its alert from being sent again.

    The record of a failure is dropped once its source has recovered, so that the next failure is reported.
    """
    if record.kind == "failure":
        return record.source in failures
    if record.kind == "backfill":
        return any(_alert_key(alert) == record.key for alert in backfill_alerts)
    kept_for = timedelta(DAYS_REMEMBERED if record.kind == "incident" else 0)
    return record.day >= first_days.get(record.source, date.max) - kept_for


def _expanded_urls(alerts: AlertSettings) -> list[str]:
    """Returns the addresses, with the environment variables in them replaced by their values."""
    return [os.path.expandvars(url.get_secret_value()) for url in alerts.urls]


def _send(url: str, title: str, body: str) -> bool:
    """Sends a message to the address, and returns whether it was delivered."""
    return bool(_apprise_client(url).notify(body, title, "warning", body_format="text"))


def _apprise_client(url: str) -> Any:
    """Returns an `Apprise` object for the address. It is empty, and so false, if Apprise does not know the address."""
    try:
        import apprise
    except ImportError as error:
        raise MissingExtra("alerts") from error
    logging.getLogger("apprise").propagate = False  # Its messages quote addresses.
    client = apprise.Apprise(url)
    for server in client:
        # Left to itself, Apprise sends a message whole, and a service that finds it too long refuses it.
        if server.overflow_mode == apprise.OverflowMode.UPSTREAM:
            server.overflow_mode = apprise.OverflowMode.SPLIT
    return client
