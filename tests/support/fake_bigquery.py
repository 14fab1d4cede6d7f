"""BigQuery's REST and Storage APIs on loopback, for what the emulator cannot do: costs, refusals and broken streams."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import grpc
import pyarrow as pa
from google.cloud.bigquery_storage_v1 import types
from google.protobuf.any_pb2 import Any
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status

from support.samples import reddit_comment

ROWS = pa.Table.from_pylist([reddit_comment(f"c{number}", score=1, gilded=0) for number in range(4)])
STALL = "stall"


def failure(code, message, retry_millis=None):
    status = status_pb2.Status(code=getattr(grpc.StatusCode, code).value[0], message=message)
    if retry_millis:
        detail = Any()
        detail.Pack(error_details_pb2.RetryInfo(retry_delay={"nanos": retry_millis * 10**6}))
        status.details.append(detail)
    return rpc_status.to_status(status)


class FakeBigQuery:
    """Every table holds `ROWS`, in one stream that sends a row in each reply."""

    def __init__(self):
        self.table = {"type": "TABLE"}
        self.bytes = 1000  # What any session or query is estimated at.
        self.job_status = {"state": "DONE"}
        self.refusals = []  # (status, reason, message), for the next REST calls.
        self.session_faults = []
        self.read_faults = []  # (rows sent first, failure or STALL), for the next reads.
        self.paths, self.jobs, self.sessions, self.offsets = [], [], [], []

    def rest(self, path, body):
        self.paths.append(path)
        if self.refusals:
            status, reason, message = self.refusals.pop(0)
            return status, {"error": {"message": message, "errors": [{"reason": reason, "message": message}]}}
        if "/tables/" in path:
            _, project, _, dataset, _, table = path.split("/")[-6:]
            fields = [{"name": f.name, "type": "STRING" if f.type == pa.string() else "INTEGER"} for f in ROWS.schema]
            reference = {"projectId": project, "datasetId": dataset, "tableId": table}
            return 200, {"tableReference": reference, "schema": {"fields": fields}, "creationTime": "1"} | self.table
        if path.endswith("/jobs"):
            self.jobs.append(body)
        job = self.jobs[-1]
        result = {"destinationTable": {"projectId": "payer", "datasetId": "_anonymous", "tableId": "result"}}
        reply = job | {
            "configuration": job["configuration"] | {"query": job["configuration"]["query"] | result},
            "status": {"state": "DONE"} if job["configuration"].get("dryRun") else self.job_status,
            "statistics": {"query": {"totalBytesProcessed": str(self.bytes), "totalBytesBilled": str(self.bytes)}},
        }
        return 200, {"job": reply} if path.endswith("/cancel") else reply

    @property
    def paid_queries(self):
        return [job["configuration"]["query"] for job in self.jobs if not job["configuration"].get("dryRun")]

    def create_session(self, request, context):
        self.sessions.append(request)
        if self.session_faults:
            context.abort_with_status(self.session_faults.pop(0))
        if self.table["type"] != "TABLE" and "_anonymous" not in request.read_session.table:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, "non-table entities cannot be read with the storage API")
        return types.ReadSession(
            streams=[types.ReadStream(name="stream")],
            arrow_schema={"serialized_schema": ROWS.schema.serialize().to_pybytes()},
            estimated_total_bytes_scanned=self.bytes,
        )

    def read_rows(self, request, context):
        self.offsets.append(request.offset)
        count, fault = self.read_faults.pop(0) if self.read_faults else (None, None)
        for row in ROWS.slice(request.offset).to_batches(1)[:count]:
            batch = {"serialized_record_batch": row.serialize().to_pybytes()}
            yield types.ReadRowsResponse(row_count=len(row), arrow_record_batch=batch)
        if fault == STALL:
            ended = threading.Event()
            context.add_callback(ended.set)
            ended.wait(10)
        elif fault:
            context.abort_with_status(fault)


@contextmanager
def serving(fake):
    """Gives the value for the `emulator` setting."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, reply = fake.rest(urlsplit(self.path).path, json.loads(body or "{}"))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        do_POST = do_GET

        def log_message(self, *args):
            pass

    methods = {
        "CreateReadSession": grpc.unary_unary_rpc_method_handler(
            fake.create_session, types.CreateReadSessionRequest.deserialize, types.ReadSession.serialize
        ),
        "ReadRows": grpc.unary_stream_rpc_method_handler(
            fake.read_rows, types.ReadRowsRequest.deserialize, types.ReadRowsResponse.serialize
        ),
    }
    handler = grpc.method_handlers_generic_handler("google.cloud.bigquery.storage.v1.BigQueryRead", methods)
    with ThreadPoolExecutor(4) as threads, ThreadingHTTPServer(("127.0.0.1", 0), Handler) as rest:
        storage = grpc.server(threads, [handler])
        port = storage.add_insecure_port("127.0.0.1:0")
        storage.start()
        threads.submit(rest.serve_forever, 0.01)
        try:
            yield {"rest": f"127.0.0.1:{rest.server_port}", "storage": f"127.0.0.1:{port}"}
        finally:
            rest.shutdown()
            storage.stop(None).wait()
