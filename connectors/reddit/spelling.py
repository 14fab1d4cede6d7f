"""Builds the DuckDB expressions for Reddit's escapes, ids, links and statuses, which dumps and tables share.

Each function takes SQL expressions, such as column names, and returns one.
"""


def unescaped(text: str) -> str:
    """Undoes the three escapes that Reddit uses. A full HTML decoder would turn a link's `&copy=2` into `©=2`."""
    replaced = f"replace(replace(replace({text}, '&gt;', '>'), '&lt;', '<'), '&amp;', '&')"
    return f"CASE WHEN contains({text}, '&') THEN {replaced} ELSE {text} END"


def id_from_number(number: str) -> str:
    """Writes a number in base 36, as Reddit's ids are written. Some dumps hold an id as a decimal number."""
    return f"lower(to_base({number}::BIGINT, 36))"


def link(is_post: str, thread: str, item_id: str) -> str:
    """Builds the address of a post or a comment, from ids without their prefixes."""
    return f"'https://www.reddit.com/comments/' || if({is_post}, {item_id}, {thread} || '/_/' || {item_id}) || '/'"


def status_after_takedown(remover: str) -> str:
    """Gives 'deleted' if the author took the item down, and 'removed' if a moderator, a filter or Reddit did."""
    return f"if({remover} IN ('deleted', 'author'), 'deleted', 'removed')"
