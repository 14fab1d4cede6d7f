"""Times in users' own tables, however they are spelled. One without a zone is UTC."""

import re
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Any, cast

from dateutil import parser

from threadsift.connectors.records import MICROS, Unusable

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SPREADSHEET_EPOCH_DAYS = 25_569  # Spreadsheets count days from 1899-12-30.
_DAY_AND_MONTH = re.compile(r"(?<![\d/.:-])(\d{1,2})([/.-])(\d{1,2})\2(\d{4}|\d{2})(?!\d)")
_UNREADABLE = "time is not in a known spelling"


def to_micros(value: Any, day_first: Callable[[str], bool]) -> int:
    """Microseconds since 1970. `day_first` is asked only about a date that reads both ways."""
    if not isinstance(value, date):
        spelled = str(value).strip()
        if re.fullmatch(r"\d+([.,]\d+)?", spelled) and not re.fullmatch(r"(19|20)\d{6}(\d{6})?", spelled):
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


def days_come_first(values: Iterable[Any]) -> bool | None:
    """What a whole column shows of its dates' order: None if nothing, or both."""
    found = (_DAY_AND_MONTH.search(str(value)) for value in values)
    orders = {int(parts[1]) > 12 for parts in found if parts and max(int(parts[1]), int(parts[3])) > 12}
    return orders.pop() if len(orders) == 1 else None


def _from_number(number: float) -> int:
    if 30_000 <= number < 80_000:
        return round((number - _SPREADSHEET_EPOCH_DAYS) * 86_400) * MICROS
    for per_second in 1, 10**3, 10**6, 10**9:
        if 1e8 <= number / per_second < 1e10:
            return round(number * (MICROS / per_second))
    raise Unusable(_UNREADABLE)


def _from_words(spelled: str, day_first: Callable[[str], bool]) -> datetime:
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
