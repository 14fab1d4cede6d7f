"""Tracks which spans of time a search of X has already paid for, and which it still has to fetch.

Times are whole seconds since 1970, and a span leaves out its end. Searches are bounded by times and never by post ids,
because X refuses a mix of the two, and its recent search refuses an id that is a week old.
"""

import msgspec

TimeSpan = tuple[int, int]


class SearchWindow(msgspec.Struct, frozen=True):
    """A window is a span of time that one series of pages covers.

    Results come newest first, so what is left of it is `start` to `reached`. `token` asks X for the next page.
    """

    start: int
    end: int
    reached: int
    token: str | None = None


class Progress(msgspec.Struct, frozen=True):
    """This is the saved cursor of one search: the spans that are fetched, and the windows that were left half way."""

    since: int | None = None  # Where runs without chosen days begin.
    fetched: list[TimeSpan] = []
    unfinished: list[SearchWindow] = []

    def windows(self, start: int, end: int) -> list[SearchWindow]:
        """Returns the windows that are still to fetch between `start` and `end`.

        They come oldest first, since the oldest is the first to leave the reach of recent search.
        """
        resumed = [window for window in self.unfinished if start <= window.start and window.reached <= end]
        resumed_spans = [(window.start, window.reached) for window in resumed]
        # The empty span at `end` closes the last gap.
        covered = _merged([*self.fetched, *resumed_spans, (end, end)])
        gaps = []
        gap_start = start
        for span_start, span_end in covered:
            gap_end = min(span_start, end)
            if gap_start < gap_end:
                gaps.append(SearchWindow(gap_start, gap_end, gap_end))
            gap_start = max(gap_start, span_end)
        return sorted([*resumed, *gaps], key=lambda window: window.start)

    def after(self, window: SearchWindow) -> "Progress":
        """Returns the progress after a page of `window` has been fetched. After its last page, it has no token."""
        done = (window.reached if window.token else window.start, window.end)
        # Unfinished windows that overlap this one are dropped, since resuming them would pay for the same posts again.
        others = [other for other in self.unfinished if other.reached <= window.start or window.end <= other.start]
        fetched = [(first, last) for first, last in _merged([*self.fetched, done]) if first < last]
        return Progress(self.since, fetched, [*others, window] if window.token else others)


def _merged(spans: list[TimeSpan]) -> list[TimeSpan]:
    """Returns the spans in order, with those that overlap or touch joined."""
    merged: list[TimeSpan] = []
    for start, end in sorted(spans):
        if merged:
            previous_start, previous_end = merged[-1]
            if start <= previous_end:
                merged[-1] = (previous_start, max(end, previous_end))
                continue
        merged.append((start, end))
    return merged
