"""Defines the columns that a model adds to a comment."""

import pyarrow as pa

DEFAULT_MODEL = "standard"

# The kinds of comment that a model can name. Distress is never an attack.
CATEGORIES = ("insult", "threat", "identity_attack", "sexual_harassment", "distress")
# The probabilities that a model predicts for a comment. An array with a column for each has them in this order.
OUTPUTS = ("score", *CATEGORIES)
JUDGED_CATEGORIES = (*CATEGORIES, "doxxing")  # The categories that a judge (a language model) can name.

# The column `stage` names the part of the model that decided the score, or has one of these two values.
UNREAD = "unread"  # The text is in a language that the model does not read, so it has no score.
PARTLY_READ = "partly_read"  # The same, except that the model can read a suspect passage of it, and scores it.

# A span is a range of a comment's text. The evidence columns list the spans that led to a flag or a category.
_SPAN = [("start", pa.int32()), ("end", pa.int32())]
SPANS = pa.list_(pa.struct(_SPAN))
CATEGORY_SPANS = pa.list_(pa.struct([("category", pa.string()), *_SPAN]))

# How alike a comment is to the rest of its thread, and how hostile the comments around it are. These are in the order
# that `features.context` computes them.
CONTEXT_FEATURES = [
    "neighbour_similarity",
    "opening_similarity",
    "thread_similarity",
    "parent_hostility",
    "neighbour_hostility",
]

MODEL_OUTPUT = pa.schema(
    [
        ("score", pa.float64()),
        ("flagged", pa.bool_()),
        *((name, pa.float32()) for name in CATEGORIES),
        ("categories", pa.list_(pa.string())),
        ("language", pa.string()),
        ("text_score", pa.float64()),
        *((name, pa.float32()) for name in CONTEXT_FEATURES),
        ("context_status", pa.string()),
        ("evidence", SPANS),
        ("category_evidence", CATEGORY_SPANS),
        ("stage", pa.string()),
        ("model_id", pa.string()),
    ]
)

# The columns that a text gets when it is scored without its thread.
PREDICTED = pa.schema(MODEL_OUTPUT.field(name) for name in ("language", "score", "flagged", *CATEGORIES))
