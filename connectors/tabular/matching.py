"""Finds the column for each field of a comment by comparing column names with the synonyms in `columns`.

The values in a sample of the table serve only to turn a column down, or to raise a question for the user.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa

from threadsift.connectors.tabular.cells import POST_KINDS
from threadsift.connectors.tabular.columns import (
    ALL_SYNONYMS,
    CONTAINER,
    bare,
    columns_named,
    may_be_time,
    prefixes_of,
    title_columns,
    words,
)
from threadsift.connectors.tabular.doubts import authors_agree, times_agree
from threadsift.connectors.tabular.expressions import as_operand, columns_of, quoted
from threadsift.connectors.tabular.options import as_option
from threadsift.connectors.tabular.sample import TableSample
from threadsift.connectors.tabular.times import DATE_ONLY, precision, read_times

_REPLY_KINDS = {"comment", "reply", "answer"}
# These fields may also come from the JSON object around the records, where the further synonyms given here apply.
_CONTAINER_SYNONYMS = {"thread_id": "id url", "community": ""}
_JSON_LIST = re.compile(r'\[[\[{"\d].*\]', re.DOTALL)
_CLIENT_APP = re.compile(r"(?i)iphone|ipad|android|\bios\b|web (app|client)|<a |https?:")
_MAX_SOURCES = 20
# A partition column may say when a row was loaded, so it raises no question if it disagrees with another time.
_PARTITION_COLUMNS = ("dt", "ds", "day")
_TIME_OF_ANOTHER_EVENT = re.compile(r"updat|edit|modif|last|delet|expir|clos|stored|insert|load")
_TIMES_TO_TRY = 20  # This many values of a column are parsed to tell whether it holds times.
_MIN_IDS_PER_COMMENT = 0.9  # A column with fewer distinct values for each distinct comment is not their id.


@dataclass
class Match:
    """A match holds the SQL expression found so far for each field, with questions and notes for the user."""

    fields: dict[str, str] = field(default_factory=dict)  # An empty expression marks a column that was turned down.
    questions: dict[str, str] = field(default_factory=dict)  # By field. The user must answer them with options.
    notes: list[str] = field(default_factory=list)
    shared_ids: set[str] = field(default_factory=set)  # Columns named like an id whose values several comments share.


class _SampledComment(NamedTuple):
    """A sampled comment holds the values of one row that show whether a candidate id tells comments apart."""

    id: str | None
    source: str | None
    thread: str | None
    text: str | None
    author: str | None
    time: str | None


class Matcher:
    """A matcher finds the columns for the remaining fields of some records, once their text is known.

    `text` is the expression for the text, and `chosen` holds the expressions that the user has given. Each `_match_`
    method is given the candidate columns for its field, best first, and writes what it decides to `result`.
    """

    def __init__(self, sample: TableSample, text: str, chosen: Mapping[str, str]) -> None:
        self.sample = sample
        self.chosen = chosen
        text_column = next(iter(columns_of(text)), "")
        self.prefixes = prefixes_of(text_column)
        self.is_text_named_comment = "comment" in words(text_column)
        self.result = Match({"text": text, **chosen})
        self.fields = self.result.fields

    def match(self) -> Match:
        """Matches every field that the user has not chosen. A field without a method takes its best candidate."""
        # The order matters: an id column is judged by the time and the author, and a source column by the ids.
        methods = {
            "created_at": self._match_time,
            "author": self._match_author,
            "comment_id": self._match_id,
            "thread_id": self._match_thread,
            "title": self._match_title,
            "source": self._match_source,
        }
        for name in ALL_SYNONYMS:
            if name in self.fields or name in methods:
                continue
            candidates = self._candidates(name)
            if candidates:
                self.fields[name] = quoted(candidates[0])
        for name, match_field in methods.items():
            if name not in self.chosen:
                match_field(self._candidates(name))
        return self.result

    def _cells(self, column: str) -> pa.Array:
        return self.sample.cells(quoted(column))

    def _filled_values(self, column: str) -> list[str]:
        return self.sample.filled_values(quoted(column))

    def _candidates(self, name: str) -> list[str]:
        """Returns the columns that are named for a field and not yet taken, best first. Empty columns go last."""
        names = self.sample.names
        named = columns_named(ALL_SYNONYMS[name], names, self.prefixes)
        if name in _CONTAINER_SYNONYMS:
            named += columns_named(f"{ALL_SYNONYMS[name]} {_CONTAINER_SYNONYMS[name]}", names, [CONTAINER])
        if name == "title":
            named += title_columns(names)
        if name == "author" and self.is_text_named_comment:
            named += columns_named("name", names)
        taken: set[str] = set()
        for expression in self.fields.values():
            taken.update(columns_of(expression))
        free = [column for column in dict.fromkeys(named) if column not in taken and self._values_fit(name, column)]
        return sorted(free, key=lambda column: not self._filled_values(column))

    def _values_fit(self, name: str, column: str) -> bool:
        """Tells whether the column's values are plausible for the field `name`."""
        values = {value.lower() for value in self._filled_values(column)}
        if values and all(map(_JSON_LIST.fullmatch, values)):
            return False
        if name in ("thread_id", "parent_id"):
            is_flag = bool(values) and values <= {"true", "false"}
            return not is_flag
        if name == "kind" and words(column)[-1] == "type":  # A `type` can be anything, so it must show both kinds.
            return not values.isdisjoint(POST_KINDS) and not values.isdisjoint(_REPLY_KINDS)
        return True

    def _has_prefix_of_text(self, column: str) -> bool:
        """Tells whether the column has the prefix of the text, as `comment_author` has beside `comment_body`."""
        specific_prefixes = self.prefixes[: self.prefixes.index("")]  # Those after "" are generic, such as `meta`.
        return any(bare(column).startswith(prefix) for prefix in specific_prefixes)

    def _rivals(self, best: str, columns: list[str]) -> list[str]:
        """Returns the columns that compete with `best`. If it has the text's prefix, only those with it compete."""
        others = [column for column in columns if column != best]
        if self._has_prefix_of_text(best):
            return [column for column in others if self._has_prefix_of_text(column)]
        return others

    def _ask_which(self, name: str, meaning: str, column: str, rival: str) -> None:
        """Adds the question which of two columns is the field `name`. `meaning` is that field in plain words."""
        self.result.questions[name] = (
            f"{column} and {rival} disagree, and either could be the {meaning}. "
            f"Pass --column {as_option(name, column)} or --column {as_option(name, rival)}."
        )

    def _match_author(self, candidates: list[str]) -> None:
        """Takes the best candidate, and asks the user if another one seems to name different people."""
        if not candidates:
            return
        best = candidates[0]
        self.fields["author"] = quoted(best)
        for rival in self._rivals(best, candidates):
            if not authors_agree((best, rival), self._cells(best), self._cells(rival)):
                self._ask_which("author", "author", best, rival)
                return

    def _match_time(self, candidates: list[str]) -> None:
        """Takes the most precise column that agrees with the first readable one, and asks if another disagrees."""
        named = [column for column in candidates if self._may_give_dates(column)]
        readable = [column for column in [*named, *self._other_time_columns(named)] if self._readable_share(column)]
        if not readable:
            self._match_time_parts(unreadable=named)
            return
        cells = {column: self._cells(column) for column in readable}
        first = readable[0]
        agreeing = [column for column in readable if column == first or times_agree(cells[first], cells[column])]
        most_precise = max(agreeing, key=lambda column: precision(cells[column]).max())
        self.fields["created_at"] = self._with_time_of_day(most_precise)
        for rival in self._rivals(first, readable):
            may_differ = bare(rival) in _PARTITION_COLUMNS or _TIME_OF_ANOTHER_EVENT.search(rival.lower())
            if rival not in agreeing and not may_differ:
                self._ask_which("created_at", "time", first, rival)
                return

    def _other_time_columns(self, named: list[str]) -> list[str]:
        """Returns the columns beyond `named` whose names suggest a time and whose values are times. Updates go last."""
        # Rows with ids can come again, and then the time of an update is needed to tell their versions apart.
        has_ids = bool(self._candidates("comment_id") or self.chosen.get("comment_id"))
        columns = []
        for column in sorted(filter(may_be_time, self.sample.names), key=_is_time_of_update):
            if column in named or (has_ids and _is_time_of_update(column)):
                continue
            if self._holds_only_times(column):
                columns.append(column)
        return columns

    def _may_give_dates(self, column: str) -> bool:
        """Tells whether a column that is named like a time is worth trying. Adds a note if its times are relative."""
        values = self._filled_values(column)
        if any(re.search(r"\bago\b", value) for value in values):
            self.result.notes.append(f"{column} holds times such as '2 days ago', which name no day.")
            return False
        return bool(values) and (bare(column) not in _PARTITION_COLUMNS or self._holds_only_times(column))

    def _holds_only_times(self, column: str) -> bool:
        """Tells whether the column's first values are all times.

        A short number does not count: it could be a spreadsheet's date, but is more likely a count.
        """
        first_values = self._filled_values(column)[:_TIMES_TO_TRY]
        return all(len(value) >= 6 for value in first_values) and self._readable_share(column) == 1

    def _readable_share(self, column: str) -> float:
        """Returns the share of the column's first values that can be read as real times."""
        cells = self._cells(column).drop_null()[:_TIMES_TO_TRY]
        return float(read_times(cells).real().is_valid().true_count / max(len(cells), 1))

    def _with_time_of_day(self, column: str) -> str:
        """Returns the expression for a column of times. If it has only dates, the clock time in `time` is appended."""
        clock_columns = columns_named("time", self.sample.names, self.prefixes)
        if clock_columns:
            clock = clock_columns[0]
            has_clock = any(re.match(r"\d\d?:\d\d", value) for value in self._filled_values(clock))
            if has_clock and (precision(self._cells(column)) == DATE_ONLY).all():
                return f"replace({quoted(column)}, ' 00:00:00', '') || coalesce(' ' || {quoted(clock)}, '')"
        return quoted(column)

    def _match_time_parts(self, unreadable: list[str]) -> None:
        """Builds the time from the columns `year`, `month`, `day` and, if there is one, `hour`.

        Failing that, it takes an unreadable time column, so that the rows are rejected and not stored without times.
        """
        date_parts = [columns_named(part, self.sample.names) for part in ("year", "month", "day")]
        hours = columns_named("hour", self.sample.names)
        if all(date_parts):
            date = " || '/' || ".join(quoted(columns[0]) for columns in date_parts)
            clock = f" || coalesce(' ' || {quoted(hours[0])} || ':00', '')" if hours else ""
            self.fields["created_at"] = date + clock
        elif unreadable:
            self.fields["created_at"] = quoted(unreadable[0])

    def _match_id(self, candidates: list[str]) -> None:
        """Takes the first candidate that tells the comments apart, either by itself or together with the thread.

        A column is no id if different comments share a value, as they share the id of their post.
        """
        self.fields["comment_id"] = ""
        for column in filter(self._may_be_own_id, candidates):
            thread = self._likely_thread(id_column=column)
            comment_count, id_count, id_count_within_threads = self._count_comments_and_ids(column, thread)
            if id_count >= _MIN_IDS_PER_COMMENT * comment_count:
                self.fields["comment_id"] = quoted(column)
                return
            self.result.shared_ids.add(quoted(column))
            if id_count_within_threads >= comment_count:
                self._prefix_ids_with_thread(column, thread)
                return
            self.result.notes.append(f"Different comments share a value of {column}, so it is not their id.")

    def _likely_thread(self, id_column: str) -> str | None:
        """Returns the expression that will probably give the thread, if `id_column` gives the comment's id."""
        chosen_thread = as_operand(self.chosen.get("thread_id", ""))
        if chosen_thread:
            return chosen_thread
        return next((quoted(column) for column in self._candidates("thread_id") if column != id_column), None)

    def _prefix_ids_with_thread(self, id_column: str, thread: str | None) -> None:
        """Maps the ids of comments and parents to `THREAD/ID`, for a table that numbers each thread's rows anew."""
        self.result.notes.append(f"Each thread counts {id_column} anew, so ids are stored as THREAD/ID.")
        self.fields["comment_id"] = f"as_id({thread}) || '/' || as_id({quoted(id_column)})"
        parent = as_operand(self.fields.get("parent_id", ""))
        if parent:
            # A table that numbers its rows from 0 writes "no parent" as -1, and any other as 0.
            no_parent = "'-1'" if "0" in self._filled_values(id_column) else "'0'"
            self.fields["parent_id"] = f"as_id({thread}) || '/' || nullif(as_id({parent}), {no_parent})"

    def _may_be_own_id(self, column: str) -> bool:
        """Tells whether a column may be the row's own id. `post_id` and `submission_id` often name its thread."""
        if bare(column) == "submissionid":
            return bool(title_columns(self.sample.names))
        if bare(column) != "postid":
            return True
        parents = self.sample.values(self.fields.get("parent_id"))
        posts = self.sample.values(quoted(column))
        # A row cannot be its own parent, so such a `post_id` is the thread's. Reddit puts `t3_` before a post's id.
        is_ever_parent = any(
            post and parent in (post, f"t3_{post}") for parent, post in zip(parents, posts, strict=True)
        )
        return not self.is_text_named_comment and not is_ever_parent

    def _count_comments_and_ids(self, id_column: str, thread: str | None) -> tuple[int, int, int]:
        """Returns how many distinct comments, distinct ids and distinct pairs of thread and id the sample has."""
        source = next(map(quoted, self._candidates("source")), None)
        content = [self.fields.get(name) for name in ("text", "author", "created_at")]
        columns = [self.sample.values(expression) for expression in (quoted(id_column), source, thread, *content)]
        all_rows = [_SampledComment(*values) for values in zip(*columns, strict=True)]
        rows = [row for row in all_rows if row.id]
        # A second text for an id is an edit of the same comment, unless its author, time or thread differs too.
        text_count = len({(row.id, row.source, row.text) for row in rows})
        if any(row.thread or row.author or row.time for row in rows):
            comment_count = min(
                text_count, len({(row.id, row.source, row.thread, row.author, row.time) for row in rows})
            )
        else:
            comment_count = text_count // 2  # Nothing tells edits from other comments, so each may have one edit.
        id_count = len({(row.id, row.source) for row in rows})
        id_count_within_threads = len({(row.id, row.source, row.thread) for row in rows})
        return comment_count, id_count, id_count_within_threads

    def _match_thread(self, candidates: list[str]) -> None:
        """Takes the thread column that is part of a `THREAD/ID`, or else the best candidate.

        A link is hashed: it can hold a person's name, and thread ids reach tables that must hold no names.
        """
        leading_id_columns = columns_of(self.fields["comment_id"])[:-1]  # In `THREAD/ID`, the last column is the id.
        columns = columns_named(ALL_SYNONYMS["thread_id"], leading_id_columns, self.prefixes) + candidates
        if not columns:
            return
        best = columns[0]
        is_link = words(best)[-1] in ("url", "link")
        self.fields["thread_id"] = f"hash_id([{quoted(best)}])" if is_link else quoted(best)

    def _match_title(self, candidates: list[str]) -> None:
        if candidates and self._filled_values(candidates[0]):
            self.fields["title"] = quoted(candidates[0])

    def _match_source(self, candidates: list[str]) -> None:
        """Takes the best candidate for the source, which is the name of the site or data set that a row comes from.

        It is turned down if it names the app that a comment was written with, or would split a thread between sources.
        """
        if not candidates:
            return
        best = candidates[0]
        sources = [value or "" for value in self.sample.values(quoted(best))]
        ids = self.sample.values(self.fields.get("comment_id"))
        threads = self.sample.values(self.fields.get("thread_id"))
        parents = self.sample.values(self.fields.get("parent_id"))
        splits_threads = _spans_sources(threads, sources) or _spans_sources(ids + parents, sources + sources)
        # If each source numbers its own comments, the same id under two sources does not mean a split thread.
        sources_reuse_ids = _spans_sources(ids, sources)
        is_app = any(map(_CLIENT_APP.search, sources)) or len(set(sources)) > _MAX_SOURCES
        if is_app or (splits_threads and not sources_reuse_ids):
            self.fields["source"] = ""
            self.result.notes.append(
                f"{best} seems not to say where the data came from. "
                f"If it does, pass --column {as_option('source', best)}."
            )
        else:
            self.fields["source"] = quoted(best)


def _is_time_of_update(column: str) -> bool:
    return "updated" in words(column)


def _spans_sources(ids: list[str | None], sources: list[str]) -> bool:
    """Tells whether any id occurs under two sources."""
    pairs = {(row_id, source) for row_id, source in zip(ids, sources, strict=True) if row_id}
    return len(pairs) > len(set(filter(None, ids)))
