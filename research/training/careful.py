"""Rebuilds the bundled `careful` around the bundled `fast`: python -m research.training.careful LABELLED_DIR"""

import sys
from pathlib import Path

from research.training.bundling import careful_of, save_bundled
from research.training.encoder import tune_on
from research.training.rows import ENGLISH_SETS, real_rows
from threadsift.log import show_logs
from threadsift.model import load_model

if __name__ == "__main__":
    show_logs(verbose=False)
    real, fast = real_rows(Path(sys.argv[1]), ENGLISH_SETS), load_model("fast")
    save_bundled(careful_of(real, tune_on(real), fast))
