"""The data files inside ZIP and tar archives. No name in an archive is ever used as a path on disk."""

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

from threadsift.connectors.files.formats import format_of, opened_zip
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

MOST_MEMBERS, _FEW_MEMBERS = 10_000, 20
LARGEST_TAR_MEMBER = 16 * 2**30  # It is unpacked to the temporary folder, to be read more than once.


def unpacked(file: InputFile, wanted: Callable[[str], bool] = is_named_like_data) -> Iterator[InputFile]:
    """The file itself, or each wanted file in it if it is an archive. Each can be read until the next is asked for."""
    kind = format_of(file)
    if kind not in ("ZIP", "tar"):
        yield file
        return
    found = 0
    for found, member in enumerate((_zip_members if kind == "ZIP" else _tar_members)(file, wanted), 1):  # noqa: B007
        if format_of(member) in ("ZIP", "tar"):
            raise ThreadsiftError(f"{member.place} is an archive inside an archive. Unpack the outer one.")
        yield member
    if not found:
        raise ThreadsiftError(f"{file.place} holds no data files.")


def check_zip(file: InputFile, archive: ZipFile) -> None:
    """Python's reader stops at a member's declared size, so the declared sizes bound the work."""
    members = archive.infolist()
    _check_count(file, len(members))
    if sum(info.file_size for info in members) > max(EXPANSION_FREE_BYTES, MOST_EXPANSION * file.size):
        raise ThreadsiftError(f"{file.place} expands more than {MOST_EXPANSION} times, the limit.")


def _zip_members(file: InputFile, wanted: Callable[[str], bool]) -> Iterator[InputFile]:
    with opened_zip(file) as archive:
        check_zip(file, archive)
        beside = side_files(archive.namelist())
        for info in archive.infolist():
            if not info.is_dir() and info.filename not in beside and _is_read(file, info.filename, wanted):
                yield _member(file, info.filename, info.file_size, partial(_open_member, file, archive, info))


def _open_member(file: InputFile, archive: ZipFile, info: ZipInfo) -> Any:
    try:
        return archive.open(info)
    except RuntimeError as error:  # Also an unknown method of compression.
        raise ThreadsiftError(f"{file.place} has a password or a rare compression. Unpack it first.") from error


def _tar_members(file: InputFile, wanted: Callable[[str], bool]) -> Iterator[InputFile]:
    stream = io.BufferedReader(_BlockReader(file.blocks()))
    try:
        with tarfile.open(fileobj=stream, mode="r|") as archive, TemporaryDirectory() as folder:
            copy = Path(folder) / "member"
            for count, info in enumerate(archive, 1):
                if count == _FEW_MEMBERS:
                    _check_count(file, _count_tar_members(file))
                if info.isreg() and _is_read(file, info.name, wanted) and (content := archive.extractfile(info)):
                    if info.size > LARGEST_TAR_MEMBER or info.issparse():
                        raise ThreadsiftError(
                            f"{file.place}/{info.name} is sparse or over {LARGEST_TAR_MEMBER >> 30} GiB, the limit. "
                            "Unpack it first."
                        )
                    with copy.open("wb") as sink:
                        shutil.copyfileobj(content, sink)
                    yield _member(file, info.name, info.size, partial(copy.open, "rb"))
        while stream.read(2**20):  # The checksum of a compressed file is at its end.
            pass
    except tarfile.TarError as error:
        raise ThreadsiftError(f"{file.place} is truncated or damaged ({error}). Copy it again.") from error


def _count_tar_members(file: InputFile) -> int:
    """A tar archive has no index, so this takes a pass of its own."""
    with tarfile.open(fileobj=io.BufferedReader(_BlockReader(file.blocks())), mode="r|") as archive:
        return sum(1 for _ in islice(archive, MOST_MEMBERS + 1))


class _BlockReader(io.RawIOBase):
    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks, self._rest = blocks, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._blocks, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


def _member(file: InputFile, name: str, size: int, opener: Callable[[], Any]) -> InputFile:
    return InputFile(f"{file.place}/{name.removeprefix('./')}", size, file.modified, file.encoding, opener=opener)


def _is_read(file: InputFile, name: str, wanted: Callable[[str], bool]) -> bool:
    parts = PurePosixPath(name).parts
    if "_delta_log" in parts:
        raise ThreadsiftError(f"{file.place} holds a Delta table. Unpack it, and name the table's folder.")
    if any(part.startswith(HIDDEN) and part != ".." for part in parts):
        return False
    if not wanted(name):
        log.info("Passing over %s/%s, which is not named like a data file", file.place, name)
    return wanted(name)


def _check_count(file: InputFile, members: int) -> None:
    if members > MOST_MEMBERS:
        raise ThreadsiftError(f"{file.place} holds more than {MOST_MEMBERS:,} files, the limit. Unpack it first.")
