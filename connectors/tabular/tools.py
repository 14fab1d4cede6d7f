"""The shapes of tools' exports that the usual column names don't cover. Reddit and X declare their own.

YouTube, Mastodon, Bluesky's API, ConvoKit and Hacker News need nothing here: `columns.SYNONYMS` has their names.
"""

from threadsift.connectors.shape import Shape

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
