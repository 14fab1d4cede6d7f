"""Decides a table's mapping: the DuckDB expression that gives each field of a comment.

The user's options take precedence. Next comes the mapping that was stored when the same input or source was last
read, which keeps comment ids stable. Whatever is left is inferred from the table's first records, by the names of its
columns and by its shape (the description of the tool that exported it).

In this module a choice is an expression that the user gave, and a guess is one that was inferred. A table's layout is a
hash of its column names. An input is one file or table, and a source is the name that its comments are stored under.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain

from threadsift.connectors.mappings.field_mapping import FieldMapping, KnownMappings
from threadsift.connectors.mappings.shape import Shape
from threadsift.connectors.tabular.columns import (
    FIELDS,
    find_column,
    header_score,
    layout_of,
    text_columns,
    title_columns,
)
from threadsift.connectors.tabular.expressions import columns_of, evaluate, quoted
from threadsift.connectors.tabular.formats.table import HeaderScore, InputBatch, NoHeader
from threadsift.connectors.tabular.identity import IN_CONTENT_ID
from threadsift.connectors.tabular.inference import apply_shape, find_shape, match_names
from threadsift.connectors.tabular.matching import Match
from threadsift.connectors.tabular.options import TableOptions
from threadsift.connectors.tabular.sample import TableSample
from threadsift.connectors.tabular.shapes import PLAIN_TABLE
from threadsift.connectors.tabular.templates import has_marks, shape_text_columns
from threadsift.errors import ThreadsiftError


@dataclass(frozen=True)
class SettledMapping:
    """A settled mapping is the mapping that was decided for one table, with what the user should be told about it."""

    mapping: FieldMapping
    shape: Shape
    questions: dict[str, str]  # By field. The mapping may misread the table until the user answers them with options.
    notes: list[str]  # Remarks for the preview, which need no answer.


def header_scorer(options: TableOptions, shapes: Sequence[Shape], known: KnownMappings) -> HeaderScore:
    """Returns a function that scores column names by how many fields they supply. Without a text column, that is 0.

    The file readers use it to find a table's header row, and to tell which JSON objects are comments.
    """
    chosen_columns = {name: _columns_meant_by(option) for name, option in options.chosen.items()}
    all_chosen_columns = list(chain.from_iterable(chosen_columns.values()))
    stored_text_columns: list[str] = []
    for stored in (*known.of_input, *known.of_source):
        stored_text_columns += columns_of(stored.fields["text"])
    shapes_with_text = [shape for shape in shapes if "text" in shape.fields]

    def score(names: Sequence[str]) -> int:
        if chosen_columns.get("text"):
            texts = list(filter(None, (find_column(column, names) for column in chosen_columns["text"])))
        else:
            texts = (
                text_columns(names)
                or [column for column in stored_text_columns if column in names]
                or _text_columns_by_shape(names, shapes_with_text)
                or title_columns(names)
            )
        return header_score(names, texts, all_chosen_columns)

    return score


def _text_columns_by_shape(names: Sequence[str], shapes: Sequence[Shape]) -> list[str]:
    """Returns the text columns of the last shape that matches these column names and defines a text column."""
    texts: list[str] = []
    for shape in shapes:
        columns = shape_text_columns(shape, names)
        if columns and has_marks(shape, names):
            texts = columns
    return texts


def _columns_meant_by(option: str) -> list[str]:
    """Returns the columns that an option's value may mean: the value itself, and the columns that it reads as SQL."""
    if not option:
        return []
    try:
        return [option, *columns_of(option)]
    except ThreadsiftError:  # A column's name need not be valid SQL.
        return [option]


def settle_mapping(
    place: str, batch: InputBatch, options: TableOptions, shapes: Sequence[Shape], known: KnownMappings
) -> SettledMapping:
    """Decides the mapping of the table at `place` from `batch`, which holds its first records.

    Raises `NoHeader` if no column can be the text.
    """
    sample = TableSample(batch)
    layout = layout_of(sample.names)
    stored = _stored_mapping(known, layout, batch)
    earlier_choices = _earlier_choices(stored, options, batch) if stored and known.keeps_choices else {}
    chosen = earlier_choices | _choices_in_options(place, options, batch, stored)

    match = match_names(sample, chosen)
    shape = _shape_of(sample, shapes, match, stored)
    if shape_text_columns(shape, sample.names):
        # The other fields are looked for beside the text, so they are matched again if the shape names the text.
        match = match_names(sample, chosen, shape)
    apply_shape(match, shape, sample, chosen, chosen_as_sql=[*options.sql, *earlier_choices])
    if stored:
        _keep_stored_guesses(match, stored, chosen, batch, is_same_layout=stored.layout == layout)

    # A table with titles but no text is accepted, as posts, only if its shape has clean-up rules, as Reddit's has.
    # In any other such table, the text is presumably in a column whose name we don't know.
    is_title_enough = shape.rules and match.fields.get("title")
    if sample.names and not match.fields["text"] and not is_title_enough:
        raise NoHeader(place, sample.names)
    fields = {name: match.fields[name] for name in FIELDS if name in match.fields}
    date_order = options.date_order or (stored.date_order if stored else None)
    mapping = FieldMapping(layout, shape.name, fields, tuple(sorted(chosen)), date_order)
    return SettledMapping(mapping, shape, match.questions, list(dict.fromkeys(match.notes)))


def _shape_of(sample: TableSample, shapes: Sequence[Shape], match: Match, stored: FieldMapping | None) -> Shape:
    """Returns the table's shape. A stored mapping's shape is used again, even if the table no longer fits it."""
    if not stored:
        return find_shape(sample, shapes, match)
    same_name = [shape for shape in shapes if shape.name == stored.shape]
    return find_shape(sample, same_name, match, otherwise=same_name[0] if same_name else PLAIN_TABLE)


def _stored_mapping(known: KnownMappings, layout: str, batch: InputBatch) -> FieldMapping | None:
    """Returns the stored mapping that applies to the table, if any. It must read its text from a column of the table.

    The input's own mappings take precedence over those of its source. They must have the table's layout, except that
    an input with just one mapping keeps it even if it has gained or lost columns.
    """
    candidates = [stored for stored in known.of_input if stored.layout == layout]
    if len(known.of_input) == 1:
        candidates += known.of_input
    candidates += [stored for stored in known.of_source if stored.layout == layout]
    for stored in candidates:
        if any(find_column(column, batch.names) for column in columns_of(stored.fields["text"])):
            return stored
    return None


def _earlier_choices(stored: FieldMapping, options: TableOptions, batch: InputBatch) -> dict[str, str]:
    """Returns the expressions that the user chose in an earlier run, has not replaced, and that can still be read."""
    choices = {name: stored.fields[name] for name in stored.chosen}
    return {name: sql for name, sql in choices.items() if name not in options.chosen and _can_read(sql, batch)}


def _can_read(expression: str, batch: InputBatch) -> bool:
    """Tells whether the table has the expression's columns. JSON always passes, since a later record may have them."""
    return not batch.has_header or not _missing_columns(expression, batch)


def _missing_columns(expression: str, batch: InputBatch) -> list[str]:
    return [column for column in columns_of(expression) if not find_column(column, [*batch.names, *batch.constants])]


def _choices_in_options(
    place: str, options: TableOptions, batch: InputBatch, stored: FieldMapping | None
) -> dict[str, str]:
    """Returns the user's `--column` and `--sql` options as an expression for each field.

    Raises if an expression cannot run, or reads a column that the table has never had.
    """
    chosen: dict[str, str] = {}
    for name, column in options.columns.items():
        chosen[name] = quoted(find_column(column, batch.names) or column) if column else ""
    for name, sql in options.sql.items():
        chosen[name] = quoted(sql) if sql in batch.names else sql.strip()
    for name, expression in chosen.items():
        was_read_before = stored and stored.fields.get(name) == expression and _can_read(expression, batch)
        if was_read_before or not batch.names:
            continue
        missing = _missing_columns(expression, batch)
        if missing:
            raise ThreadsiftError(f"{place} has no column {missing[0]!r} to read {name} from.")
    evaluate(chosen, batch)  # Bad SQL fails here, where the error can name its field.
    return chosen


def _keep_stored_guesses(
    match: Match, stored: FieldMapping, chosen: Collection[str], batch: InputBatch, is_same_layout: bool
) -> None:
    """Replaces the newly inferred expressions in `match` with those that were inferred and stored earlier.

    The new expression stays if the stored one's columns are gone, or if it only adds a column (see `_may_widen`).
    """
    guesses = {name: sql for name, sql in stored.fields.items() if name not in stored.chosen and name not in chosen}
    have_choices_changed = _have_choices_changed(match, stored, chosen)
    if have_choices_changed:  # The old guesses may depend on the old choices, so only those for ids are kept.
        guesses = _id_guesses(guesses)

    stored_id = guesses.get("comment_id")
    has_content_ids = stored_id == ""  # The table had no id column, so its ids were hashed from the other fields.
    if stored_id:
        _ask_if_id_is_unusable(match, stored_id, batch)
    elif has_content_ids and batch.has_header and not is_same_layout and not have_choices_changed:
        guesses |= _unread_new_id_fields(match, stored, chosen)

    for name, expression in guesses.items():
        may_widen = _may_widen(match, name, expression, batch)
        if _can_read(expression, batch) and not may_widen:
            match.fields[name] = expression
            if name != "comment_id":
                match.questions.pop(name, None)


def _unread_new_id_fields(match: Match, stored: FieldMapping, chosen: Collection[str]) -> dict[str, str]:
    """Returns an empty expression for each new field that goes into hashed ids, and adds a note on it to `match`.

    Reading such a field would give the stored comments other ids, and so store them twice.
    """
    unread = {}
    for name in IN_CONTENT_ID:
        if name not in stored.fields and name not in chosen and match.fields.get(name):
            match.notes.append(f"{match.fields[name]} is new and is not read, since the stored ids would change.")
            unread[name] = ""
    return unread


def _have_choices_changed(match: Match, stored: FieldMapping, chosen: Collection[str]) -> bool:
    """Tells whether the user has dropped an earlier choice, or chosen another expression than the stored one."""
    has_dropped_a_choice = any(name not in chosen for name in stored.chosen)
    return has_dropped_a_choice or any(match.fields[name] != stored.fields.get(name) for name in chosen)


def _id_guesses(guesses: dict[str, str]) -> dict[str, str]:
    """Returns only the guess for the comment's id and, if there is one, also that for its parent's id."""
    if "comment_id" not in guesses:
        return {}
    return {name: guesses[name] for name in ("comment_id", "parent_id") if name in guesses}


def _ask_if_id_is_unusable(match: Match, stored_id: str, batch: InputBatch) -> None:
    """Adds a question to `match` if the stored id column is gone, or different comments now share its values."""
    if stored_id in match.shared_ids or not _can_read(stored_id, batch):
        match.questions["comment_id"] = (
            f"The stored ids came from {stored_id}, which no longer tells its comments apart. Name their column with "
            "--column comment_id=NAME. If that gives other ids, first take the stored rows out with "
            "`threadsift remove`."
        )


def _may_widen(match: Match, name: str, stored_expression: str, batch: InputBatch) -> bool:
    """Tells whether a field's new expression may replace the stored one, because it only reads further columns.

    Those columns were empty or absent before. In a table with a header, only the text field may read further columns.
    None may if comments share a value of an id column: an id that now takes in the thread would change the stored ids.
    """
    if not stored_expression:
        return False
    adds_columns = set(columns_of(stored_expression)) < set(columns_of(match.fields.get(name, "")))
    return adds_columns and (name == "text" or not batch.has_header) and not match.shared_ids
