"""Turns the templates of a `Shape` into DuckDB expressions, by replacing their placeholders with a table's columns.

A shape describes one tool's exports, such as Discord's. In its templates, `{a b}` stands for the first of the columns
`a` and `b` that has a value, and `{$author}` for the column that would otherwise be read as the author.
Here `names` are a table's column names, and `prefixes` are what may come before a name, as `data` in `data.author`.
"""

import re
from collections.abc import Collection, Mapping, Sequence

from threadsift.connectors.mappings.shape import Shape
from threadsift.connectors.tabular.columns import columns_named
from threadsift.connectors.tabular.expressions import as_operand, quoted

_PLACEHOLDER = re.compile(r"\{([$a-z_][$\w. ]*)\}")


def has_marks(shape: Shape, names: Collection[str], prefixes: Sequence[str] = ("",)) -> bool:
    """Tells whether the table has all the columns of one of the shape's marks, the lists of names that identify it."""
    return any(all(columns_named(name, names, prefixes) for name in mark.split()) for mark in shape.marks)


def shape_text_columns(shape: Shape, names: Collection[str]) -> list[str]:
    """Returns the columns that the shape's templates for the text name, or none if a template uses `{$text}`."""
    placeholders: list[str] = []
    for template in shape.templates("text"):
        placeholders += _PLACEHOLDER.findall(template)
    if any("$text" in placeholder for placeholder in placeholders):
        return []
    return columns_named(" ".join(placeholders), names)


def fill_template(
    template: str, names: Collection[str], prefixes: Sequence[str], fields: Mapping[str, str]
) -> str | None:
    """Returns the template as an expression, or None if a placeholder matches no column.

    `fields` holds the expressions that placeholders such as `{$author}` stand for.
    """

    def expression_for(placeholder: re.Match[str]) -> str:
        alternatives: list[str] = []
        for name in placeholder[1].split():
            if name.startswith("$"):
                alternatives.append(as_operand(fields.get(name.removeprefix("$"), "")))
            else:
                alternatives += map(quoted, columns_named(name, names, prefixes)[:1])
        return first_of(alternatives)

    if not all(map(expression_for, _PLACEHOLDER.finditer(template))):
        return None
    return _PLACEHOLDER.sub(expression_for, template)


def with_chosen_column(templates: Sequence[str], name: str) -> list[str]:
    """Returns the templates to use for the field `name` when the user has chosen its column.

    Only the templates that mention `$name` are kept. In them, a placeholder such as `{login $author}` is cut down to
    `{$author}`, so that the user's column wins.
    """
    mention = f"${name}"

    def without_alternatives(placeholder: re.Match[str]) -> str:
        return "{" + mention + "}" if mention in placeholder[1] else placeholder[0]

    return [_PLACEHOLDER.sub(without_alternatives, template) for template in templates if mention in template]


def first_of(expressions: Sequence[str]) -> str:
    """Returns an expression for the first of these that has a value. Empty ones are ignored, and none gives `""`."""
    distinct = list(dict.fromkeys(filter(None, expressions)))
    return f"coalesce({', '.join(distinct)})" if len(distinct) > 1 else "".join(distinct)
