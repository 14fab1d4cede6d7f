"""Reads the data files inside ZIP and tar archives. No name in an archive is ever used as a path on disk."""

import io
import shutil
import tarfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZipFile, ZipInfo

from threadsift.connectors.files.formats import FileFormat, format_of, opened_zip
from threadsift.connectors.files.streams import (
    EXPANSION_FREE_BYTES,
    HIDDEN,
    MOST_EXPANSION,
    InputFile,
    is_named_like_data,
    side_files,
)
from threadsift.errors import ThreadsiftError
from threadsift.log import log

MOST_MEMBERS = 10_000
_FEW_MEMBERS = 20  # Counting a tar archive's members takes an extra pass, so it is done only once this many are seen.
LARGEST_TAR_MEMBER = 16 * 2**30  # Each member is unpacked to the temporary folder, since it is read more than once.


def unpacked(file: InputFile, wanted: Callable[[str], bool] = is_named_like_data) -> Iterator[InputFile]:
    """Yields each wanted file in an archive, or the file itself if it is no archive.

    Read each file before asking for the next, since the members of a tar archive share one temporary file.
    """
    file_format = format_of(file)
    if file_format not in (FileFormat.ZIP, FileFormat.TAR):
        yield file
        return
    members_of = _zip_members if file_format is FileFormat.ZIP else _tar_members
    has_members = False
    for member in members_of(file, wanted):
        if format_of(member) in (FileFormat.ZIP, FileFormat.TAR):
            raise ThreadsiftError(f"{member.place} is an archive inside an archive. Unpack the outer one.")
        has_members = True
        yield member
    if not has_members:
        raise ThreadsiftError(f"{file.place} holds no data files.")


def check_zip(file: InputFile, archive: ZipFile) -> None:
    """Checks that a ZIP archive has neither too many members nor too much content for its size.

    Python's reader stops at a member's declared size, so the declared sizes bound the work.
    """
    members = archive.infolist()
    _check_member_count(file, len(members))
    if sum(info.file_size for info in members) > max(EXPANSION_FREE_BYTES, MOST_EXPANSION * file.size):
        raise ThreadsiftError(f"{file.place} expands more than {MOST_EXPANSION} times, the limit.")


def _zip_members(file: InputFile, wanted: Callable[[str], bool]) -> Iterator[InputFile]:
    """Yields the wanted members of a ZIP archive, without hidden files and an export's metadata files."""
    with opened_zip(file) as archive:
        check_zip(file, archive)
        metadata_files = side_files(archive.namelist())
        for info in archive.infolist():
            if not info.is_dir() and info.filename not in metadata_files and _should_read(file, info.filename, wanted):
                yield _member_file(file, info.filename, info.file_size, partial(_open_member, file, archive, info))


def _open_member(file: InputFile, archive: ZipFile, info: ZipInfo) -> Any:
    """Opens a member of a ZIP archive as a stream of bytes."""
    try:
        return archive.open(info)
    except RuntimeError as error:  # `zipfile` raises it for a password, and for an unknown compression method.
        raise ThreadsiftError(f"{file.place} has a password or a rare compression. Unpack it first.") from error


def _tar_members(file: InputFile, wanted: Callable[[str], bool]) -> Iterator[InputFile]:
    """Yields the wanted members of a tar archive, copying each in turn to the same temporary file."""
    stream = io.BufferedReader(_BlockReader(file.blocks()))
    try:
        with tarfile.open(fileobj=stream, mode="r|") as archive, TemporaryDirectory() as folder:
            copy = Path(folder) / "member"
            for count, info in enumerate(archive, 1):
                if count == _FEW_MEMBERS:
                    _check_member_count(file, _count_tar_members(file))
                if not (info.isreg() and _should_read(file, info.name, wanted)):
                    continue
                content = archive.extractfile(info)
                if content:
                    if info.size > LARGEST_TAR_MEMBER or info.issparse():
                        raise ThreadsiftError(
                            f"{file.place}/{info.name} is sparse or over {LARGEST_TAR_MEMBER >> 30} GiB, the limit. "
                            "Unpack it first."
                        )
                    with copy.open("wb") as sink:
                        shutil.copyfileobj(content, sink)
                    yield _member_file(file, info.name, info.size, partial(copy.open, "rb"))
        while stream.read(2**20):  # Reading to the end makes the decompressor verify the file's checksum.
            pass
    except tarfile.TarError as error:
        raise ThreadsiftError(f"{file.place} is truncated or damaged ({error}). Copy it again.") from error


def _count_tar_members(file: InputFile) -> int:
    """Counts the members, up to one above the limit. A tar archive has no index, so this takes a pass of its own."""
    with tarfile.open(fileobj=io.BufferedReader(_BlockReader(file.blocks())), mode="r|") as archive:
        return sum(1 for _ in islice(archive, MOST_MEMBERS + 1))


class _BlockReader(io.RawIOBase):
    """A block reader presents an iterator of blocks of bytes as a readable stream."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        self._unread = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        """Copies the next bytes into `buffer`, and returns how many. That is 0 at the end of the stream."""
        if not self._unread:
            self._unread = memoryview(next(self._blocks, b""))
        size = min(len(buffer), len(self._unread))
        buffer[:size] = self._unread[:size]
        self._unread = self._unread[size:]
        return size


def _member_file(file: InputFile, name: str, size: int, opener: Callable[[], Any]) -> InputFile:
    return InputFile(f"{file.place}/{name.removeprefix('./')}", size, file.modified, file.encoding, opener=opener)


def _should_read(file: InputFile, name: str, wanted: Callable[[str], bool]) -> bool:
    """Returns whether a member is wanted and not hidden. Raises if it belongs to a Delta table."""
    parts = PurePosixPath(name).parts
    if "_delta_log" in parts:
        raise ThreadsiftError(f"{file.place} holds a Delta table. Unpack it, and name the table's folder.")
    if any(part.startswith(HIDDEN) and part != ".." for part in parts):
        return False
    if not wanted(name):
        log.info("Passing over %s/%s, which is not named like a data file", file.place, name)
    return wanted(name)


def _check_member_count(file: InputFile, members: int) -> None:
    if members > MOST_MEMBERS:
        raise ThreadsiftError(f"{file.place} holds more than {MOST_MEMBERS:,} files, the limit. Unpack it first.")
