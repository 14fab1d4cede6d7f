"""Reads JSON records from a file: one on each line, or else one document that is a record or an array of them.

A `Reject` stands for a record that cannot be read, and gives its line and the reason.
"""

import json
import re
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from itertools import chain, islice
from typing import Any

import msgspec

from threadsift.connectors.files.streams import LONGEST_LINE, Chunk, InputFile
from threadsift.connectors.records import Reject
from threadsift.errors import ThreadsiftError
from threadsift.schemas import without_lone_surrogates

# This matches a first line that starts an array of records, or a record that is laid out over several lines.
_DOCUMENT = re.compile(rb"\s*(\[\s*([{\[]|$)|\{\s*$|\{.{0,1000}[,\[{]\s*$)")
_LENIENT = json.JSONDecoder(parse_constant=lambda _: None, strict=False)
_RECORDS_IN_CHUNK = 1_000
_BETWEEN_DOCUMENTS = re.compile(r"[\s,]*")


def json_records(
    file: InputFile, shape: Any = dict[str, Any], may_be_cut: bool = False
) -> Generator[tuple[int, Any], None, None]:
    """Yields pairs of a number and a record. The number is the record's line, or its position in a JSON array.

    Each record is decoded as the type `shape`, and one that cannot be is yielded as a `Reject`. Blank lines are
    skipped. A last line that is cut off raises an error, but with `may_be_cut` it is only one more `Reject`.
    """
    decoder = msgspec.json.Decoder(shape)
    for chunk in json_chunks(file, may_be_cut):
        records = _decode_whole_chunk(decoder, chunk)
        if records:
            yield from enumerate(records, chunk.first_line)
        else:
            yield from _decode_each_line(decoder, chunk)


def first_objects(file: InputFile, most_records: int) -> list[dict[str, Any]]:
    """Returns the JSON objects among the file's first records, and decodes no further ones."""
    decoder = msgspec.json.Decoder(dict[str, Any])
    with closing(json_chunks(file, may_be_cut=True)) as chunks:
        numbered_records = chain.from_iterable(_decode_each_line(decoder, chunk) for chunk in chunks)
        return [record for _, record in islice(numbered_records, most_records) if isinstance(record, dict)]


def json_chunks(file: InputFile, may_be_cut: bool = False) -> Generator[Chunk, None, None]:
    """Yields the file as chunks of JSON Lines.

    A file that is one JSON document is rewritten with a record on each line, so a record's position serves as its line.
    """
    chunks = file.chunks()
    first = next((chunk for chunk in chunks if chunk.content.strip()), None)
    if first is None:
        return
    first_line = first.content.lstrip().partition(b"\n")[0]
    if _DOCUMENT.match(first_line):
        items = _read_document(file, first.content, (rest.content for rest in chunks))
        for start in range(0, len(items), _RECORDS_IN_CHUNK):
            lines = [bytes(item).replace(b"\n", b" ") for item in items[start : start + _RECORDS_IN_CHUNK]]
            yield Chunk(start + 1, len(lines), b"\n".join(lines))
        return
    for chunk in chain([first], chunks):
        yield chunk
    # The last chunk is what follows the file's final line feed.
    if not may_be_cut and chunk.content.startswith(b'{"') and _is_cut_off(chunk.content):
        raise file.truncated()


def is_blank(line: bytes) -> bool:
    """Returns whether a line holds nothing but white space and NUL bytes."""
    return not line.strip(b"\0 \t\r\n")


def _decode_whole_chunk(decoder: msgspec.json.Decoder[Any], chunk: Chunk) -> list[Any] | None:
    """Decodes a chunk in one call. Returns None unless each of its lines is a good record."""
    with suppress(ValueError, RecursionError):
        records = decoder.decode_lines(chunk.content)
        if len(records) == chunk.lines:
            return records
    return None


def _decode_each_line(decoder: msgspec.json.Decoder[Any], chunk: Chunk) -> Iterator[tuple[int, Any]]:
    """Yields the number and the record, or the `Reject`, of each line that is not blank."""
    for number, line in enumerate(chunk.content.split(b"\n"), chunk.first_line):
        if not is_blank(line):
            yield number, decode_record(decoder, line, number)


def decode_record(decoder: msgspec.json.Decoder[Any], content: bytes, number: int) -> Any:
    """Returns the record on a line, or a Reject that says why there is none."""
    try:
        return decoder.decode(content)
    except (ValueError, RecursionError):
        return _decode_leniently(decoder.decode, content, number)


def parse_leniently(text: str) -> Any:
    """Parses JSON that strict parsers refuse: with NaN, raw control characters or lone surrogates."""
    return json.loads(_encode_strictly(_LENIENT.decode(text)))


def _encode_strictly(value: Any) -> bytes:
    return without_lone_surrogates(json.dumps(value, ensure_ascii=False)).encode()


def _decode_leniently(decode: Callable[[bytes], Any], line: bytes, number: int) -> Any:
    """Decodes a line that the strict parser refused, or returns a Reject. Real dumps hold NUL bytes around records."""
    try:
        text = line.strip(b"\0 \t\r\n").decode("utf-8-sig")
        return decode(_encode_strictly(_LENIENT.decode(text)))
    except UnicodeDecodeError:
        return Reject(number, "not UTF-8; pass --encoding")
    except RecursionError:
        return Reject(number, "nested too deeply")
    except msgspec.ValidationError as error:
        return Reject(number, f"wrong type: {error}")
    except ValueError as error:
        if _is_followed_by_record(error):
            return Reject(number, "several records on one line; end each with a line feed")
        return Reject(number, "not valid JSON")


def _is_followed_by_record(error: ValueError) -> bool:
    """Returns whether parsing failed because a second record starts after a whole first one."""
    return isinstance(error, json.JSONDecodeError) and error.msg == "Extra data" and error.doc[error.pos] == "{"


def _is_cut_off(line: bytes) -> bool:
    """Returns whether a line is JSON that ends too early, as opposed to JSON that is valid or otherwise malformed."""
    try:
        msgspec.json.decode(line, type=msgspec.Raw)
    except (ValueError, RecursionError) as error:
        return "truncated" in str(error)
    return False


def _read_document(file: InputFile, first: bytes, rest: Iterator[bytes]) -> list[Any]:
    """Reads a file that is not one record a line into memory, and returns the JSON of each of its records."""
    content = bytearray(first)
    for line in rest:
        content += b"\n" + line
        if len(content) > LONGEST_LINE:
            raise ThreadsiftError(
                f"{file.place} is one JSON document of over {LONGEST_LINE >> 20} MiB. Save it as one record a line."
            )
    try:
        with suppress(msgspec.DecodeError):  # If the fast, strict parser fails, the lenient one below is tried.
            is_array = first.lstrip().startswith(b"[")
            return msgspec.json.decode(content if is_array else b"[" + content + b"]", type=list[msgspec.Raw])
        return list(map(_encode_strictly, _records_of_documents(content.decode().strip())))
    except (ValueError, RecursionError) as error:
        raise ThreadsiftError(f"{file.place} is neither one JSON record a line nor one document: {error}.") from error


def _records_of_documents(text: str) -> Iterator[Any]:
    """Yields the records of several documents in a row, as `jq` prints them or a script appends them."""
    position = 0
    while position < len(text):
        document, end = _LENIENT.raw_decode(text, position)
        if isinstance(document, list):
            yield from document
        else:
            yield document
        separator = _BETWEEN_DOCUMENTS.match(text, end)
        position = separator.end() if separator else end
