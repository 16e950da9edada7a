"""Counting rows and keys for the survey. Each thread has its own counts, which are merged."""

import math
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from sqltree.engines.native.jit import Ints
from sqltree.engines.native.keys import KeyBatch, Keys
from sqltree.expr.algebra import Key
from sqltree.model.columns import Field
from sqltree.training.counted_rows import Summary
from sqltree.training.keys import TARGET, WEIGHT, as_double

_PARTS_AT_ONCE = 8  # that are merged


def summarize_batch(batch: KeyBatch, weight_field: Field | None) -> Summary:
    has_target = batch.is_present(batch.column(TARGET))
    if weight_field is None:
        return Summary(batch.rows, batch.rows, int(np.count_nonzero(has_target)))
    weights = as_double(batch, batch.column(WEIGHT), weight_field)
    kept = weights[has_target & (weights > 0)]
    is_valid = (weights >= 0) & (weights < math.inf)
    return Summary(
        batch.rows,
        positive=int(np.count_nonzero(weights > 0)),
        kept=len(kept),
        bad_weights=int(np.count_nonzero(~is_valid)),
        fractional_weights=int(np.count_nonzero(kept > np.floor(kept))),
        lightest=float(kept.min(initial=math.inf)),
        heaviest=float(kept.max(initial=0.0)),
    )


def merge_summaries(parts: Sequence[Summary]) -> Summary:
    if not parts:
        return Summary(0, 0, 0)
    *counts, lightest, heaviest = zip(*parts, strict=True)
    return Summary._make([*map(sum, counts), min(lightest), max(heaviest)])


class ValueCounts:
    """The rows of each key of one column, unless the keys would take over `max_bytes`."""

    def __init__(self, max_bytes: int) -> None:
        self.is_too_large = False
        self._max_bytes = max_bytes
        self._parts: list[tuple[pa.Array, Ints]] = []

    def add(self, keys: Keys) -> None:
        dictionary, is_present = keys.dictionary, keys.find_present()
        values = keys.widen() if dictionary is None else keys.values
        if is_present is not None:
            values = values.compress(is_present)
        if dictionary is None:
            encoded = pa.array(values).dictionary_encode()
            dictionary, values = encoded.dictionary, encoded.indices.to_numpy()
        counts = np.bincount(values, minlength=len(dictionary))
        self._add_part(dictionary.filter(counts > 0), counts[counts > 0])

    def absorb(self, other: "ValueCounts") -> None:
        self.is_too_large |= other.is_too_large
        for part in other._parts:
            self._add_part(*part)

    def find_commonest(self, limit: int) -> dict[Key, int]:
        """Of equally common keys, the lower come first."""
        if not self._parts:
            return {}
        keys, counts = self._merge()
        table = pa.table({"key": keys, "rows": counts})
        first = table.sort_by([("rows", "descending"), ("key", "ascending")]).slice(0, limit)
        return dict(zip(first["key"].to_pylist(), first["rows"].to_pylist(), strict=True))

    def _add_part(self, keys: pa.Array, counts: Ints) -> None:
        self._parts.append((keys, counts))
        if len(self._parts) > _PARTS_AT_ONCE or self._count_bytes() > self._max_bytes:
            self._parts = [self._merge()]
            self.is_too_large |= self._count_bytes() > self._max_bytes / 2
        if self.is_too_large:
            self._parts = []

    def _count_bytes(self) -> int:
        return sum(keys.nbytes + counts.nbytes for keys, counts in self._parts)

    def _merge(self) -> tuple[pa.Array, Ints]:
        keys, counts = zip(*self._parts, strict=True)
        encoded = pa.concat_arrays(keys).dictionary_encode()
        totals = np.zeros(len(encoded.dictionary), np.int64)
        np.add.at(totals, encoded.indices.to_numpy(), np.concatenate(counts))
        return encoded.dictionary, totals
