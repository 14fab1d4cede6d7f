"""Programs that a test starts, and ends by their ids."""

import os
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

BIN = Path(sys.executable).parent


@contextmanager
def started(*command, log, **options):
    """The process leads a group of its own, and the whole group is killed at the end."""
    with log.open("a") as output:
        process = subprocess.Popen(
            list(map(str, command)), stdout=output, stderr=output, start_new_session=True, **options
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def wait_until(condition, log, seconds=300):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, log.read_text()[-3000:]
        time.sleep(0.05)
    return found


def free_ports(count):
    """All are held at once, so that they differ."""
    with ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def child_running(pid, program):
    """The id of a child of `pid` whose command line holds `program`, if there is one."""
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):  # Threads and children come and go.
            for child in listing.read_text().split():
                if program in Path(f"/proc/{child}/cmdline").read_text():
                    return int(child)
    return None


def listening_addresses(folder):
    """The hosts on which those processes listen whose working folder is below `folder`, by the process's id."""
    lines = subprocess.run(["ss", "-Hltnp"], capture_output=True, text=True, check=True).stdout.splitlines()
    found = {}
    for line in lines:
        for pid in re.findall(r"pid=(\d+)", line):
            with suppress(OSError):
                if Path(f"/proc/{pid}/cwd").readlink().is_relative_to(folder):
                    host = line.split()[3].rpartition(":")[0].strip("[]").removeprefix("::ffff:")
                    found.setdefault(int(pid), set()).add(host)
    return found


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
