"""Creates Google's clients with limits on their waiting, and turns their failures into errors that say what to do."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import uuid4

import google.auth
import grpc
from google.api_core import exceptions
from google.auth.credentials import AnonymousCredentials, Credentials
from google.auth.exceptions import GoogleAuthError, TransportError
from google.cloud import bigquery
from google.cloud.bigquery_storage_v1.services.big_query_read import BigQueryReadClient
from google.cloud.bigquery_storage_v1.services.big_query_read.transports import BigQueryReadGrpcTransport
from requests import RequestException

from threadsift.connectors.bigquery.settings import Service
from threadsift.errors import ThreadsiftError, UsageError

# Keyword arguments for each REST call, in seconds. Without a timeout, the client waits for ever. The default retry
# looks at an error's reason and not its HTTP status, so a query over its byte cap, which gives a 500, is not retried.
LIMITS: dict[str, Any] = {"timeout": 60, "retry": bigquery.DEFAULT_RETRY.with_timeout(180)}
ONE_TRY: dict[str, Any] = {"timeout": 20, "retry": None}  # For tidying up after a failure.
TEMPORARY_TABLE_LIFE = timedelta(days=1)

_ADVICE = {
    "bytesBilledLimitExceeded": "It was not charged. Choose fewer days, or raise max_bytes.",
    "responseTooLarge": "A result above 10 GB needs a table of its own: set scratch_dataset.",
    "quotaExceeded": "Wait for the quota to renew, or raise it in the Google Cloud console.",
    "billingNotEnabled": "Turn on billing for the project, or set another as project.",
}
_TRY_LATER = "Check the network, and run again later."
_SIGN_IN = "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS to a key file's path."


def _credentials(service: Service) -> Credentials:
    """Returns Google's application default credentials, or anonymous ones if the settings name an emulator."""
    if service.emulator:
        return AnonymousCredentials()
    if os.environ.get("BIGQUERY_EMULATOR_HOST"):
        raise UsageError(
            "BIGQUERY_EMULATOR_HOST would leave Storage reads going to Google. Unset it, or use the emulator setting."
        )
    credentials: Credentials = google.auth.default(scopes=["https://www.googleapis.com/auth/cloud-platform"])[0]
    return credentials


def rest_client(service: Service) -> bigquery.Client:
    """Returns a client of BigQuery's REST API, or of the emulator if the settings name one."""
    options = {"api_endpoint": f"http://{service.emulator.rest}"} if service.emulator else None
    return bigquery.Client(service.project, _credentials(service), client_options=options)


def storage_client(service: Service) -> BigQueryReadClient:
    """Returns a Storage Read API client. It is the generated one, since the usual wrapper reconnects without limit."""
    if not service.emulator:
        return BigQueryReadClient(credentials=_credentials(service))
    options = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
    channel = grpc.insecure_channel(service.emulator.storage, options)
    return BigQueryReadClient(transport=BigQueryReadGrpcTransport(channel=channel))


def finish(job: bigquery.QueryJob | bigquery.LoadJob, service: Service) -> None:
    """Waits for a job, and raises its error. A job that we stop waiting for is cancelled, so that it stops costing."""
    deadline = time.monotonic() + 60 * service.job_minutes
    pause = 0.05
    try:
        while not job.done(**LIMITS):
            if time.monotonic() > deadline:
                raise ThreadsiftError(
                    f"BigQuery's job {job.job_id} was still running after {service.job_minutes:g} minutes, "
                    "and was told to stop. Choose fewer days, or raise job_minutes."
                )
            pause = min(2 * pause, 5)
            time.sleep(pause)
    except BaseException:
        with suppress(exceptions.GoogleAPIError, RequestException):
            job.cancel(**ONE_TRY)
        raise
    if job.error_result:
        raise job.exception()  # type: ignore[no-untyped-call]


def temporary_table(client: bigquery.Client, dataset: str, schema: list[bigquery.SchemaField]) -> bigquery.Table:
    """Creates a table that expires by itself, so that a run that is killed leaves nothing for long."""
    table = bigquery.Table(f"{dataset}.threadsift_temporary_{uuid4().hex}", schema)
    table.expires = datetime.now(UTC) + TEMPORARY_TABLE_LIFE
    return client.create_table(table, exists_ok=True, **LIMITS)


@contextmanager
def explained(action: str, if_denied: str) -> Iterator[None]:
    """Turns Google's errors into ThreadsiftErrors with advice.

    `action` completes "Cannot ...", and `if_denied` is the advice for Access Denied.
    """
    try:
        yield
    except GoogleAuthError as error:
        # Its message is left out of the stack trace too: it can quote a key that was pasted in place of its path.
        advice = _TRY_LATER if isinstance(error, TransportError) else _SIGN_IN
        raise ThreadsiftError(f"Cannot {action}: signing in to Google failed. {advice}") from None
    except exceptions.GoogleAPICallError as error:
        raise ThreadsiftError(f"Cannot {action}: {_describe(error, if_denied)}") from error
    except (exceptions.RetryError, RequestException) as error:
        cause = error.cause if isinstance(error, exceptions.RetryError) else error
        if isinstance(cause, exceptions.GoogleAPICallError):
            raise ThreadsiftError(f"Cannot {action}: {_describe(cause, _TRY_LATER)}") from error
        raise ThreadsiftError(f"Cannot {action}: no reply ({type(cause).__name__}). {_TRY_LATER}") from error


def _describe(error: exceptions.GoogleAPICallError, if_denied: str) -> str:
    """Returns Google's message on one line, and advice on a second."""
    detail = next((detail for detail in error.errors if isinstance(detail, dict)), {})
    message = " ".join(str(detail.get("message") or error.message).split())[:400].rstrip(".")
    reason = detail.get("reason")
    if reason in _ADVICE:
        advice = _ADVICE[reason]
    elif isinstance(error, exceptions.Forbidden):
        advice = if_denied
    elif isinstance(error, exceptions.Unauthorized):
        advice = _SIGN_IN
    elif isinstance(error, exceptions.NotFound):
        advice = "Check the names of the project, the dataset and the table."
    elif "session expired" in message:
        advice = "A read must end within 6 hours: choose fewer days, or give Spark more cores."
    elif isinstance(error, exceptions.ServerError | exceptions.TooManyRequests):
        advice = _TRY_LATER
    else:
        advice = "Check the settings against the table."
    return f"{message}.\n{advice}"
