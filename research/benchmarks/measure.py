"""Wall time, and the peak memory of this process's children: the JVM and Python's workers together."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import psutil


class Cost(NamedTuple):
    seconds: float
    gigabytes: float


def measured(work: Callable[[], object]) -> Cost:
    done, peaks = threading.Event(), [0]

    def watch() -> None:
        while not done.wait(0.5):
            with suppress(psutil.NoSuchProcess):
                peaks.append(sum(child.memory_info().rss for child in psutil.Process().children(recursive=True)))

    threading.Thread(target=watch, daemon=True).start()
    started = time.perf_counter()
    work()
    done.set()
    return Cost(time.perf_counter() - started, max(peaks) / 1e9)
