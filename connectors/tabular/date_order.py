"""Decides whether a table's dates have their day or their month first."""

from collections.abc import Callable, Iterable

import pyarrow as pa

from threadsift.connectors.tabular.times import date_orders
from threadsift.errors import ThreadsiftError


class DateOrder:
    """An instance works out one table's date order, `dmy` or `mdy`, from the times that it is shown.

    `given` is the user's option, and `stored` the order from an earlier read. `all_times` reads the table's whole time
    columns. It is called only if a date reads both ways and no date so far has shown the order.
    """

    def __init__(
        self, place: str, given: str | None, stored: str | None, all_times: Callable[[], Iterable[pa.Array]]
    ) -> None:
        self._place = place
        self._given = given
        self._all_times: Callable[[], Iterable[pa.Array]] | None = all_times
        self._shown = {stored} if stored else set()  # The orders that dates have proved, as 25/03/2024 proves `dmy`.
        self._ambiguous: str | None = None  # The first date that reads both ways, such as 01/02/2024.

    @property
    def value(self) -> str | None:
        """Returns the order, or None if the dates have shown neither or both."""
        if self._given:
            return self._given
        return next(iter(self._shown)) if len(self._shown) == 1 else None

    def note(self, times: pa.Array) -> None:
        """Updates the order from a column of unparsed times.

        Raises if a date reads both ways, and the other dates prove neither order or both.
        """
        if self._given:
            return
        orders = date_orders(times)
        self._shown |= orders.shown
        self._ambiguous = self._ambiguous or orders.ambiguous
        if not self._ambiguous or self.value:
            return
        if not self._shown and self._all_times:
            self._shown = _first_orders_shown(self._all_times())
            self._all_times = None
        has_day_first_by_custom = "." in self._ambiguous and not self._shown  # As in 01.02.2024.
        if not self.value and not has_day_first_by_custom:
            raise ThreadsiftError(
                f"{self._place}: {self._ambiguous} could be day/month or month/day. Pass --date-order dmy or mdy."
            )


def _first_orders_shown(columns: Iterable[pa.Array]) -> set[str]:
    """Returns the date orders in the first of the columns that shows any, and reads no further."""
    for times in columns:
        shown = date_orders(times).shown
        if shown:
            return shown
    return set()
