"""Decides whether a table's dates have their day or their month first."""

from collections.abc import Callable, Iterable

import pyarrow as pa

from threadsift.connectors.tabular.times import date_orders
from threadsift.errors import ThreadsiftError


class DateOrder:
    """`all_times` gives the whole column. It is read only if a date reads both ways, and none so far has told."""

    def __init__(
        self, place: str, given: str | None, stored: str | None, all_times: Callable[[], Iterable[pa.Array]]
    ) -> None:
        self._place = place
        self._given = given
        self._all_times: Callable[[], Iterable[pa.Array]] | None = all_times
        self._shown = {stored} if stored else set()
        self._ambiguous: str | None = None

    @property
    def value(self) -> str | None:
        return self._given or (next(iter(self._shown)) if len(self._shown) == 1 else None)

    def note(self, times: pa.Array) -> None:
        """Takes in further times. Raises if one reads both ways, and the others show neither order or both."""
        if self._given:
            return
        found = date_orders(times)
        self._shown |= found.shown
        self._ambiguous = self._ambiguous or found.ambiguous
        if not self._ambiguous or self.value:
            return
        if not self._shown and self._all_times:
            self._shown = next(filter(None, (date_orders(some).shown for some in self._all_times())), set())
            self._all_times = None
        has_day_first_by_custom = "." in self._ambiguous and not self._shown
        if not self.value and not has_day_first_by_custom:
            raise ThreadsiftError(
                f"{self._place}: {self._ambiguous} could be day/month or month/day. Pass --date-order dmy or mdy."
            )
