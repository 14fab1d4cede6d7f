"""Gives PyArrow a file system for HDFS, on the client hdfs-native.

PyArrow's own needs libhdfs, Hadoop's JARs and a JVM in every Python worker. `hdfs_native.fsspec` under PyArrow's
`FSSpecHandler` does not serve either: it gives no times of modification, cuts a path at `#`, cannot move a file onto
another, and lists a folder that may not be read as empty.
"""

import io
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from typing import Any

import pyarrow as pa
from hdfs_native import Client, FileReader, FileStatus, FileWriter, WriteOptions
from pyarrow import fs

_BUFFER_BYTES = 2**16
_Errors = Callable[[], AbstractContextManager[None]]  # `Hdfs._plain_errors`, with a file's path filled in.


class Hdfs(fs.FileSystemHandler):  # type: ignore[misc]
    """One HDFS cluster. Its name services and the user's login come from Hadoop's own settings and variables.

    PyArrow calls the methods that `FileSystemHandler` defines. `write_once` and `lease` are our own additions.
    """

    def __init__(self, root: str) -> None:
        self.root = root
        with self._plain_errors("/"):
            self.client = Client(root)

    @contextmanager
    def _plain_errors(self, path: str) -> Iterator[None]:
        """Turns the client's errors, which hold the name node's stack trace, into an `OSError` of one line."""
        try:
            yield
        except (OSError, RuntimeError) as error:
            # `RPCError("org.apache.SomeException", "message` becomes `SomeException: message`.
            unwrapped = re.sub(r'^RPCError\("[\w.]*?(\w+)", "', r"\1: ", str(error))
            cause = re.split(r"\n|\\n", unwrapped)[0]
            message = f"{self.root.removesuffix('/')}{path}: {cause}".replace('\\"', '"')
            if isinstance(error, OSError):
                raise type(error)(message) from error
            if "AccessControlException" in str(error):
                raise PermissionError(message) from error
            raise OSError(message) from error

    def get_type_name(self) -> str:
        return "hdfs"

    def normalize_path(self, path: str) -> str:
        return path

    def get_file_info(self, paths: list[str]) -> list[fs.FileInfo]:
        """Returns each path's kind, size and time of modification. A missing path has the kind `NotFound`."""
        return list(map(self._file_info, paths))

    def _file_info(self, path: str) -> fs.FileInfo:
        with suppress(FileNotFoundError), self._plain_errors(path):
            return _as_file_info(self.client.get_file_info(path))
        return fs.FileInfo(path, fs.FileType.NotFound)

    def get_file_info_selector(self, selector: fs.FileSelector) -> list[fs.FileInfo]:
        """Lists the selector's folder. A missing folder is empty if the selector allows that, and else an error."""
        allowed = [FileNotFoundError] if selector.allow_not_found else []
        with suppress(*allowed), self._plain_errors(selector.base_dir):
            return list(map(_as_file_info, self.client.list_status(selector.base_dir, selector.recursive)))
        return []

    def delete_dir(self, path: str) -> None:
        """Deletes a folder with all that is in it."""
        with self._plain_errors(path):
            self.client.delete(path, recursive=True)

    def delete_file(self, path: str) -> None:
        """Deletes a file, or a folder that is empty."""
        with self._plain_errors(path):
            self.client.delete(path)

    def move(self, src: str, dest: str) -> None:
        """Renames `src` to `dest`, replacing any file there."""
        with self._plain_errors(dest):
            self.client.rename(src, dest, overwrite=True)

    def copy_file(self, src: str, dest: str) -> None:
        """Copies a file by streaming it through this process, replacing any file at `dest`."""
        with self.open_input_file(src) as source, self.open_output_stream(dest, None) as sink:
            shutil.copyfileobj(source, sink, 2**22)

    def open_input_file(self, path: str) -> pa.NativeFile:
        """Opens a file for reading at any position."""
        with self._plain_errors(path):
            return pa.PythonFile(_SeekableReader(self.client.read(path), partial(self._plain_errors, path)), "r")

    def open_output_stream(self, path: str, metadata: Any) -> pa.NativeFile:
        """Opens a file for buffered writing, replacing any that exists. `metadata` is ignored."""
        with self._plain_errors(path):
            file = _Writer(self.client.create(path, WriteOptions(overwrite=True)), partial(self._plain_errors, path))
        return pa.PythonFile(io.BufferedWriter(file, _BUFFER_BYTES), "w")

    def _unused(self, *args: Any, **options: Any) -> None:
        raise NotImplementedError

    open_input_stream = open_input_file
    create_dir = delete_dir_contents = delete_root_dir_contents = open_append_stream = _unused

    def write_once(self, path: str, content: bytes, mode: int) -> None:
        """Writes a whole file with these permissions, unless it exists."""
        draft = f"{path}.{uuid.uuid4().hex}.draft"
        with self._plain_errors(path):
            with self.client.create(draft, WriteOptions(permission=mode)) as sink:
                sink.write(content)
            try:
                self.client.rename(draft, path)
            except FileExistsError:
                self.client.delete(draft)

    def lease(self, path: str) -> FileWriter | None:
        """Opens the file for writing, or returns None if another process has it open.

        HDFS gives one writer at a time a lease on a file. If that writer dies, its lease lasts another minute.
        """
        try:
            with self._plain_errors(path):
                try:
                    return self.client.append(path)
                except FileNotFoundError:
                    return self.client.create(path)
        except OSError as error:
            if isinstance(error, FileExistsError) or "RecoveryInProgressException" in str(error):
                return None
            raise


class _SeekableReader(io.RawIOBase):
    """A file that is open for reading. It keeps its own position, since the client panics at a seek past the end."""

    def __init__(self, file: FileReader, plain_errors: _Errors) -> None:
        self.file = file
        self.plain_errors = plain_errors
        self.position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """Moves the position, which may pass the end of the file but not its start, and returns it."""
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self.position, os.SEEK_END: self.file.size}
        self.position = max(0, origins[whence] + offset)
        return self.position

    def read(self, size: int | None = -1) -> bytes:
        """Returns up to `size` bytes from the position on, or all the rest if `size` is None or negative."""
        left = self.file.size - self.position
        size = left if size is None or size < 0 else min(size, left)
        if size <= 0:
            return b""
        with self.plain_errors():
            content = self.file.read_range(self.position, size)
        self.position += len(content)
        return content


class _Writer(io.RawIOBase):
    """A file that is open for writing, with errors of one line."""

    def __init__(self, file: FileWriter, plain_errors: _Errors) -> None:
        self.file = file
        self.plain_errors = plain_errors

    def writable(self) -> bool:
        return True

    def write(self, content: Any) -> int:
        with self.plain_errors():
            return self.file.write(bytes(content))

    def close(self) -> None:
        super().close()
        with self.plain_errors():
            self.file.close()


def _as_file_info(status: FileStatus) -> fs.FileInfo:
    kind = fs.FileType.Directory if status.isdir else fs.FileType.File
    return fs.FileInfo(status.path, kind, mtime_ns=status.modification_time * 10**6, size=status.length)
