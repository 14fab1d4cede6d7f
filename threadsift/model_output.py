"""The columns that a model adds to a comment."""

import pyarrow as pa

SPANS = pa.list_(pa.struct([("start", pa.int32()), ("end", pa.int32())]))

# The context columns in the order that `features.context` computes them.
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
        ("text_score", pa.float64()),
        *((name, pa.float32()) for name in CONTEXT_FEATURES),
        ("context_status", pa.string()),
        ("evidence", SPANS),
        ("stage", pa.string()),
        ("model_id", pa.string()),
    ]
)
