"""Files as a source. Each file's kind is told from its content."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from glob import has_magic
from itertools import islice
from pathlib import PurePosixPath

from pydantic import Field

from threadsift import storage
from threadsift.connectors.files.json_records import json_records
from threadsift.connectors.files.streams import DATA_SUFFIXES, WHOLE, InputFile, Share, find_files
from threadsift.connectors.guardian import comments as guardian_comments
from threadsift.connectors.records import Comment, Reject, Request, Source, Unit
from threadsift.connectors.reddit import dumps as reddit
from threadsift.connectors.tabular.comments import OwnTable, TableOptions, source_name
from threadsift.connectors.tabular.rows import container
from threadsift.connectors.x import archives as x_archives
from threadsift.settings import fingerprint

# For each kind of JSON file but Reddit's: whether a record is of that kind, and how to read the file.
DUMPS = [
    (x_archives.recognises, x_archives.read_archive),
    (guardian_comments.recognises, guardian_comments.read_saved),
]
RECORDS_TO_RECOGNISE = 100
SHARE_BYTES, MOST_SHARES = 16 * 2**20, 6  # With more readers, decompressing is most of what each does.
STRIPE_BLOCKS = 128  # Long enough that a small day seldom falls to two readers.


@dataclass(frozen=True)
class FileUnit:
    file: InputFile
    options: TableOptions
    default_source: str
    share: Share = WHOLE

    @property
    def origin(self) -> str:
        return self.file.place

    @property
    def version(self) -> str:
        return fingerprint(self.file, self.options.model_dump_json(), self.default_source)

    def read(self) -> Iterator[Comment | Reject]:
        """Only a Reddit dump's lines stand alone. Any other file is left to its first reader."""
        first = []
        if container(self.file) == "json" and "text" not in self.options.columns:
            with closing(json_records(self.file, may_be_cut=True)) as records:
                first = [record for _, record in islice(records, RECORDS_TO_RECOGNISE) if isinstance(record, dict)]
        if any(map(reddit.recognises, first)):
            return reddit.read_dump(self.file, self.share)
        if self.share.number:
            return iter([])
        for recognises, read in DUMPS:
            if any(map(recognises, first)):
                return read(self.file)
        return (record for _, record, _ in OwnTable(self.file, self.options, self.default_source).read())


def shared_out(units: Sequence[Unit], readers: int) -> list[list[Unit]]:
    """The parts of each unit. A large file gets readers in proportion to its size, so that no core stands idle."""
    total = sum(unit.file.size for unit in units if isinstance(unit, FileUnit))

    def parts(unit: FileUnit) -> list[Unit]:
        count = max(1, min(round(readers * unit.file.size / max(total, 1)), unit.file.size // SHARE_BYTES, MOST_SHARES))
        return [replace(unit, share=Share(number, count, STRIPE_BLOCKS)) for number in range(count)]

    return [parts(unit) if isinstance(unit, FileUnit) else [unit] for unit in units]


class Files(Source, TableOptions):
    paths: list[str] = Field(min_length=1)
    quiet_days: float = Field(45, gt=0)  # Dumps come monthly.

    def plan(self, request: Request) -> list[Unit]:
        options = TableOptions(**self.model_dump(include=set(TableOptions.model_fields)))
        units: dict[str, Unit] = {}
        for path in self.paths:
            place = storage.absolute(path, request.folder)
            for file in find_files(place, self.encoding):
                units[file.place] = FileUnit(file, options, request.name or default_source(place, file))
        return list(units.values())

    def estimate(self, request: Request) -> str:
        return f"{len(self.plan(request)):,} file(s)"


def default_source(place: str, file: InputFile) -> str:
    """Named after the file or folder that was given, so that unrelated tables with the same ids stay apart."""
    path = PurePosixPath(file.place if has_magic(place) else place)
    while path.suffix and path.suffix.lower() in DATA_SUFFIXES:
        path = path.with_suffix("")
    return source_name(path.name)
