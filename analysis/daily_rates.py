"""A day's scores boiled down: counts by community, and the attacks whose author and target are known."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from threadsift.schemas import ATTACKS, SCORES

READ = pa.schema(column for column in SCORES if column.name in {*ATTACKS.names, "community", "flagged"})
PROFILES = "u_*"  # A Reddit profile is a community named after its owner, so all of them are counted as one.
_COUNTS = ["comments", "scored", "flagged"]
_BATCHES_HELD = 25


def boil_down(day: Iterable[pa.Table]) -> tuple[pa.Table, pa.Table]:
    """The rows of `daily_rates` and of `attacks` for the batches of one source and day."""
    counts, attacks = [], []
    for batch in day:
        is_attack = pc.and_(pc.is_valid(batch["author_key"]), pc.is_valid(batch["target_key"]))
        attacks.append(batch.select(ATTACKS.names).filter(is_attack))
        is_profile = pc.starts_with(batch["community"], "u_")
        ones = [pa.repeat(True, len(batch)), pc.is_valid(batch["score"]), batch["flagged"].fill_null(False)]
        columns = [pc.if_else(is_profile, PROFILES, batch["community"]), *(one.cast(pa.int64()) for one in ones)]
        counts.append(pa.table(columns, ["community", *_COUNTS]))
        if len(counts) > _BATCHES_HELD:
            counts = [_summed(counts)]
    rates = _summed(counts)
    for name in "source", "day":
        rates = rates.append_column(name, pa.repeat(batch[name][0], len(rates)))
    scored = pc.if_else(pc.equal(rates["scored"], 0), None, rates["scored"]).cast(pa.float64())
    return rates.append_column("flag_rate", pc.divide(rates["flagged"], scored)), pa.concat_tables(attacks)


def _summed(counts: list[pa.Table]) -> pa.Table:
    sums = pa.concat_tables(counts).group_by("community", use_threads=False).aggregate([(n, "sum") for n in _COUNTS])
    return sums.rename_columns({f"{name}_sum": name for name in _COUNTS})
