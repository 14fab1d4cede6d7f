"""Parses the times in users' tables, however they are spelled. A time without a zone is UTC.

Parsed times are microseconds since 1970.
"""

import re
import warnings
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser
from numpy.typing import NDArray

from threadsift.connectors.records import LAST_TIME, MICROS, Unusable
from threadsift.connectors.tabular.cells import as_name
from threadsift.connectors.tabular.engine import query

DAY = 86_400 * MICROS
FIRST_REAL_TIME = DAY  # Earlier times are not real: rows without times are numbered within the first day of 1970.
UNDATED = DAY - 1  # Rows without times count as observed at this time, which is before any real one.
UNITS_PER_SECOND = 1, 10**3, 10**6, 10**9  # A Unix time may be in seconds down to nanoseconds. Its size tells which.
# These are the lowest and the highest level that `precision` returns.
DATE_ONLY = 0
ABSOLUTE_TIME = 2
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SPREADSHEET_EPOCH_DAYS = 25_569  # Spreadsheets count days from 1899-12-30.
_UNREADABLE = "time is not in a known spelling"
_NO_TIME = np.iinfo(np.int64).min  # This stands for NULL in a NumPy array of times.
_FIRST_SPREADSHEET_DAY = 30_000  # In 1982. Only numbers from here to the next limit are read as a spreadsheet's days.
_SPREADSHEET_DAYS_END = 80_000  # In 2119.
_FIRST_UNIX_SECOND = 1e8  # In 1973. Only numbers from here to the next limit are read as Unix times, in any unit.
_UNIX_SECONDS_END = 1e10  # In 2286.

_NUMBER = r"^\d+([.,]\d+)?([eE]\+\d\d)?$"
_DATE_AS_NUMBER = r"^(19|20)\d{6}(\d{6})?$"  # Such as 20240325 or 20240325143000.
# This finds a date such as 25/03/24 or 3-25-2024. `first` and `second` are its day and month, in either order.
_DAY_AND_MONTH = (
    r"^(?P<before>(?:.*[^\d/.:-])?)(?P<first>\d\d?)(?P<mark>[/-]|\. ?)(?P<second>\d\d?)(?:[/-]|\. ?)"
    r"(?P<year>\d{4}|\d\d)(?P<after>(?:\D.*)?)$"
)
# DuckDB reads the common spellings, and leaves the others to a parser that is a thousand times as slow.
_COMMON_SPELLINGS = r"""
    SELECT epoch_us(CASE
        WHEN regexp_full_match(time,
            '\d{4,7}-\d\d?-\d\d?([T ]\d\d?:\d\d(:\d\d(\.\d+)?)?(Z| UTC|[+-][01]\d(:?\d\d)?)?)?')
        THEN try_cast(time AS TIMESTAMPTZ)
        WHEN regexp_matches(time, '\d{4}')
        THEN try_strptime(time, [
            '%Y-%m-%d %I:%M %p', '%Y-%m-%d %I:%M:%S %p', '%Y/%m/%d', '%Y/%m/%d %H:%M', '%Y/%m/%d %H:%M:%S',
            '%a %b %d %H:%M:%S %z %Y', '%a, %d %b %Y %H:%M:%S %z', '%d %b %Y %H:%M', '%B %d, %Y', '%b %d, %Y'
        ])
    END) FROM rows
"""


class Times(NamedTuple):
    """An instance holds a parsed column of times, with the reason for each cell that could not be parsed."""

    micros: pa.Array  # Since 1970. NULL where a cell is empty or cannot be read.
    faults: pa.Array  # Why a cell cannot be read.

    def real(self) -> pa.Array:
        """Returns the times, with NULL for any before `FIRST_REAL_TIME` and for any that could not be read.

        Tables write "never" as 0, False, the year 1 and in many other ways.
        """
        return pc.if_else(pc.greater_equal(self.micros, FIRST_REAL_TIME), self.micros, None)


class DateOrders(NamedTuple):
    """An instance says what a column of times shows about whether days or months come first in its dates."""

    shown: set[str]  # `dmy` or `mdy`, for the dates that read only one way.
    ambiguous: str | None  # A date that reads both ways.


def read_times(cells: pa.Array, date_order: str | None = None) -> Times:
    """Parses a column of times. A date such as 01/02/2024 has its day first, unless `date_order` is `mdy`."""
    spelled = as_name(cells)
    micros = np.full(len(spelled), _NO_TIME)
    faults = np.full(len(spelled), None, object)
    is_number = _matches(spelled, _NUMBER) & ~_matches(spelled, _DATE_AS_NUMBER)
    if is_number.any():
        numbers = pc.replace_substring(spelled.filter(is_number), ",", ".").cast(pa.float64())
        micros[is_number] = _parse_numbers(numbers.to_numpy())
    is_given = np.array(spelled.is_valid())
    written_rows = np.flatnonzero(is_given & ~is_number)  # Times that are written out, such as `25 Mar 2024`.
    if len(written_rows):
        micros[written_rows], faults[written_rows] = _parse_written_times(spelled.take(written_rows), date_order)
    faults[is_number & (micros == _NO_TIME)] = _UNREADABLE
    is_in_range = (micros >= 0) & (micros < LAST_TIME)
    faults[(micros != _NO_TIME) & ~is_in_range] = "time is not between 1970 and 2100"
    return Times(pa.array(micros, mask=~is_in_range), pa.array(faults, pa.string()))


def date_orders(cells: pa.Array) -> DateOrders:
    """Returns the orders of day and month that the dates prove, and the first date that could be read both ways."""
    parts = _date_parts(cells).drop_null()
    first = parts.field("first").cast(pa.int8()).to_numpy()
    second = parts.field("second").cast(pa.int8()).to_numpy()
    shown = set()
    if (first > 12).any():
        shown.add("dmy")
    if (second > 12).any():
        shown.add("mdy")
    ambiguous_rows = np.flatnonzero((first <= 12) & (second <= 12) & (first != second))
    if not len(ambiguous_rows):
        return DateOrders(shown, None)
    example = parts[ambiguous_rows[0]].as_py()
    return DateOrders(shown, "{first}{mark}{second}{mark}{year}".format(**example))


def precision(cells: pa.Array) -> NDArray[np.int64]:
    """Returns how exactly each cell gives its time, as a level from 0 to 2.

    It is `DATE_ONLY` (0) without a time of day, 1 for a time of day without a zone, and `ABSOLUTE_TIME` (2) for a Unix
    time or a time with a zone.
    """
    unix_time = r"^\s*1\d{9,}([.,]\d+)?\s*$"
    clock_with_zone = r":\d\d[.\d]* ?(Z|UTC|GMT|[+-]\d\d)"
    is_absolute = _matches(cells, f"{unix_time}|{clock_with_zone}")
    has_clock = _matches(cells, ":") & ~_matches(cells, r"00:00:00\s*$")
    return np.where(is_absolute, ABSOLUTE_TIME, has_clock)


def _matches(cells: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return np.array(pc.match_substring_regex(cells, pattern).fill_null(False))


def _date_parts(cells: pa.Array) -> pa.StructArray:
    """Splits each date such as 25/03/24 into the groups of `_DAY_AND_MONTH`. Any other cell gives NULL."""
    may_match = pc.match_substring_regex(cells, r"(^|[^\d/.:-])\d\d?[/.-] ?\d\d?[/.-]")
    return pc.extract_regex(pc.if_else(may_match, cells, None), _DAY_AND_MONTH)


def _parse_numbers(numbers: NDArray[np.float64]) -> NDArray[np.int64]:
    """Reads each number as a spreadsheet's day number or as a Unix time, whichever its size fits."""
    micros = np.full(len(numbers), _NO_TIME)
    is_day = (numbers >= _FIRST_SPREADSHEET_DAY) & (numbers < _SPREADSHEET_DAYS_END)
    micros[is_day] = np.rint((numbers[is_day] - _SPREADSHEET_EPOCH_DAYS) * 86_400).astype(np.int64) * MICROS
    for per_second in UNITS_PER_SECOND:
        fits = (numbers >= _FIRST_UNIX_SECOND * per_second) & (numbers < _UNIX_SECONDS_END * per_second)
        micros[fits] = np.rint(numbers[fits] * (MICROS / per_second))
    return micros


def _parse_written_times(spelled: pa.Array, date_order: str | None) -> tuple[NDArray[np.int64], NDArray[np.object_]]:
    """Returns each cell's time or `_NO_TIME`, and the reason for each cell that cannot be read.

    DuckDB goes first. Python then parses each distinct value that is left, once.
    """
    spelled = _with_year_first(spelled, date_order)
    parsed_by_duckdb = query(_COMMON_SPELLINGS, pa.table({"time": spelled})).column(0)
    micros = np.array(parsed_by_duckdb.fill_null(_NO_TIME)).copy()
    faults = np.full(len(spelled), None, object)
    unparsed_rows = np.flatnonzero(micros == _NO_TIME)
    distinct = spelled.take(unparsed_rows).dictionary_encode()
    results = [_micros_and_fault(time) for time in distinct.dictionary.to_pylist()]
    if results:
        positions = distinct.indices.to_numpy()  # For each unparsed row, the position of its value in `results`.
        micros[unparsed_rows] = np.array([time for time, _ in results])[positions]
        faults[unparsed_rows] = np.array([fault for _, fault in results], object)[positions]
    return micros, faults


def _with_year_first(spelled: pa.Array, date_order: str | None) -> pa.Array:
    """Respells each date such as 25/03/24 as 2024-03-25."""
    parts = _date_parts(spelled)
    if parts.null_count == len(parts):
        return spelled
    before, first, _, second, year, after = parts.flatten()
    reads_both_ways = pc.less_equal(pc.max_element_wise(first.cast(pa.int8()), second.cast(pa.int8())), 12)
    is_day_first = pc.if_else(reads_both_ways, date_order != "mdy", pc.greater(first.cast(pa.int8()), 12))
    implied_century = pc.if_else(pc.less(year, "70"), "20", "19")
    century = pc.if_else(pc.equal(pc.utf8_length(year), 4), "", implied_century)
    month = pc.if_else(is_day_first, second, first)
    day = pc.if_else(is_day_first, first, second)
    after = pc.replace_substring_regex(after, "^,", "")
    no_separator = ""
    respelled = pc.binary_join_element_wise(before, century, year, "-", month, "-", day, after, no_separator)
    return pc.coalesce(respelled, spelled)


def _micros_and_fault(spelled: str) -> tuple[int, str | None]:
    """Returns the time and None, or else `_NO_TIME` and the reason why the time cannot be read."""
    try:
        time = _parse_datetime(spelled)
    except Unusable as error:
        return _NO_TIME, str(error)
    since_epoch = time.replace(tzinfo=time.tzinfo or UTC) - _EPOCH
    return since_epoch // timedelta(microseconds=1), None


def _parse_datetime(spelled: str) -> datetime:
    """Parses one time in any spelling that dateutil knows. Raises `Unusable` if it is unreadable or incomplete."""
    if spelled[4:5] == "-":
        with suppress(ValueError):
            return datetime.fromisoformat(spelled)
    # The parser reads "UTC+2" the POSIX way, as two hours behind. People mean ahead.
    spelled = re.sub(r"(?:UTC|GMT)(?=[+-]\d)", " ", spelled[:100])
    try:
        with warnings.catch_warnings(action="error"):
            # The parser fills in what is missing from `default`, so two defaults expose a partial date.
            time, time_with_other_default = (
                parser.parse(spelled, default=default, tzinfos=_zone_offset)
                for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))  # noqa: DTZ001
            )
    except (ValueError, ArithmeticError, Warning) as error:
        raise Unusable(str(error) if isinstance(error, Unusable) else _UNREADABLE) from error
    if time != time_with_other_default:
        raise Unusable("time lacks a year, month or day")
    return cast(datetime, time)


def _zone_offset(name: str | None, offset: int | None) -> int:
    """Returns the offset from UTC in seconds, for dateutil's `tzinfos`. Raises for a zone that is only named."""
    if name and offset is None:
        raise Unusable("time has a zone name, which can mean several zones; use an offset such as +01:00")
    if abs(offset or 0) >= 86_400:
        raise Unusable(_UNREADABLE)
    return offset or 0
