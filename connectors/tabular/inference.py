"""Infers a table's mapping, the expression for each field of a comment, from the table's first records.

`match_names` finds columns by their names, and returns a `Match`: the expressions so far, with questions for the user.
`find_shape` then recognises the tool that exported the table, and returns its description, a `Shape`. `apply_shape`
overrides the fields that this tool stores unusually. In this module, `chosen` holds the fields that the user has set
with `--column` or `--sql`.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from threadsift.connectors.mappings.shape import Shape
from threadsift.connectors.tabular.columns import prefixes_of, text_columns, title_columns, words
from threadsift.connectors.tabular.expressions import as_operand, columns_of, condition_holds, quoted
from threadsift.connectors.tabular.matching import Match, Matcher
from threadsift.connectors.tabular.options import as_option
from threadsift.connectors.tabular.sample import TableSample
from threadsift.connectors.tabular.shapes import PLAIN_TABLE
from threadsift.connectors.tabular.templates import (
    fill_template,
    first_of,
    has_marks,
    shape_text_columns,
    with_chosen_column,
)


def find_shape(sample: TableSample, shapes: Sequence[Shape], by_name: Match, otherwise: Shape = PLAIN_TABLE) -> Shape:
    """Returns the first shape whose identifying columns the table has, and whose condition the sample meets."""
    prefixes = _text_prefixes(by_name)
    for shape in shapes:
        if not has_marks(shape, sample.names, prefixes):
            continue
        if not shape.condition:
            return shape
        condition = fill_template(shape.condition, sample.names, prefixes, by_name.fields)
        if condition and condition_holds(condition, sample.batch):
            return shape
    return otherwise


def match_names(sample: TableSample, chosen: Mapping[str, str], shape: Shape = PLAIN_TABLE) -> Match:
    """Matches columns to fields by their names. The shape only serves to name the text columns.

    Posts and comments in one JSON file can differ in their keys, so each group of records is matched by itself.
    """
    texts = shape_text_columns(shape, sample.names) or _text_columns_to_read(sample)
    text = chosen.get("text") or _first_filled_column(texts)
    groups = _group_by_text_key(sample, columns_of(text))
    if len(groups) < 2:
        return Matcher(sample, text, chosen).match()
    matches = [Matcher(group, group_text, chosen).match() for group_text, group in groups.items()]
    merged = _merge_matches(matches, groups.values())
    merged.fields["text"] = text
    return merged


def _merge_matches(matches: Sequence[Match], groups: Collection[TableSample]) -> Match:
    """Returns one match for all groups of records, in which a field is the first of their expressions with a value."""

    def count_groups_with_values(expression: str) -> int:
        return sum(bool(group.filled_values(expression)) for group in groups)

    merged = Match()
    for match in matches:
        merged.notes += match.notes
        merged.questions |= match.questions
        merged.shared_ids |= match.shared_ids
        for name in match.fields:
            expressions = [other.fields.get(name, "") for other in matches]
            # The first value that is not NULL wins, so a column that all groups fill must come last, or it would hide
            # a column that only one group has.
            merged.fields[name] = first_of(sorted(expressions, key=count_groups_with_values))
    return merged


def _first_filled_column(columns: Sequence[str]) -> str:
    """Returns an expression for the first of the columns that has a value."""
    return first_of([quoted(column) for column in columns])


def _text_columns_to_read(sample: TableSample) -> list[str]:
    """Returns the best text column, and each further one that holds the text of records that lack the better ones."""
    taken: list[str] = []
    json_records = [] if sample.batch.has_header else sample.batch.records()
    for column in text_columns(sample.names):
        is_only_text_of_a_record = any(column in record and record.keys().isdisjoint(taken) for record in json_records)
        is_nested = "." in column
        if not taken or is_only_text_of_a_record or (not is_nested and _fills_gaps(sample, column, taken)):
            taken.append(column)
    return taken


def _fills_gaps(sample: TableSample, column: str, better_columns: list[str]) -> bool:
    """Tells whether a column holds prose, and has values only in the rows where the better columns are empty."""
    texts = sample.values(quoted(column))
    better_texts = sample.values(_first_filled_column(better_columns))
    has_prose = any(text and " " in text for text in texts)
    overlaps = any(text and better_text for text, better_text in zip(texts, better_texts, strict=True))
    return has_prose and not overlaps


def _group_by_text_key(sample: TableSample, text_keys: Sequence[str]) -> dict[str, TableSample]:
    """Groups a JSON file's records by the key that holds their text. A table with a header has no groups.

    The result is keyed by each group's expression for the text, which is empty for the records with only a title.
    """
    keys = [*text_keys, *title_columns(sample.names)]
    if not keys or sample.batch.has_header:
        return {}
    rows_by_text: dict[str, list[int]] = defaultdict(list)
    for row, record in enumerate(sample.batch.records()):
        first_key = next((key for key in keys if key in record), keys[0])
        text = quoted(first_key) if first_key in text_keys else ""
        rows_by_text[text].append(row)
    return {text: TableSample(sample.batch.take(rows)) for text, rows in rows_by_text.items()}


def _text_prefixes(match: Match) -> list[str]:
    """Returns the prefixes that the other columns may share with the matched text columns, best first."""
    prefixes: list[str] = []
    for column in columns_of(match.fields["text"]) or ("",):
        prefixes += prefixes_of(column)
    return list(dict.fromkeys(prefixes))


def apply_shape(
    match: Match, shape: Shape, sample: TableSample, chosen: Collection[str], chosen_as_sql: Collection[str]
) -> None:
    """Overrides the fields in `match` with the shape's templates, and limits an inferred title to the posts.

    A column that the user has chosen takes the place of `{$FIELD}` in a template. The user's SQL replaces the whole
    template.
    """
    by_name = dict(match.fields)  # The expressions that the column names gave, before the shape overrides any.
    prefixes = _text_prefixes(match)
    decided = set(chosen)
    if "title" not in chosen and "title" in by_name and _is_title_of_other_row(sample, by_name):
        by_name["title"] = ""
        match.fields["title"] = ""
    for name in shape.fields.keys() - set(chosen_as_sql):
        templates = with_chosen_column(shape.templates(name), name) if name in chosen else shape.templates(name)
        filled = [fill_template(template, sample.names, prefixes, by_name) for template in templates]
        expressions = [expression for expression in filled if expression is not None]
        if not expressions:
            continue
        match.fields[name] = first_of(expressions)
        decided.add(name)
        uses_matched_column = any(f"${name}" in template for template in templates)
        if not uses_matched_column:  # Any doubt about that column no longer matters.
            match.questions.pop(name, None)
    if "title" not in decided and match.fields.get("title"):
        _restrict_title_to_posts(match, sample, is_text_chosen="text" in chosen)


def _is_title_of_other_row(sample: TableSample, fields: Mapping[str, str]) -> bool:
    """Tells whether the title is plainly that of the post or video which the rows comment on."""
    if fields.get("kind"):
        return False
    titles = sample.filled_values(fields["title"])
    do_titles_repeat = len(titles) > 1 and _is_repetitive(titles)
    texts = columns_of(fields["text"])
    is_text_named_comment = bool(texts) and all("comment" in words(column) for column in texts)
    return is_text_named_comment or (do_titles_repeat and not fields.get("thread_id"))


def _is_repetitive(titles: Sequence[str]) -> bool:
    """Tells whether the titles occur at least twice each, on average. That is also true if there are none."""
    return 2 * len(set(titles)) <= len(titles)


def _restrict_title_to_posts(match: Match, sample: TableSample, is_text_chosen: bool) -> None:
    """Changes the title in `match` so that it is read only for the rows that their kind or their ids show to be posts.

    If that leaves no title although some rows might be posts, it adds a question for the user.
    """
    fields = match.fields
    title = fields["title"]
    kind = as_operand(fields.get("kind", ""))
    comment_id = as_operand(fields.get("comment_id", ""))
    thread_id = as_operand(fields.get("thread_id", ""))
    if kind:
        fields["title"] = f"CASE WHEN is_post({kind}) THEN {title} END"
        return
    if comment_id and thread_id:
        fields["title"] = f"CASE WHEN as_id({comment_id}) = as_id({thread_id}) THEN {title} END"
    else:
        fields["title"] = ""

    titles = sample.filled_values(title)
    is_title_of_thread = thread_id and len(titles) == len(sample.batch) and sample.filled_values(thread_id)
    if is_text_chosen or is_title_of_thread or _is_repetitive(titles) or sample.filled_values(fields["title"]):
        return
    if _has_titled_row_without_parent(sample, title, fields.get("parent_id")):
        column = columns_of(title)[0]
        match.questions["title"] = (
            f"{column} could be each row's own title, or that of the post which it comments on. "
            f"Pass --column {as_option('title', column)} if it is the row's own, and --column title= if not."
        )


def _has_titled_row_without_parent(sample: TableSample, title: str, parent_id: str | None) -> bool:
    """Tells whether any row might be a post, given the expressions for its title and its parent."""
    rows = zip(sample.values(title), sample.values(parent_id), strict=True)
    no_parent = (None, "0", "-1")
    return any(row_title and parent in no_parent for row_title, parent in rows)
