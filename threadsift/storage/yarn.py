"""Handles what differs for a driver that YARN runs in a container, as `--deploy-mode cluster` does."""

import os
from pathlib import Path

from threadsift.errors import UsageError


def is_container() -> bool:
    """Returns whether this process runs in a YARN container that Spark asked for."""
    return {"CONTAINER_ID", "LOCAL_DIRS", "SPARK_YARN_STAGING_DIR"} <= os.environ.keys()


def check_lasting(place: str) -> None:
    """Raises if a path is in a folder that YARN deletes: the container's own, or that of a file sent with --files."""
    if not is_container() or "://" in place:
        return
    # Each folder in LOCAL_DIRS is ROOT/usercache/USER/appcache/APPLICATION, so `parents[3]` is ROOT.
    roots = [Path(folder).resolve().parents[3] for folder in os.environ["LOCAL_DIRS"].split(",")]
    path = Path(place).resolve()
    if any(path.is_relative_to(root / cache) for root in roots for cache in ("usercache", "filecache")):
        raise UsageError(
            f"YARN would delete {path.name}, since in cluster mode a relative path lies in a temporary folder "
            f"({path.parent}). Give a full path on a shared disk, or for a warehouse or an export a URI."
        )
