"""Defines the Arrow schema of every table, and a few helpers for their rows. See `docs/reference/tables.md`."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from threadsift.model_output import CATEGORIES, MODEL_OUTPUT, PARTLY_READ, UNREAD

# A comment is scored with the comments of up to this many earlier days as its context. So a comment that arrives late
# can change the scores of this many later days.
DAYS_BACK = 7
TIME = pa.timestamp("us", tz="UTC")

_STRING_LIST = pa.list_(pa.string())

_SHARED_COMMENT_FIELDS = [
    ("source", pa.string()),
    ("comment_id", pa.string()),
    ("thread_id", pa.string()),
    ("parent_id", pa.string()),
    ("kind", pa.string()),
    ("community", pa.string()),
    ("created_at", TIME),
    ("day", pa.date32()),
    ("status", pa.string()),
]

COMMENTS = pa.schema(
    [
        *_SHARED_COMMENT_FIELDS,
        ("author", pa.string()),
        ("text", pa.string()),
        ("url", pa.string()),
        ("observed_at", TIME),
        ("text_observed_at", TIME),
        ("author_observed_at", TIME),
    ]
)

# Pseudonyms for a comment's author, and for the person whom it attacks.
_PERSON_KEY_FIELDS = [("author_key", pa.string()), ("target_key", pa.string())]

# `threshold` is the score from which a comment is flagged. `own_thresholds` is JSON, with those that a rule has set.
_THRESHOLD_FIELDS = [("threshold", pa.float64()), ("own_thresholds", pa.string())]

SCORES = pa.schema(
    [
        *_SHARED_COMMENT_FIELDS,
        *_PERSON_KEY_FIELDS,
        ("target_by", pa.string()),  # How the target was found, such as by a reply or a mention.
        *MODEL_OUTPUT,
        ("run_id", pa.string()),
        ("watched", _STRING_LIST),  # The names of the user's watch lists that the text matches.
        *_THRESHOLD_FIELDS,
    ]
)

_ATTACK_FIELDS = [
    ("comment_id", pa.string()),
    ("thread_id", pa.string()),
    ("created_at", TIME),
    *_PERSON_KEY_FIELDS,
    ("score", pa.float64()),
    ("categories", _STRING_LIST),
]

# The few rows of `scores` that incidents are made of, kept apart so that weeks of them are quick to read.
ATTACKS = pa.schema(
    [("source", pa.string()), ("day", pa.date32()), *_ATTACK_FIELDS, *map(SCORES.field, ["target_by", "community"])]
)

INCIDENTS = pa.schema(
    [
        ("incident_id", pa.string()),
        ("source", pa.string()),
        ("kind", pa.string()),
        ("target_key", pa.string()),
        ("author_keys", pa.list_(pa.string())),
        ("attacks", pa.int64()),
        ("threads", pa.int64()),
        ("mean_score", pa.float64()),
        ("started_at", TIME),
        ("ended_at", TIME),
        ("day", pa.date32()),
        ("comments", pa.list_(pa.struct(_ATTACK_FIELDS))),
        ("categories", _STRING_LIST),
        ("confidence", pa.float64()),
        ("community", pa.string()),
        ("expected", pa.float64()),  # For a surge of attacks: how many would be usual.
    ]
)

DAILY_RATES = pa.schema(
    [
        ("source", pa.string()),
        ("day", pa.date32()),
        ("community", pa.string()),
        ("comments", pa.int64()),
        ("scored", pa.int64()),
        ("flagged", pa.int64()),
        ("flag_rate", pa.float64()),
        *((name, pa.int64()) for name in CATEGORIES),
        ("unread", pa.int64()),  # The comments in languages that the model does not read.
        ("unread_languages", pa.list_(pa.struct([("language", pa.string()), ("comments", pa.int64())]))),
        *_THRESHOLD_FIELDS,
        ("watched", pa.int64()),
    ]
)

REJECTS = pa.schema(
    [
        ("file", pa.string()),
        ("line", pa.int64()),
        ("reason", pa.string()),
        ("run_id", pa.string()),
        ("file_id", pa.string()),
    ]
)

# Which comments were read from each input. `reading_id` tells the input's versions apart.
INPUT_ROWS = pa.schema([(name, pa.string()) for name in ("input_id", "reading_id", "source", "comment_id")])

RUNS = pa.schema(
    [
        ("run_id", pa.string()),
        ("job", pa.string()),
        ("started_at", TIME),
        ("seconds", pa.float64()),
        ("outcome", pa.string()),
        ("error", pa.string()),
        ("model_id", pa.string()),
        ("records_in", pa.int64()),
        ("stored", pa.int64()),
        ("duplicates", pa.int64()),
        ("rejects", pa.int64()),
        ("scored", pa.int64()),
        ("flagged", pa.int64()),
        ("details", pa.string()),
        ("timings", pa.string()),
        ("settings", pa.string()),
        ("version", pa.string()),
    ]
)

# What each batch for labelling was drawn from. It has a row for each stratum, or range of scores. NULL in `source` or
# `community` means all of them.
BATCHES = pa.schema(
    [
        ("batch_id", pa.string()),
        ("method", pa.string()),
        ("drawn_at", TIME),
        ("population_id", pa.string()),
        ("source", pa.string()),
        ("community", pa.string()),
        ("first_day", pa.date32()),
        ("last_day", pa.date32()),
        ("stratum", pa.int32()),
        ("comments", pa.int64()),
        ("drawn", pa.int64()),
    ]
)

_SAMPLED_COMMENT_FIELDS = [
    ("source", pa.string()),
    ("comment_id", pa.string()),
    ("batch_id", pa.string()),
    ("item", pa.string()),  # The name under which raters see the comment.
    ("chance", pa.float64()),  # Its probability of being drawn, or NULL if the draw was not random.
]

SAMPLES = pa.schema(
    [
        *_SAMPLED_COMMENT_FIELDS,
        ("thread_id", pa.string()),
        ("day", pa.date32()),
        ("stratum", pa.int32()),
        ("score", pa.float64()),
    ]
)

# Raters' votes, and moderators' decisions, which have no batch, item or chance.
LABELS = pa.schema(
    [
        *_SAMPLED_COMMENT_FIELDS,
        ("rater", pa.string()),
        ("verdict", pa.string()),
        ("voted_at", TIME),
        ("categories", _STRING_LIST),
        *map(SCORES.field, ["thread_id", "day", "score"]),
        ("action", pa.string()),
    ]
)

# The alerts sent to each address. A NULL `sent_at` is a delivery that failed and will be tried again.
ALERTS = pa.schema(
    [
        ("kind", pa.string()),
        ("key", pa.string()),
        ("source", pa.string()),
        ("day", pa.date32()),
        ("address_key", pa.string()),
        ("sent_at", TIME),
    ]
)

# What a judge (a language model) said of a comment. `categories` is empty if it found that none applies, and NULL if it
# gave no opinion.
OPINIONS = pa.schema(
    [
        *map(SCORES.field, ["source", "comment_id", "day"]),
        ("outcome", pa.string()),
        ("categories", _STRING_LIST),
        ("judge", pa.string()),
        ("prompt_hash", pa.string()),
        ("text_key", pa.string()),
        ("asked_at", TIME),
        ("run_id", pa.string()),
    ]
)

# Keyed hashes of whom and what `forget` has erased. `analysis.privacy.erasure` names the kinds.
FORGOTTEN = pa.schema([("kind", pa.string()), ("key", pa.string())])

# Rows to train or evaluate on. A row without a label is there as context for the others.
LABELLED = pa.schema(
    [
        *COMMENTS,
        ("label", pa.bool_()),
        ("weight", pa.float64()),
        *((name, pa.bool_()) for name in CATEGORIES),
        ("language", pa.string()),
    ]
)


def is_foreign(scores: pa.Table) -> pa.ChunkedArray:
    """Returns whether each row is in a language that the model does not read.

    Such rows are left out of all rates. They get a score only if they have a suspect passage that the model can read,
    so counting those with a score would bias a rate.
    """
    return pc.is_in(scores["stage"], pa.array([UNREAD, PARTLY_READ]))


def unread_language(scores: pa.Table) -> pa.ChunkedArray:
    """Returns the language of each row that the model does not read, and NULL for the other rows."""
    return pc.if_else(is_foreign(scores), scores["language"].fill_null("unknown"), None)


def conform(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """Returns `rows` with exactly the schema's columns and types. Missing columns are filled with NULL."""
    if rows.schema.equals(schema, check_metadata=True):
        return rows
    present = set(rows.column_names)
    columns = []
    for field in schema:
        if field.name in present:
            columns.append(rows[field.name].cast(field.type))
        else:
            columns.append(pa.nulls(len(rows), field.type))
    return pa.table(columns, schema=schema)


def with_columns(rows: pa.Table, columns: dict[str, Any]) -> pa.Table:
    """Returns `rows` with `columns` added. A column whose name is taken replaces the old one, in the same position."""
    return pa.table(dict(zip(rows.column_names, rows.columns, strict=True)) | columns)


def without_lone_surrogates(text: str) -> str:
    """Replaces each half of a surrogate pair by U+FFFD. A cut-off emoji leaves such a half, and Arrow refuses it."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def select_fields(schema: pa.Schema, *names: str) -> pa.Schema:
    """Returns a schema with only the named columns, in the order given."""
    return pa.schema([schema.field(name) for name in names])
