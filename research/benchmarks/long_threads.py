"""Time and memory of one worker on a single huge thread: python -m research.benchmarks.long_threads"""

import resource
import time
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from threadsift.model import load_model
from threadsift.model.scoring import BATCH_ROWS
from threadsift.schemas import COMMENTS, conform


def thread(rows: int, is_chain: bool) -> Iterator[pa.Table]:
    """Each comment answers the one before it, or else a random earlier one."""
    rng = np.random.default_rng(0)
    for start in range(0, rows, BATCH_ROWS):
        ids = np.arange(start, min(start + BATCH_ROWS, rows))
        words = rng.integers(ord("a"), ord("z") + 1, (len(ids), 120), np.uint8)
        words[:, 3::4] = ord(" ")
        parents = ids - 1 if is_chain else rng.integers(-1, ids)
        columns = {"comment_id": ids, "parent_id": parents, "text": words.view("S120")[:, 0], "thread_id": 0 * ids}
        yield conform(pa.table(columns), COMMENTS)


if __name__ == "__main__":
    model = load_model("fast")
    model.score_texts(["Compiled before the clock starts."])
    print("| Thread | Comments | Seconds of CPU | Peak memory so far |\n|---|--:|--:|--:|")
    for name, rows in ("reply chain", 100_000), ("bushy", 250_000), ("bushy", 1_000_000):
        started = time.process_time()
        scored = sum(map(len, model.score_batches(thread(rows, name == "reply chain"))))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
        print(f"| {name} | {scored:,} | {time.process_time() - started:.1f} | {peak} MiB |")
