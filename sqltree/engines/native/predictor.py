"""Scoring Arrow batches with an ensemble's flat trees, a block of rows at a time."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sqltree.engines.native.flat_trees import FlatTrees
from sqltree.engines.native.jit import Codes, Floats
from sqltree.engines.native.value_codes import ValueCoder, date_parts, doubles
from sqltree.engines.native.workers import Workers
from sqltree.model.columns import Field, Kind
from sqltree.model.model import Model
from sqltree.model.per_model import once_per_model

_BLOCK_CELLS = 2**21  # a block holds a code for each column and a leaf for each tree, per row
_MAX_BLOCK_ROWS = 16_384
_BLOCKS_PER_THREAD = 8
_PADDING = 16  # columns that lie a power of two apart would evict each other from the cache


@once_per_model
def _predictors_of(model: Model) -> dict[frozenset[int], "Predictor"]:
    return {}


def predictor_of(model: Model, fields: Mapping[int, Field]) -> "Predictor":
    """`fields` are those of the `MatchedRows`."""
    # Beside a column of floats, two long integers or decimals can be one category.
    as_doubles = frozenset(
        index
        for index, field in fields.items()
        if field.kind is Kind.FLOAT and model.features[index].categorical
    )
    built = _predictors_of(model)
    if as_doubles not in built:
        built[as_doubles] = Predictor(model, as_doubles)
    return built[as_doubles]


class Predictor:
    """Scores batches that hold the model's `used_columns`, in order. Threads may share one.

    It keeps no reference to the model, which could otherwise never be collected.
    """

    def __init__(self, model: Model, as_doubles: frozenset[int]) -> None:
        self.trees = trees = FlatTrees(model, as_doubles)
        self._features = model.features
        self._used = model.used_columns
        self._coders = [ValueCoder(model.features[each.feature], each) for each in trees.columns]
        cells = len(trees.roots) + len(trees.columns)
        self._block_rows = min(max(_BLOCK_CELLS // cells, 1), _MAX_BLOCK_ROWS)

    def leaves(self, batches: Iterable[pa.RecordBatch], workers: Workers) -> NDArray[np.uint32]:
        """The node id of each row's leaf, in a column for each tree."""

        def leaves(trees: FlatTrees, codes: Codes, rows: int) -> NDArray[Any]:
            return trees.leaves(codes, rows).T - trees.roots

        return self.by_block(batches, workers, leaves, self._block_rows)

    def scores(self, batches: Iterable[pa.RecordBatch], workers: Workers) -> Floats:
        """Each row's scores, in a column for each."""

        def scores(trees: FlatTrees, codes: Codes, rows: int) -> Floats:
            return np.column_stack(trees.scores(trees.leaves(codes, rows)))

        return self.by_block(batches, workers, scores, self._block_rows)

    def scores_and_exposure(self, batches: Iterable[pa.RecordBatch], workers: Workers) -> Floats:
        """The exposure is the last column, of the batches and of the result."""
        exposures = [np.empty(0)]

        def keep_exposure(batch: pa.RecordBatch) -> pa.RecordBatch:
            exposures.append(doubles(batch.columns[-1]))
            return batch

        scores = self.scores(map(keep_exposure, batches), workers)
        return np.column_stack([scores, np.concatenate(exposures)])

    def by_block(
        self,
        batches: Iterable[pa.RecordBatch],
        workers: Workers,
        result: Callable[[FlatTrees, Codes, int], NDArray[Any]],
        block_rows: int,
    ) -> NDArray[Any]:
        """Call `result` with each block's codes and number of rows, and join what it returns.

        Only the calling thread reads the batches, since a user's stream may belong to it.
        """
        blocks = enumerate(split_batches(batches, block_rows))
        results: dict[int, NDArray[Any]] = {}

        def score(numbered: tuple[int, pa.RecordBatch]) -> None:
            at, block = numbered
            results[at] = result(self.trees, self._codes(block), block.num_rows)

        while some := list(islice(blocks, workers.threads * _BLOCKS_PER_THREAD)):
            workers.map(score, some)
        if not results:
            return result(self.trees, self.trees.record_codes([]), 0)
        return np.concatenate([results[at] for at in range(len(results))])

    def _codes(self, block: pa.RecordBatch) -> Codes:
        rows, columns = block.num_rows, dict(zip(self._used, block.columns, strict=True))
        codes = np.empty((len(self._coders), rows + _PADDING), np.uint32)
        for into, column, coder in zip(codes, self.trees.columns, self._coders, strict=True):
            into[:rows] = coder.codes(self._feature_values(column.feature, columns))
        return codes

    def _feature_values(self, index: int, columns: Mapping[int, pa.Array]) -> pa.Array:
        feature = self._features[index]
        if feature.pair:
            sides = [doubles(columns[side]) for side in feature.pair.columns]
            with np.errstate(all="ignore"):
                return pa.array(feature.pair.combine(*sides))
        if feature.date_part:
            at = feature.date_part.column
            return date_parts(columns[at], feature.date_part.part, self._features[at].kind)
        if feature.missing_range:
            low, high = feature.missing_range
            numbers = doubles(columns[index])
            return pa.array(numbers, mask=(low <= numbers) & (numbers <= high))
        return columns[index]


def split_batches(batches: Iterable[pa.RecordBatch], rows: int) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        for start in range(0, batch.num_rows, rows):
            yield batch.slice(start, min(rows, batch.num_rows - start))
