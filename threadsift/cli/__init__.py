"""What the commands share: their options, and how they start and fail."""

import sys
from importlib.util import find_spec

if find_spec("typer") is None:  # Before any job's imports fail on it.
    sys.exit("Error: This Python has only what executors need. A driver in cluster mode needs build/threadsift.pex.")
