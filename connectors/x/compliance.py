"""Runs X's batch compliance jobs: uploads the ids of stored posts, and learns which may no longer be kept.

X runs one job for posts at a time in each app. A job that outlasts a run is collected by the next, which knows it by
its id. Ids that do not fit in one upload are checked by several jobs, in order. The upload and download addresses can
hold credentials, so they are never stored or shown.
"""

import heapq
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Any

import msgspec

from threadsift.connectors.services import web
from threadsift.connectors.services.pages import Pages
from threadsift.connectors.x.client import XClient
from threadsift.errors import ThreadsiftError
from threadsift.log import log

# These are the keys of two cursors, which are values that `Pages` saves from run to run.
CURSOR = "compliance"  # Holds the pending `Check`, if there is one.
CHECKED_UP_TO = "compliance checked up to"  # Holds the last id that finished jobs covered, until all ids are checked.
FIRST_PAUSE_SECONDS = 15  # Each pause is twice the last, since X charges for every look at a job.
OVERDUE_HOURS = 40  # X may take 36 hours to finish a job.
IDS_IN_JOB = 4_500_000  # X takes 100 MB, and an id with its line break has up to 20 bytes.
UNFINISHED = ("created", "in_progress")
_REASON = re.compile(r"[a-z_]{1,30}")


class Check(msgspec.Struct, frozen=True):
    """A check is the saved note of a compliance job, started or waiting to start, whose results are not yet applied."""

    since: float  # When the job started, or the wait for it began, in seconds since 1970.
    job_id: str | None = None  # None until the ids are uploaded.
    last_id: str | None = None  # The last id that it covers, if more remain.


class Job(msgspec.Struct):
    """A job is one compliance job, as X describes it."""

    id: str
    status: str
    upload_url: str = ""
    download_url: str = ""


class Event(msgspec.Struct):
    """An event is one line of a job's results. A post to which nothing has happened has none."""

    id: str | int
    action: str = ""
    reason: str = ""

    @property
    def is_deletion(self) -> bool:
        """Returns whether the post must be erased. One that has only lost its location can say `delete` too."""
        return self.action == "delete" and "geo" not in self.reason


class _StillRunning(Exception):
    """This exception says that the time for waiting on a job is up."""


@dataclass
class Compliance:
    """This is one run's compliance check, which waits for X's jobs until `deadline`."""

    client: XClient
    pages: Pages
    counts: Counter[str]
    deadline: float
    pause: float = FIRST_PAUSE_SECONDS

    def deleted(self, ids: Callable[[], Iterable[str]]) -> Iterator[set[str]]:
        """Yields the set of deleted ids that each finished job reports. `ids()` gives the ids of all stored posts.

        A job is recorded as done only when the caller asks for the next set, so its results survive a crash.
        """
        try:
            yield from self._earlier_results()
            while True:
                job_id = self._start_next_job(ids())
                if not job_id:
                    break
                yield from self._wait_for_results(job_id)
                if not self.pages.cursors.get(CHECKED_UP_TO):
                    break
        except _StillRunning:
            self._leave_for_next_run()

    @property
    def _pending_check(self) -> Check | None:
        return msgspec.convert(self.pages.cursors.get(CURSOR), Check | None)

    def _earlier_results(self) -> Iterator[set[str]]:
        """Yields the results of the job that an earlier run left running, if there is one."""
        check = self._pending_check
        if check and check.job_id:
            try:
                yield from self._wait_for_results(check.job_id)
            except web.Unavailable:
                raise
            except ThreadsiftError as error:
                log.info("The compliance job of an earlier run is of no use, so a new one starts. %s", error)
                self.pages.note({CURSOR: None})

    def _start_next_job(self, ids: Iterable[str]) -> str | None:
        """Starts a job for the next of the ids that are still unchecked. Returns its id, or None if there are none."""
        checked = self.pages.cursors.get(CHECKED_UP_TO) or ""
        # Ids are checked in text order. Taking one more than fits in a job shows whether any will remain.
        unchecked = heapq.nsmallest(IDS_IN_JOB + 1, (post_id for post_id in ids if post_id > checked))
        if not unchecked:
            if checked:
                self.pages.note({CHECKED_UP_TO: None})
            return None
        last_id = unchecked[IDS_IN_JOB - 1] if len(unchecked) > IDS_IN_JOB else None
        with tempfile.TemporaryFile() as upload:
            upload.writelines(f"{post_id}\n".encode() for post_id in unchecked[:IDS_IN_JOB])
            return self._start_job(upload, last_id)

    def _start_job(self, upload: IO[bytes], last_id: str | None) -> str:
        """Creates a job as soon as X allows one, uploads the ids, and returns the job's id."""
        job = self._create_job_when_free()
        web.Caller(0).call("X's upload address", lambda: self.client.transfer(job.upload_url, upload))
        self.pages.note({CURSOR: Check(web.now(), job.id, last_id)})
        self.pause = FIRST_PAUSE_SECONDS
        log.info("Waiting for X's compliance job %s", job.id)
        return job.id

    def _create_job_when_free(self) -> Job:
        """Creates a job, waiting for as long as another is in the way."""
        while True:
            job = self._create_job()
            if job:
                return job
            if not self._pending_check:
                self.pages.note({CURSOR: Check(web.now())})
            self._pause_or_give_up()

    def _create_job(self) -> Job | None:
        """Creates a job, or returns None if another is in the way.

        That may be another program's job, or the job of a run that was killed before its upload.
        """
        try:
            return _parse_job(self.client.call(lambda api: api.create_compliance_job("tweets", name="threadsift")))
        except ThreadsiftError:
            with suppress(ThreadsiftError):
                others = self.client.call(lambda api: api.get_compliance_jobs("tweets")).get("data") or []
                if any(_parse_job({"data": other}).status in UNFINISHED for other in others):
                    return None
            raise

    def _wait_for_results(self, job_id: str) -> Iterator[set[str]]:
        """Waits for a job to finish and yields its deleted ids, once. Afterwards it notes the job as done."""
        job = self._fetch_job(job_id)
        while job.status in UNFINISHED:
            self._pause_or_give_up()
            job = self._fetch_job(job_id)
        if job.status != "complete":
            raise ThreadsiftError(f"X's compliance job {job_id} ended as {web.one_line(job.status, None)}.")
        events = web.Caller(0).call("X's download address", lambda: self._download(job))
        yield {str(event.id) for event in events if event.is_deletion}
        check = self._pending_check
        self.pages.note({CURSOR: None, CHECKED_UP_TO: check.last_id if check else None})
        self.counts["compliance jobs"] += 1
        self.counts.update(f"reported as {event.reason}" for event in events if _REASON.fullmatch(event.reason))

    def _fetch_job(self, job_id: str) -> Job:
        return _parse_job(self.client.call(lambda api: api.get_compliance_job(job_id)))

    def _download(self, job: Job) -> list[Event]:
        """Returns a finished job's results. A malformed reply raises Transient, so that it is fetched again."""
        try:
            return msgspec.json.Decoder(Event).decode_lines(self.client.transfer(job.download_url))
        except msgspec.DecodeError:
            raise web.Transient("its reply is not a list of results") from None

    def _pause_or_give_up(self) -> None:
        """Sleeps, and doubles the next pause. Raises `_StillRunning` if the deadline has passed."""
        seconds_left = self.deadline - web.now()
        if seconds_left <= 0:
            raise _StillRunning
        web.sleep(min(self.pause, seconds_left))
        self.pause *= 2

    def _leave_for_next_run(self) -> None:
        """Leaves a running job for the next run. If it is overdue, cancels it where it is ours, and raises."""
        check = self._pending_check or Check(web.now())
        job_name = f"X's compliance job {check.job_id}" if check.job_id else "Another compliance job of this app"
        hours = (web.now() - check.since) / 3600
        if hours < OVERDUE_HOURS:
            self.counts["compliance jobs left running"] += 1
            log.warning("%s is still running. The next run goes on with the check.", job_name)
            return
        if check.job_id:  # Until it ends, no other can start. tweepy has no method for this.
            self.pages.note({CURSOR: Check(check.since)})
            with suppress(ThreadsiftError):
                self.client.call(lambda api: api.request("DELETE", f"/2/compliance/jobs/{check.job_id}"))
        raise ThreadsiftError(f"{job_name} has not finished in {hours:.0f} hours.")


def _parse_job(reply: dict[str, Any]) -> Job:
    """Returns the job that an API reply describes. Raises if it describes none."""
    try:
        return msgspec.convert(reply.get("data"), Job)
    except msgspec.ValidationError:
        raise ThreadsiftError("X's reply describes no compliance job.") from None
