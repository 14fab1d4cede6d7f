"""Runs the commands of docs/guides/cluster.md as they stand there, and compares the warehouses that they make."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from support.processes import BIN, started
from support.samples import ROOT
from support.warehouses import rows_of
from threadsift import storage
from threadsift.tables.warehouse import TABLES


def documented(words):
    """The one command on the page that holds these words."""
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/guides/cluster.md").read_text(), re.DOTALL)
    (command,) = [line for block in blocks for line in re.sub(r"\s*\\\n\s*", " ", block).splitlines() if words in line]
    return command


@dataclass(frozen=True)
class Checkout:
    """A folder that looks like a clone after `make pex executor-pex`. Only its `.venv/bin/python` has threadsift."""

    folder: Path

    @classmethod
    def made_in(cls, folder):
        for name in "build", "conf", "jobs":
            (folder / name).symlink_to(ROOT / name)
        (python := folder / ".venv/bin/python").parent.mkdir(parents=True)
        # Set here, since spark-submit would hand its own PYTHONPATH on to the executors.
        root, real = shlex.quote(str(ROOT)), shlex.quote(str(BIN / "python"))
        python.write_text(f'#!/bin/sh\nPYTHONPATH={root}:$PYTHONPATH exec {real} "$@"\n')
        python.chmod(0o755)
        return cls(folder)

    @property
    def settings(self):
        return self.folder / "threadsift.toml"

    @property
    def log(self):
        return self.folder / "submit.log"

    def started(self, command, environment):
        self.log.write_text("")
        return started("sh", "-c", command, log=self.log, env=environment, cwd=self.folder)


def keyed(warehouse):
    """A new warehouse with the same secret key as any other made so, and thus the same hashes of names."""
    storage.write_once(f"{warehouse}/secret.key", b"5e" * 16, 0o600)
    return warehouse


def comparable(warehouse):
    """The rows of the tables that two runs on the same input and key must share."""
    names = "comments", "scores", "attacks", "daily_rates", "incidents"
    return {name: rows_of(warehouse, name, without={"run_id"} & {*TABLES[name][0].names}) for name in names}
