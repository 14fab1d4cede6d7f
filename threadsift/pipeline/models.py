"""Loads the model that the settings ask for, and sets its gate.

A model's gate is the score that a comment must get from its fast first stage to be read by its slow second one. The
setting `gate_share` gives it as a share of the comments, which is turned into a score on a sample of the warehouse.
"""

import json
import random
from collections.abc import Iterator

import pyarrow as pa

from threadsift import storage
from threadsift.log import log
from threadsift.model import Model, load_model
from threadsift.model.gate import gate_for_share, with_gate
from threadsift.schemas import COMMENTS, select_fields
from threadsift.settings import Settings
from threadsift.tables.batches import join_small_batches
from threadsift.tables.delta import StoredTable
from threadsift.tables.reading import RowGroupReader, row_groups_of
from threadsift.tables.warehouse import Warehouse

SAMPLED_FILES = 50
SAMPLED_TEXTS_IN_ROW_GROUP = 2_000
SAMPLED_TEXTS = 50_000
FEWEST_TO_FIX_GATE = 1_000  # A gate that was measured on fewer texts is not stored.


def configured_model(settings: Settings) -> Model:
    """Loads the settings' model. With `gate_share` it has no gate yet, which `with_gate_for_share` then finds."""
    gate = settings.gate if settings.gate_share is None else 0.0
    return load_model(settings.model, settings.threshold, gate)


def with_gate_for_share(model: Model, warehouse: Warehouse, share: float | None, store: bool = False) -> Model:
    """Returns the model with the gate that lets `share` of the warehouse's comments through, if a share is given.

    With `store`, the gate is saved for all later runs, so that a score never depends on the run's other comments.
    """
    if share is None:
        return model
    gate_file = f"{warehouse.root}/lineage/gates/{model.model_id}-{share}.json"
    if storage.exists(gate_file):
        return with_gate(model, json.loads(storage.read_bytes(gate_file)))
    texts = _sample_texts(warehouse.table("comments"))
    gate = gate_for_share(model, texts, share)
    if store and len(texts) >= FEWEST_TO_FIX_GATE:
        storage.write_bytes(gate_file, json.dumps(gate).encode())
        log.info("Fixed the gate at %s, which lets %g%% of %s comments through", gate, 100 * share, f"{len(texts):,}")
    elif store:
        log.info("The gate is %s until there are %s comments to fix it on", gate, f"{FEWEST_TO_FIX_GATE:,}")
    return with_gate(model, gate)


def _sample_texts(comments: StoredTable) -> pa.ChunkedArray:
    """Returns random texts from random Parquet row groups, each of which holds a random part of its file's threads."""
    rng = random.Random(0)
    schema = select_fields(COMMENTS, "text")
    files = comments.files()
    sampled_files = rng.sample(files, min(SAMPLED_FILES, len(files)))
    row_groups = [group for file in sampled_files for group in row_groups_of(comments.layout, file)]
    rng.shuffle(row_groups)
    reader = RowGroupReader(comments.layout)

    def samples_of_row_groups() -> Iterator[pa.Table]:
        for row_group in row_groups:
            texts = reader.read(row_group, schema).drop_null()
            if len(texts):
                yield texts.take(rng.sample(range(len(texts)), min(SAMPLED_TEXTS_IN_ROW_GROUP, len(texts))))

    # Only as many row groups are read as it takes to fill the sample.
    sample = next(join_small_batches(samples_of_row_groups(), SAMPLED_TEXTS, len), schema.empty_table())
    return sample["text"]
