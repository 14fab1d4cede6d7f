"""Makes up the source, the name that a table's comments are stored under, where the user gives none."""

import re
from functools import lru_cache
from glob import has_magic
from pathlib import PurePosixPath

from threadsift.connectors.files.streams import DATA_SUFFIXES
from threadsift.fingerprints import fingerprint

_PART_FILE = re.compile(r"part-\d+\b")


@lru_cache(1024)
def source_name(name: str) -> str:
    """Turns a file's name, or a cell, into a valid name for a source."""
    plain = re.sub(r"[^a-z0-9_-]+", "-", name.lower()).strip("-_")[:64]
    return plain or f"table-{fingerprint(name)}"


def default_source(place: str, file_place: str) -> str:
    """Returns the source for the file at `file_place`, which was found under the path or pattern `place`.

    The source is named after the file or folder that the user gave, so that unrelated tables with the same ids stay
    apart. A partition or a part file of a table is named after the table: `forum.csv.gz` and
    `forum/day=1/part-0.parquet` both give `forum`.
    """
    path = PurePosixPath(file_place if has_magic(place) else place)
    is_in_partition = "=" in path.parent.name
    is_part_file = str(path) == file_place and _PART_FILE.match(path.name)
    if is_in_partition or is_part_file:
        path = path.parent
    while "=" in path.name and str(path) != file_place:
        path = path.parent
    while path.suffix and path.suffix.lower() in DATA_SUFFIXES:
        path = path.with_suffix("")
    return source_name(path.name)
