"""Times in users' own tables, however they are spelled. One without a zone is UTC."""

import re
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from typing import Any, cast

from dateutil import parser

from threadsift.connectors.records import LAST_TIME, MICROS, Unusable
from threadsift.errors import ThreadsiftError

DAY = 86_400 * MICROS
FIRST_REAL_TIME = DAY  # Rows without times are numbered within the first day.
UNDATED = DAY - 1  # When such rows count as observed: before any row that has a time.
UNITS_PER_SECOND = 1, 10**3, 10**6, 10**9  # What a number since 1970 may count. Its size tells which.
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SPREADSHEET_EPOCH_DAYS = 25_569  # Spreadsheets count days from 1899-12-30.
_DAY_AND_MONTH = re.compile(r"(?<![\d/.:-])(\d{1,2})([/.-])(\d{1,2})\2(\d{4}|\d{2})(?!\d)")
_NUMBER = re.compile(r"(?!(19|20)\d{6}(\d{6})?$)\d+([.,]\d+)?")  # But not 20240305, which is a date.
_UNREADABLE = "time is not in a known spelling"


@dataclass
class TimeReader:
    """Reads one table's times. It looks through `all_times` only if a date reads both ways."""

    place: str
    date_order: str | None
    all_times: Callable[[], Iterable[Any]]

    def required(self, value: Any) -> int:
        if not 0 <= (micros := to_micros(value, self._day_first)) < LAST_TIME:
            raise Unusable("time is not between 1970 and 2100")
        return micros

    def optional(self, value: Any) -> int | None:
        """Tables write "never" as 0, False, the year 1 and in many other ways."""
        try:
            micros = self.required(value) if value else 0
        except Unusable:
            return None
        return micros if micros >= FIRST_REAL_TIME else None

    def _day_first(self, spelled: str) -> bool:
        """A date with dots has its day first, unless the user or the column says otherwise."""
        if self._column_day_first is None and "." not in spelled:
            raise ThreadsiftError(
                f"{self.place}: {spelled} could be day/month or month/day. Pass --date-order dmy or mdy."
            )
        return self._column_day_first is not False

    @cached_property
    def _column_day_first(self) -> bool | None:
        return self.date_order == "dmy" if self.date_order else _days_come_first(self.all_times())


def to_micros(value: Any, day_first: Callable[[str], bool]) -> int:
    """Microseconds since 1970. `day_first` is asked only about a date that reads both ways."""
    if not isinstance(value, date):
        spelled = str(value).strip()
        if _NUMBER.fullmatch(spelled):
            return _from_number(float(spelled.replace(",", ".")))
        value = _from_words(spelled, day_first)
    if not isinstance(value, datetime):
        value = datetime(value.year, value.month, value.day, tzinfo=UTC)
    return int((value.replace(tzinfo=value.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1))


def precision(value: Any) -> int:
    """0 for a date alone, 1 for a time of day without a zone, and 2 for a time that names one moment everywhere."""
    spelled = str(value).strip()
    if re.fullmatch(r"1\d{9,}([.,]\d+)?", spelled) or re.search(r":\d\d[.\d]* ?(Z|UTC|GMT|[+-]\d\d)", spelled):
        return 2
    return int(":" in spelled and not spelled.endswith("00:00:00"))


def _days_come_first(values: Iterable[Any]) -> bool | None:
    """What a whole column shows of its dates' order: None if nothing, or both."""
    found = (_DAY_AND_MONTH.search(str(value)) for value in values)
    orders = {int(parts[1]) > 12 for parts in found if parts and max(int(parts[1]), int(parts[3])) > 12}
    return orders.pop() if len(orders) == 1 else None


def _from_number(number: float) -> int:
    if 30_000 <= number < 80_000:
        return round((number - _SPREADSHEET_EPOCH_DAYS) * 86_400) * MICROS
    for per_second in UNITS_PER_SECOND:
        if 1e8 <= number / per_second < 1e10:
            return round(number * (MICROS / per_second))
    raise Unusable(_UNREADABLE)


def _from_words(spelled: str, day_first: Callable[[str], bool]) -> datetime:
    if spelled.lower() in ("false", "true", "none", "null", "nan", "nat"):  # Frequent, and the parser is slow.
        raise Unusable(_UNREADABLE)
    if spelled[4:5] == "-":
        with suppress(ValueError):
            return datetime.fromisoformat(spelled)
    order = False
    spelled = re.sub(r"^(\d{1,2}\.) (\d{1,2}\.) ", r"\1\2", spelled)
    if (parts := _DAY_AND_MONTH.search(spelled)) and int(parts[1]) != int(parts[3]):
        first, second = int(parts[1]), int(parts[3])
        order = first > 12 or (second <= 12 and day_first(parts[0]))
    # The parser reads "UTC+2" the POSIX way, as two hours behind. People mean ahead.
    spelled = re.sub(r"(?:UTC|GMT)(?=[+-]\d)", " ", spelled[:100])
    try:
        with warnings.catch_warnings(action="error"):
            # The parser fills in what is missing from `default`, so two defaults expose a partial date.
            one, other = (
                parser.parse(spelled, dayfirst=order, default=default, tzinfos=_zone)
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
