"""Finds input files and streams their content, whatever the compression, in bounded memory."""

import bz2
import glob
import gzip
import lzma
import sys
import zlib
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import chain
from pathlib import PurePosixPath
from typing import IO, Any, NamedTuple
from zipfile import BadZipFile

import numpy as np
import webencodings
import xxhash
from pyarrow import fs

from threadsift import storage
from threadsift.connectors.files import delta_tables
from threadsift.errors import ThreadsiftError
from threadsift.log import log

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

BLOCK = 2**20
LONGEST_LINE = 128 * 2**20
MOST_EXPANSION = 500  # This stops a decompression bomb. Real dumps expand about 10 times.
EXPANSION_FREE_BYTES = 256 * 2**20  # Content up to this size may have expanded by any factor.
LARGEST_REMOTE_FILE_TO_HASH = 64 * 2**20
DATA_SUFFIXES = {
    *["", ".zst", ".bz2", ".xz", ".gz", ".zip", ".tar", ".tgz"],
    *[".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".parquet", ".xlsx", ".xlsm", ".xls"],
}
HIDDEN = (".", "_", "~$")  # The last starts the name of Excel's lock files.
_CONVOKIT_METADATA = ["speakers", "users", "conversations", "corpus", "index"]
_SLACK_METADATA = [
    *["channels", "users", "org_users", "groups", "dms", "mpims", "integration_logs", "content_flags"],
    *["canvases", "lists", "file_conversations", "huddle_transcripts"],
]

# Pushshift's Reddit dumps declare a window of 2**31 bytes (2 GiB), which is more than zstd accepts by default.
# This zstd reader, unlike others, notices a file that was cut short.
_LONG_WINDOW = {int(zstd.DecompressionParameter.window_log_max): 31}
# Each key lists the magic bytes that such a file may start with.
_DECOMPRESSORS: dict[tuple[bytes, ...], Callable[[IO[bytes]], Any]] = {
    (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"): lambda raw: zstd.ZstdFile(raw, options=_LONG_WINDOW),
    tuple(b"BZh%d" % level for level in range(1, 10)): bz2.BZ2File,
    (b"\xfd7zXZ\0",): lzma.LZMAFile,
    (b"\x1f\x8b",): lambda raw: gzip.GzipFile(fileobj=raw),
}


class Chunk(NamedTuple):
    """A chunk is a run of whole lines of a file."""

    first_line: int  # Counted from 1.
    lines: int
    content: bytes  # Without the last line's line feed.


@dataclass(frozen=True)
class InputFile:
    """An input file is a file that can be read, on any file system or inside an archive. `place` is its path or URL."""

    place: str
    size: int
    modified: int | None  # Nanoseconds since 1970.
    encoding: str | None = None  # As the user named it. A byte-order mark overrides it.
    partition: Mapping[str, Any] | None = None  # For a Delta table's file: its partition values, from the log.
    is_delta_table: bool = False  # True for a Delta table that must be read whole: see `delta_tables.live_parts`.
    opener: Callable[[], Any] | None = None  # For a file inside an archive.
    on_open: Callable[[Any], None] | None = None  # Called with each opened stream, so progress can be tracked.

    def open(self) -> Any:
        """Opens the file's raw bytes, without decompressing them."""
        if self.opener:
            return self.opener()
        filesystem, path = storage.locate(self.place)
        stream = filesystem.open_input_file(path)
        if self.on_open:
            self.on_open(stream)
        return stream

    def blocks(self) -> Iterator[bytes]:
        """Yields the content in blocks, decompressed."""
        try:
            with self.open() as raw:
                stream = _decompressed(raw)
                expanded = 0
                while block := stream.read(BLOCK):
                    expanded += len(block)
                    if expanded > EXPANSION_FREE_BYTES and expanded > MOST_EXPANSION * raw.tell():
                        raise ThreadsiftError(f"{self.place} expands more than {MOST_EXPANSION} times, the limit.")
                    yield block
        except EOFError as error:
            raise self.truncated() from error
        except (FileNotFoundError, PermissionError) as error:
            raise ThreadsiftError(f"Cannot open {self.place}: {error}") from error
        except (OSError, zstd.ZstdError, lzma.LZMAError, zlib.error, BadZipFile) as error:
            raise ThreadsiftError(f"{self.place} is damaged ({error}). Download or copy it again.") from error

    def chunks(self) -> Iterator[Chunk]:
        """Yields the content as UTF-8, in chunks of whole lines: one for each block in which a line ends.

        The last chunk holds whatever follows the file's final line feed, and is usually empty.
        """
        unfinished: list[bytes] = []  # The pieces of a line that has not ended yet.
        first_line = 1
        for block in self._utf8_blocks():
            line_feeds = int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
            bytes_to_first_end = block.find(b"\n") if line_feeds else len(block)
            if sum(map(len, unfinished)) + bytes_to_first_end > LONGEST_LINE:
                raise ThreadsiftError(f"{self.place} has a line longer than {LONGEST_LINE >> 20} MiB, the limit.")
            if line_feeds:
                last_end = block.rfind(b"\n")
                yield Chunk(first_line, line_feeds, b"".join([*unfinished, memoryview(block)[:last_end]]))
                first_line += line_feeds
                unfinished = [block[last_end + 1 :]]
            else:
                unfinished.append(block)
        yield Chunk(first_line, 1, b"".join(unfinished))

    def lines(self) -> Iterator[list[bytes]]:
        """Returns the UTF-8 lines in batches. Only a line feed ends a line."""
        return (chunk.content.split(b"\n") for chunk in self.chunks())

    def _utf8_blocks(self) -> Iterator[bytes]:
        """Returns the blocks as UTF-8. A UTF-8 file is passed on undecoded, so that one bad byte costs one line."""
        blocks = self.blocks()
        head = next(blocks, b"")
        encoding = self.declared_encoding(head) or "utf-8"
        if encoding == "utf-8":
            return chain([head.removeprefix(BOM_UTF8)], blocks)
        texts, _ = webencodings.iter_decode(chain([head], blocks), encoding)
        return (text.encode() for text in texts)

    def declared_encoding(self, head: bytes) -> str | None:
        """Returns the encoding that a byte-order mark in `head` gives, or else the one that the user named."""
        if self.encoding or head.startswith((BOM_UTF8, BOM_UTF16_LE, BOM_UTF16_BE)):
            _, encoding = webencodings.decode(head[:4], self.encoding or "utf-8")
            return str(encoding.name)
        return None

    def content_hash(self) -> str | None:
        """Returns a hash of the file's bytes, or None if it is unreadable, a Delta table, or large and remote.

        A remote file has to be downloaded once for the hash, and again to be read.
        """
        if self.is_delta_table or (storage.is_remote(self.place) and self.size > LARGEST_REMOTE_FILE_TO_HASH):
            return None
        hasher = xxhash.xxh3_128()
        with suppress(OSError), self.open() as raw:  # The error is reported when the file is read afterwards.
            while block := raw.read(BLOCK):
                hasher.update(block)
            return hasher.hexdigest()
        return None

    def truncated(self) -> ThreadsiftError:
        """Returns the error that says that this file was cut short."""
        return ThreadsiftError(f"{self.place} is truncated: it ends in mid-stream. Download or copy it again.")


def _decompressed(raw: IO[bytes]) -> Any:
    """Returns a stream that undoes the compression that the first bytes show, or `raw` if they show none."""
    head = raw.read(8)
    raw.seek(0)
    for magic_numbers, decompressor in _DECOMPRESSORS.items():
        if head.startswith(magic_numbers):
            return decompressor(raw)
    return raw


def is_named_like_data(path: str) -> bool:
    """Returns whether a path has the suffix of a data file, an archive or a compressed file, or no suffix."""
    return PurePosixPath(path).suffix.lower() in DATA_SUFFIXES


def side_files(paths: Iterable[str]) -> set[str]:
    """Returns the files that only describe a ConvoKit corpus or a Slack export."""
    paths = set(paths)
    metadata_files = set()
    for path in paths:
        folder = path.removesuffix(path.rpartition("/")[2])
        if path.startswith(f"{folder}utterances.json"):
            metadata_files |= {f"{folder}{name}.json" for name in _CONVOKIT_METADATA}
        elif path == f"{folder}channels.json" and f"{folder}users.json" in paths:
            metadata_files |= {f"{folder}{name}.json" for name in _SLACK_METADATA}
    return metadata_files


def find_files(
    place: str, encoding: str | None = None, wanted: Callable[[str], bool] = is_named_like_data
) -> list[InputFile]:
    """Returns the file at `place`, the `wanted` files in that folder and below, or the matches of that pattern.

    A Delta table gives the files that its log lists.
    """
    filesystem, path = storage.locate(place)
    matches = [filesystem.get_file_info(path)]
    if matches[0].type == fs.FileType.NotFound:
        matches = _matches(filesystem, path) if glob.has_magic(path) else []
    if not matches:
        raise ThreadsiftError(f"{place} does not exist, or matches no file.")

    entries: list[fs.FileInfo] = []
    for match in matches:
        if match.is_file:
            entries.append(match)
        else:
            entries.extend(_entries_below(filesystem, match, wanted))
    if not entries:
        raise ThreadsiftError(f"{place} holds no data files.")

    prefix = place.removesuffix(path)  # PyArrow's paths lack a URL's scheme.
    files = [InputFile(prefix + info.path, info.size, info.mtime_ns, encoding) for info in entries if info.is_file]
    tables = [prefix + info.path for info in entries if not info.is_file]
    for table in tables:
        files += [
            InputFile(part.place, part.size, part.modified, None, part.partition, is_delta_table=part.place == table)
            for part in delta_tables.live_parts(table)
        ]
    return sorted(files, key=lambda file: file.place)


def _matches(filesystem: fs.FileSystem, pattern: str) -> list[fs.FileInfo]:
    """Returns the files and folders that match a glob pattern."""
    if isinstance(filesystem, fs.LocalFileSystem):
        return list(filesystem.get_file_info(glob.glob(pattern, recursive=True)))
    folder = next(parent for parent in PurePosixPath(pattern).parents if not glob.has_magic(str(parent)))
    below = filesystem.get_file_info(fs.FileSelector(str(folder), allow_not_found=True, recursive=True))
    return [info for info in below if _fits_pattern(info.path.split("/"), pattern.split("/"))]


def _fits_pattern(names: list[str], pattern: list[str]) -> bool:
    """Tells whether a path fits a glob pattern, both split at `/`. Unlike in `PurePath.match`, `**` spans folders."""
    if not pattern:
        return not names
    if pattern[0] == "**":
        return any(_fits_pattern(names[skipped:], pattern[1:]) for skipped in range(len(names) + 1))
    return bool(names) and fnmatchcase(names[0], pattern[0]) and _fits_pattern(names[1:], pattern[1:])


def _entries_below(
    filesystem: fs.FileSystem, folder: fs.FileInfo, wanted: Callable[[str], bool]
) -> Iterator[fs.FileInfo]:
    """Yields the wanted files in a folder and below it, and the folders of Delta tables."""
    entries = filesystem.get_file_info(fs.FileSelector(folder.path))
    if any(info.base_name == "_delta_log" for info in entries):
        yield folder
        return
    metadata_files = side_files(info.path for info in entries)
    for info in entries:
        if info.base_name.startswith(HIDDEN) or info.path in metadata_files:
            continue
        if info.size == 0 and info.base_name.startswith("part-"):  # Spark writes one for a task without rows.
            continue
        if not info.is_file:
            yield from _entries_below(filesystem, info, wanted)
        elif wanted(info.path):
            yield info
        else:
            log.info("Passing over %s, which is not named like a data file", info.path)
