"""Declares a `Shape` for each tool whose exports differ from a plain table. Reddit and X declare their own.

A table has a shape if it has all the columns in any one of the shape's `marks`, and its first rows meet the
`condition`. `fields` holds a template of DuckDB SQL for each field of a comment that the tool stores unusually:

- `{a b}` is the first of the columns `a` and `b` that has a value.
- `{$author}` is the column that the field `author` would be read from in a plain table.
- `container.NAME` is a value of the JSON object around the records.
- Of several templates, the first that gives a value counts. An empty one leaves the field unread.

YouTube's API, ConvoKit, Hacker News and Steam need nothing here: `columns.SYNONYMS` has their names.
"""

from threadsift.connectors.mappings.shape import Shape

PLAIN_TABLE = Shape("table")


def _post_unless(parent: str) -> tuple[str, str]:
    """Returns the templates for `kind` on a microblog, where a row is an opening post unless it has a `parent`."""
    return f"CASE WHEN as_id({parent}) IS NOT NULL THEN 'comment' END", "'post'"


TOOL_SHAPES = (
    Shape(
        "4chan",
        marks=("no resto",),
        fields={
            "text": r"""regexp_replace({com}, '<a [^>]*>&gt;&gt;\d+</a>(<br>)?', '', 'g')""",
            "title": "{sub}",
            "comment_id": "{no}",
            "thread_id": "coalesce(nullif({resto}, '0'), {no})",
            "parent_id": r"regexp_extract({com}, '&gt;&gt;(\d+)', 1)",
            "author": ("nullif({name}, 'Anonymous')", "{trip}"),
            "created_at": "{time}",
        },
    ),
    Shape(
        "Bluesky's Jetstream",
        marks=("did time_us commit.rkey",),
        fields={
            "comment_id": "'at://' || {did} || '/' || {commit.collection} || '/' || {commit.rkey}",
            "thread_id": "{commit.record.reply.root.uri}",
            "parent_id": "{commit.record.reply.parent.uri}",
            "author": "{did}",
            "created_at": "{commit.record.created_at time_us}",
            "kind": _post_unless("{commit.record.reply.parent.uri}"),
            "deleted": "{commit.operation} = 'delete'",
            "skip": "{commit.collection} IS DISTINCT FROM 'app.bsky.feed.post'",
        },
    ),
    Shape(
        "Bluesky without post ids",
        marks=("did created_at parent_did parent_created_at",),
        fields={
            "comment_id": "hash_id([{did}, {created_at}])",
            "parent_id": "hash_id([{parent_did}, {parent_created_at}])",
            "kind": _post_unless("{parent_did}"),
        },
    ),
    Shape(
        "Bluesky",
        marks=("uri",),
        condition="bool_and({uri} LIKE 'at://%')",
        fields={"kind": _post_unless("{$parent_id}")},
    ),
    Shape(
        "Discord",
        marks=("container.guild.id container.channel.id", "channel_id author.discriminator"),
        fields={
            # Each <@ID> becomes the name that the message lists for it.
            "text": (
                "TRY(list_reduce(json_extract({mentions}, '$[*]')::VARCHAR[], lambda said, who: regexp_replace("
                "said, '<@!?' || (who ->> 'id') || '>', '@' || (who ->> 'username'), 'g'), {$text}))",
                "{$text}",
            ),
            "thread_id": "{container.channel.id channel_id}",
            "parent_id": "{reference.message_id message_reference.message_id}",
            "author": "{author.username author.name}",
            "community": "{container.channel.name}",
            "observed_at": "{timestamp_edited edited_timestamp}",
        },
    ),
    Shape(
        "Discourse",
        marks=("topic_id post_number reply_to_post_number",),
        fields={
            "text": """regexp_replace({raw cooked}, '(?s)<aside class="onebox.*?</aside>', '', 'g')""",
            "title": "",
            "thread_id": "{topic_id}",
            "reply_key": "as_id({topic_id}) || '/' || as_id({post_number})",
            "parent_id": "as_id({topic_id}) || '/' || as_id({reply_to_post_number})",
            "author": "{username user_id}",
            "kind": "as_id({post_number}) = '1'",
            "skip": "{post_number} IS NULL",  # Such a record is the topic that holds the posts.
        },
    ),
    Shape(
        "Element",
        marks=("event_id room_id origin_server_ts",),
        fields={
            "text": "{content.body}",
            "comment_id": "{event_id}",
            "thread_id": "{room_id}",
            "parent_id": "{content.m.relates_to.m.in_reply_to.event_id}",
            "author": "{sender}",
            "created_at": "{origin_server_ts}",
            "community": "{container.room_name}",
            "skip": "{type} != 'm.room.message'",
        },
    ),
    Shape(
        "Facebook's or Instagram's messages",
        marks=("sender_name timestamp_ms container.participants",),
        fields={
            "text": "mend_utf8({$text})",
            "thread_id": "hash_id([{container.thread_path container.title}])",
            "author": "mend_utf8({$author})",
        },
    ),
    Shape(
        "Lemmy",
        marks=("comment.ap_id comment.path",),
        fields={
            "text": "{comment.content}",
            "parent_id": "nullif(split_part({comment.path}, '.', -2), '0')",
            "author": "{creator.name}",
            "url": "{comment.ap_id}",
        },
    ),
    Shape(
        "Mastodon",
        marks=("spoiler_text in_reply_to_id",),
        fields={
            "text": "concat_ws('<p>', {spoiler_text}, {$text})",
            "author": "{account.acct acct}",
            "kind": _post_unless("{$parent_id}"),
        },
    ),
    Shape(
        "Slack",
        marks=("ts user type",),
        condition=r"bool_or({type} = 'message') AND bool_and(regexp_full_match({ts}, '\d{10}\.\d{1,6}'))",
        fields={
            "comment_id": "{ts}",
            "thread_id": "{thread_ts}",
            "author": "{user bot_id}",
            "created_at": "{ts}",
            "observed_at": "{edited.ts}",
            # An export has a folder for each channel, and in it a file for each day.
            "community": ("CASE WHEN file.name LIKE '____-__-__.json' THEN file.folder END", "{$community}"),
        },
    ),
    Shape(
        "Stack Exchange's comments",
        marks=("post_id text post_type_id", "post_id text creation_date score user_id"),
        fields={
            "title": "",  # The title in these exports is that of the question, not of the comment.
            "author": "{commenter_name user_id user_display_name}",
            "created_at": "{comment_creation_date creation_date}",
        },
    ),
    Shape(
        "Telegram",
        marks=("date_unixtime from_id", "container.type date from from_id"),
        fields={
            "title": "",
            "author": "{from}",
            "observed_at": "{edited_unixtime}",
            "community": "{container.name}",
            "skip": "{type} = 'service'",
        },
    ),
    Shape("TikTok", marks=("digg_count",), fields={"author": "{unique_id user.unique_id}", "thread_id": "{aweme_id}"}),
    Shape(
        "WordPress's API",
        marks=("post parent author_name author_url",),
        fields={"thread_id": "{post}", "author": "{author_name}"},  # Its `author` is 0 for every guest.
    ),
    Shape(
        "youtube-comment-downloader",
        marks=("cid channel votes",),
        fields={
            "parent_id": "nullif(split_part({cid}, '.', 1), {cid})",
            "community": "",  # Its `channel` is the commenter's own.
        },
    ),
    Shape(
        "yt-dlp",
        marks=("author_is_uploader parent",),
        fields={
            "text": "{text description}",
            "parent_id": "nullif({parent}, 'root')",
            "author": "{author uploader_id uploader}",
            "created_at": "{timestamp upload_date}",
            "url": "{webpage_url}",
        },
    ),
    Shape(
        "Zeeschuimer",
        marks=("timestamp_collected source_platform",),
        fields={
            "text": "{data.caption.text data.desc data.legacy.full_text data.text}",
            "author": "{data.user.username data.owner.username data.author.unique_id "
            "data.core.user_results.result.legacy.screen_name}",
            "created_at": "{data.taken_at data.create_time data.legacy.created_at}",
        },
    ),
)
