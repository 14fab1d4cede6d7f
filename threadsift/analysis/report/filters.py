"""Decides which rows the report holds for each setting of its two filters.

One filter picks a place, which is a source or a community. The other picks a topic, which is a category or a watched
list. The page has no script, so it must already hold every row that a filter may show.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

MOST_SOURCES = 20
MOST_COMMUNITIES = 30
MOST_TOPICS = 16


class FilterPlace(NamedTuple):
    """A place is a source, or one of its communities in lower case. With neither, it means everywhere."""

    source: str | None = None
    community: str | None = None


# A choice is the setting of both filters: a place and a topic. None means any topic.
FilterChoice = tuple[FilterPlace, str | None]
EVERYTHING: FilterChoice = (FilterPlace(), None)


@dataclass(frozen=True)
class Room:
    """An instance says how many rows the page makes room for: without a filter, under one filter, and under both."""

    unfiltered: int
    one_filter: int
    both_filters: int

    def for_choice(self, choice: FilterChoice) -> int:
        """Returns the number of rows for one setting of the filters. It is never more than `unfiltered`."""
        place, topic = choice
        filters_place = place != FilterPlace()
        filters_topic = topic is not None
        if filters_place and filters_topic:
            return min(self.unfiltered, self.both_filters)
        if filters_place or filters_topic:
            return min(self.unfiltered, self.one_filter)
        return self.unfiltered


def choices_for(
    offered: Collection[FilterPlace], source: str, communities: Iterable[str | None], topics: Iterable[str] | None
) -> list[FilterChoice]:
    """Returns the settings of the filters under which a row is shown."""
    row_places = {FilterPlace(source), *(FilterPlace(source, (name or "").lower()) for name in communities)}
    places = [FilterPlace(), *(place for place in row_places if place in offered)]
    return list(product(places, [None, *(topics or ())]))


class Quota:
    """A quota limits the rows on the page. It admits a row if some setting of the filters that shows it has room."""

    def __init__(self, room: Room) -> None:
        self._room = room
        self._taken = Counter[FilterChoice]()

    def admits(self, choices: list[FilterChoice]) -> bool:
        """Returns whether there is room for a row that these choices show, and if so counts the row under each."""
        has_room = any(self._taken[choice] < self._room.for_choice(choice) for choice in choices)
        if has_room:
            self._taken.update(choices)
        return has_room
