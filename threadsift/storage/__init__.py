"""Reads, writes and lists files wherever they lie.

A "place" is a URI (`s3://`, `gs://`, `hdfs://`) or a path. A path is always local, even if Hadoop's default file system
is HDFS.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pyarrow as pa
from pyarrow import fs

from threadsift.errors import UsageError
from threadsift.storage.hdfs import Hdfs
from threadsift.storage.yarn import check_lasting

_BUFFER_BYTES = 2**16


def absolute(place: str, base: Path | None = None) -> str:
    """Returns the place in a form that means the same on an executor as on the driver."""
    place = re.sub(r"^([a-z][a-z0-9]+):/(?!/)", r"\1:///", place)  # Hadoop's tools print file:/a and hdfs:/a.
    if place.startswith("file://"):
        place = unquote(urlsplit(place).path)
    if is_remote(place):
        scheme, rest = place.split("://", 1)
        return f"{scheme}://{rest.rstrip('/')}"
    return str(((base or Path.cwd()) / Path(place).expanduser()).resolve())


def is_remote(place: str) -> bool:
    """Returns whether the place is a URI, and not a local path."""
    return "://" in place


def is_hdfs(place: str) -> bool:
    return place.startswith("hdfs://")


def is_object_store(place: str) -> bool:
    """Tells whether the place is in an object store, which has no folders, renames, permissions or locks."""
    return is_remote(place) and not is_hdfs(place)


def locate(place: str) -> tuple[fs.FileSystem, str]:
    """Returns the file system of an absolute place, and its path there."""
    if not is_remote(place):
        return fs.LocalFileSystem(), place
    scheme, rest = place.split("://", 1)
    host, _, path = rest.partition("/")
    filesystem, root = _remote_filesystem(f"{scheme}://{host}/")
    return filesystem, f"{root.rstrip('/')}/{path}"


@cache
def _remote_filesystem(root: str) -> tuple[fs.FileSystem, str]:
    """Returns the file system of a URI of the form `scheme://host/`, and that root's path in it."""
    if is_hdfs(root):
        return fs.PyFileSystem(Hdfs(root)), "/"
    try:
        filesystem, path = fs.FileSystem.from_uri(root)
    except pa.ArrowInvalid as error:
        raise UsageError(f"Cannot open {root}: use a local path, or s3://, gs:// or hdfs://.") from error
    return filesystem, path


def exists(place: str) -> bool:
    """Returns whether there is a file or a folder at the place."""
    filesystem, path = locate(place)
    return bool(filesystem.get_file_info(path).type != fs.FileType.NotFound)


def read_bytes(place: str) -> bytes:
    """Returns a file's whole content as it is stored, without decompressing it."""
    filesystem, path = locate(place)
    with filesystem.open_input_stream(path, compression=None) as stream:
        return bytes(stream.read())


def create(place: str) -> pa.NativeFile:
    """Opens a new file for writing, making its folder if need be."""
    filesystem, path = locate(place)
    if not is_remote(place):
        check_lasting(place)
        Path(path).parent.mkdir(parents=True, exist_ok=True)
    return filesystem.open_output_stream(path, compression=None, buffer_size=_BUFFER_BYTES)


@contextmanager
def replacing(place: str, writer: str = "") -> Iterator[pa.NativeFile]:
    """Yields a temporary `.draft` file to write to, and renames it to `place` if the block ends without an error.

    A local file keeps its permissions. `writer` goes into the draft's name, for a file that several processes may write
    at once.
    """
    draft = f"{place}.{writer}.draft" if writer else f"{place}.draft"
    filesystem, path = locate(place)
    try:
        with create(draft) as sink:
            if not is_remote(place) and os.path.exists(place):
                shutil.copymode(place, draft)
            yield sink
        filesystem.move(locate(draft)[1], path)
    except BaseException:
        with suppress(OSError):
            remove_file(draft)
        raise


def write_bytes(place: str, content: bytes) -> None:
    """Writes a file atomically. An object store needs no draft for that, since an upload is atomic already."""
    with create(place) if is_object_store(place) else replacing(place) as sink:
        sink.write(content)


def write_once(place: str, content: bytes, mode: int) -> None:
    """Writes a whole file with the permissions `mode`, unless it exists. An object store ignores `mode`."""
    filesystem, path = locate(place)
    if is_hdfs(place):
        filesystem.handler.write_once(path, content, mode)
    elif is_remote(place):
        if not exists(place):
            write_bytes(place, content)
    else:
        Path(place).parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=Path(place).parent) as draft, suppress(FileExistsError):
            draft.write(content)
            draft.flush()
            os.chmod(draft.name, mode)
            os.link(draft.name, place)  # Unlike a rename, this fails if the file exists.


def copy_file(place: str, to: str) -> None:
    """Copies a file that will not change. A local copy is a hard link where the file system has them."""
    if not is_remote(place):
        Path(to).parent.mkdir(parents=True, exist_ok=True)
        with suppress(OSError):
            return Path(to).hardlink_to(place)
    filesystem, path = locate(place)
    filesystem.copy_file(path, locate(to)[1])


def list_files(folder: str) -> list[str]:
    """Returns the places of the files directly in a folder, in order of name. Unfinished drafts are left out."""
    return sorted(f"{folder}/{name}" for name, info in list_below(folder) if info.is_file and info.extension != "draft")


def list_below(folder: str, recursive: bool = False) -> list[tuple[str, fs.FileInfo]]:
    """Returns the relative path and the details of each file and subfolder in a folder."""
    filesystem, path = locate(folder)
    found = filesystem.get_file_info(fs.FileSelector(path, allow_not_found=True, recursive=recursive))
    return [(info.path.removeprefix(f"{path}/"), info) for info in found]


def remove_file(place: str) -> None:
    """Deletes a file, if it exists."""
    filesystem, path = locate(place)
    with suppress(FileNotFoundError):
        filesystem.delete_file(path)


def remove_empty_folder(place: str) -> None:
    """Removes a folder, unless it holds anything. An object store has no folders."""
    with suppress(OSError):
        if is_hdfs(place):
            remove_file(place)
        elif not is_remote(place):
            Path(place).rmdir()


def remove_folder(place: str) -> None:
    """Deletes a folder with all that is in it, if it exists."""
    filesystem, path = locate(place)
    with suppress(FileNotFoundError):
        filesystem.delete_dir(path)
