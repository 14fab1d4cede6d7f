"""The plain table, and the shapes of tools' exports that differ from it. Reddit and X declare their own.

YouTube, Mastodon, Bluesky's API, ConvoKit and Hacker News need nothing here: `columns.SYNONYMS` has their names.
"""

from threadsift.connectors.html_text import markup_to_text
from threadsift.connectors.placeholders import title_and_body
from threadsift.connectors.records import LONGEST_TEXT, Comment
from threadsift.connectors.shape import Fields, Shape

PLAIN_TABLE = Shape("table")
TOOL_SHAPES = (
    Shape(
        "Discord",
        marks=("container.guild.id container.channel.id", "channel_id author.discriminator"),
        columns={
            "thread_id": "container.channel.id channel_id",
            "parent_id": "reference.message_id message_reference.message_id",
            "community": "container.channel.name",
            "observed_at": "timestamp_edited edited_timestamp",
        },
    ),
    Shape(
        "Bluesky without post ids",
        marks=("did created_at parent_did parent_created_at",),
        columns={"did": "did", "at": "created_at", "parent_did": "parent_did", "parent_at": "parent_created_at"},
        ids_from={"comment_id": "did at", "parent_id": "parent_did parent_at"},
    ),
    Shape(
        "Slack",
        marks=("ts user type",),
        columns={"comment_id": "ts", "created_at": "ts", "thread_id": "thread_ts", "observed_at": "edited.ts"},
    ),
    Shape("TikTok", marks=("digg_count",), columns={"author": "unique_id user.unique_id", "thread_id": "aweme_id"}),
    # Its `channel` is the commenter's own.
    Shape("youtube-comment-downloader", marks=("cid channel votes",), columns={"community": ""}),
)


def plain_comment(row: Fields) -> Comment:
    """The rules of any shape that has none of its own."""
    status, text = title_and_body(_without_markup(row.title), _without_markup(row.text))
    return Comment(
        source=row.source,
        comment_id=row.comment_id,
        thread_id=row.thread_id or row.comment_id,
        parent_id=row.parent_id,
        kind="post" if row.is_post else "comment",
        community=row.community,
        created_at=row.created_at,
        status=row.status if status == "visible" or row.status == "deleted" else status,
        author=row.author,
        text=text,
        url=row.url,
        observed_at=row.observed_at,
    )


def _without_markup(cell: str | None) -> str | None:
    """One that is too long to store is not worth parsing."""
    return markup_to_text(cell) if cell and len(cell) <= LONGEST_TEXT else cell
