"""Times in users' own tables, however they are spelled. One without a zone is UTC."""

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
FIRST_REAL_TIME = DAY  # Rows without times are numbered within the first day.
UNDATED = DAY - 1  # When such rows count as observed: before any row that has a time.
UNITS_PER_SECOND = 1, 10**3, 10**6, 10**9  # What a number since 1970 may count. Its size tells which.
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SPREADSHEET_EPOCH_DAYS = 25_569  # Spreadsheets count days from 1899-12-30.
_UNREADABLE = "time is not in a known spelling"
_NONE = np.iinfo(np.int64).min

_NUMBER = r"^\d+([.,]\d+)?([eE]\+\d\d)?$"
_DATE_AS_NUMBER = r"^(19|20)\d{6}(\d{6})?$"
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
    micros: pa.Array  # Since 1970. NULL where a cell is empty or cannot be read.
    faults: pa.Array  # Why a cell cannot be read.

    def real(self) -> pa.Array:
        """Returns only the real times. Tables write "never" as 0, False, the year 1 and in many other ways."""
        return pc.if_else(pc.greater_equal(self.micros, FIRST_REAL_TIME), self.micros, None)


class DateOrders(NamedTuple):
    """What some cells show of whether days or months come first."""

    shown: set[str]  # `dmy` or `mdy`, for the dates that read only one way.
    ambiguous: str | None  # A date that reads both ways.


def read_times(cells: pa.Array, date_order: str | None = None) -> Times:
    """A date that reads both ways has its day first, unless `date_order` is `mdy`."""
    spelled = as_name(cells)
    micros = np.full(len(spelled), _NONE)
    faults = np.full(len(spelled), None, object)
    is_number = _matches(spelled, _NUMBER) & ~_matches(spelled, _DATE_AS_NUMBER)
    if is_number.any():
        numbers = pc.replace_substring(spelled.filter(is_number), ",", ".").cast(pa.float64())
        micros[is_number] = _from_numbers(numbers.to_numpy())
    is_given = np.array(spelled.is_valid())
    if len(rows := np.flatnonzero(is_given & ~is_number)):
        micros[rows], faults[rows] = _from_words(spelled.take(rows), date_order)
    faults[is_number & (micros == _NONE)] = _UNREADABLE
    is_in_range = (micros >= 0) & (micros < LAST_TIME)
    faults[(micros != _NONE) & ~is_in_range] = "time is not between 1970 and 2100"
    return Times(pa.array(micros, mask=~is_in_range), pa.array(faults, pa.string()))


def date_orders(cells: pa.Array) -> DateOrders:
    parts = _day_and_month(cells).drop_null()
    first, second = (parts.field(name).cast(pa.int8()).to_numpy() for name in ("first", "second"))
    shown = {order for order, days in {"dmy": first, "mdy": second}.items() if (days > 12).any()}
    rows = np.flatnonzero((first <= 12) & (second <= 12) & (first != second))
    example = "{first}{mark}{second}{mark}{year}".format(**parts[rows[0]].as_py()) if len(rows) else None
    return DateOrders(shown, example)


def precision(cells: pa.Array) -> NDArray[np.int64]:
    """0 for a date alone, 1 for a time of day without a zone, and 2 for a time that names one moment everywhere."""
    is_moment = _matches(cells, r"^\s*1\d{9,}([.,]\d+)?\s*$|:\d\d[.\d]* ?(Z|UTC|GMT|[+-]\d\d)")
    has_clock = _matches(cells, ":") & ~_matches(cells, r"00:00:00\s*$")
    return np.where(is_moment, 2, has_clock)


def _matches(cells: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return np.array(pc.match_substring_regex(cells, pattern).fill_null(False))


def _day_and_month(cells: pa.Array) -> pa.StructArray:
    may_match = pc.match_substring_regex(cells, r"(^|[^\d/.:-])\d\d?[/.-] ?\d\d?[/.-]")
    return pc.extract_regex(pc.if_else(may_match, cells, None), _DAY_AND_MONTH)


def _from_numbers(numbers: NDArray[np.float64]) -> NDArray[np.int64]:
    micros = np.full(len(numbers), _NONE)
    is_day = (numbers >= 30_000) & (numbers < 80_000)
    micros[is_day] = np.rint((numbers[is_day] - _SPREADSHEET_EPOCH_DAYS) * 86_400).astype(np.int64) * MICROS
    for per_second in UNITS_PER_SECOND:
        fits = (numbers >= 1e8 * per_second) & (numbers < 1e10 * per_second)
        micros[fits] = np.rint(numbers[fits] * (MICROS / per_second))
    return micros


def _from_words(spelled: pa.Array, date_order: str | None) -> tuple[NDArray[np.int64], NDArray[np.object_]]:
    spelled = _with_year_first(spelled, date_order)
    micros = np.array(query(_COMMON_SPELLINGS, pa.table({"time": spelled})).column(0).fill_null(_NONE)).copy()
    faults = np.full(len(spelled), None, object)
    rows = np.flatnonzero(micros == _NONE)
    distinct = spelled.take(rows).dictionary_encode()
    if found := [_micros_or_fault(time) for time in distinct.dictionary.to_pylist()]:
        places = distinct.indices.to_numpy()
        micros[rows] = np.array([time for time, _ in found])[places]
        faults[rows] = np.array([fault for _, fault in found], object)[places]
    return micros, faults


def _with_year_first(spelled: pa.Array, date_order: str | None) -> pa.Array:
    """Respells each date such as 25/03/24 as 2024-03-25."""
    parts = _day_and_month(spelled)
    if parts.null_count == len(parts):
        return spelled
    before, first, _, second, year, after = parts.flatten()
    reads_both_ways = pc.less_equal(pc.max_element_wise(first.cast(pa.int8()), second.cast(pa.int8())), 12)
    is_day_first = pc.if_else(reads_both_ways, date_order != "mdy", pc.greater(first.cast(pa.int8()), 12))
    century = pc.if_else(pc.equal(pc.utf8_length(year), 4), "", pc.if_else(pc.less(year, "70"), "20", "19"))
    month, day = pc.if_else(is_day_first, second, first), pc.if_else(is_day_first, first, second)
    after = pc.replace_substring_regex(after, "^,", "")
    return pc.coalesce(pc.binary_join_element_wise(before, century, year, "-", month, "-", day, after, ""), spelled)


def _micros_or_fault(spelled: str) -> tuple[int, str | None]:
    try:
        time = _parsed(spelled)
    except Unusable as error:
        return _NONE, str(error)
    return (time.replace(tzinfo=time.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1), None


def _parsed(spelled: str) -> datetime:
    if spelled[4:5] == "-":
        with suppress(ValueError):
            return datetime.fromisoformat(spelled)
    # The parser reads "UTC+2" the POSIX way, as two hours behind. People mean ahead.
    spelled = re.sub(r"(?:UTC|GMT)(?=[+-]\d)", " ", spelled[:100])
    try:
        with warnings.catch_warnings(action="error"):
            # The parser fills in what is missing from `default`, so two defaults expose a partial date.
            one, other = (
                parser.parse(spelled, default=default, tzinfos=_zone)
                for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))  # noqa: DTZ001
            )
    except (ValueError, ArithmeticError, Warning) as error:
        raise Unusable(str(error) if isinstance(error, Unusable) else _UNREADABLE) from error
    if one != other:
        raise Unusable("time lacks a year, month or day")
    return cast(datetime, one)


def _zone(name: str | None, offset: int | None) -> int:
    if name and offset is None:
        raise Unusable("time has a zone name, which can mean several zones; use an offset such as +01:00")
    if abs(offset or 0) >= 86_400:
        raise Unusable(_UNREADABLE)
    return offset or 0
