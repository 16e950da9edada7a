"""Each column's contribution to each row's score, a block of rows at a time, on any backend."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing

import numpy as np
import pyarrow as pa

from sqltree.engines.native.explainers import explainer_of
from sqltree.engines.native.flat_trees import FlatTrees
from sqltree.engines.native.jit import Codes, Floats
from sqltree.engines.native.predictor import predictor_of, split_batches
from sqltree.engines.native.workers import Workers
from sqltree.export.reasons import ContributionMethod, Reasons
from sqltree.matching.rows import MatchedRows
from sqltree.model.model import Model
from sqltree.model.records import read_rows
from sqltree.sources import ArrowStream

_BLOCKS_IN_A_BATCH = 2  # for each thread


def of_records(
    model: Model, records: Sequence[Mapping[str, object]], method: ContributionMethod
) -> Floats:
    """An array by row, column and score. After the model's columns comes the base value."""
    predictor = predictor_of(model, {})
    explainer, rows = explainer_of(model, method), read_rows(model, records)
    found = []
    # No rows still make one block, which gives the result its shape.
    for start in range(0, max(len(rows), 1), explainer.block_rows):
        block = rows[start : start + explainer.block_rows]
        codes = predictor.trees.record_codes(block)
        found.append(explainer.for_all_scores(predictor.trees, codes, len(block)))
    return np.concatenate(found)


def of_source(rows: MatchedRows, method: ContributionMethod, threads: int | None) -> Floats:
    """As `of_records`."""
    source, model, fields = rows.source, rows.model, rows.fields
    predictor, explainer = predictor_of(model, fields), explainer_of(model, method)
    batches = source.batches([field.name for field in fields.values()])
    with closing(Workers(threads or pa.cpu_count())) as workers:
        return predictor.by_block(batches, workers, explainer.for_all_scores, explainer.block_rows)


def with_reasons(
    rows: MatchedRows, wanted: Reasons, method: ContributionMethod, threads: int | None
) -> ArrowStream:
    """The source with two more columns for each reason: its feature and its contribution."""
    source, model, fields = rows.source, rows.model, rows.fields
    predictor, explainer = predictor_of(model, fields), explainer_of(model, method)
    used, names, count = [field.name for field in fields.values()], wanted.names, wanted.count
    features = pa.array([column.name for column in model.columns], pa.string())

    def greatest(trees: FlatTrees, codes: Codes, rows: int) -> Floats:
        found = explainer.for_one_class(trees, codes, rows, wanted.label)
        return _pick_greatest(found, explainer.noise(found), count)

    def reasons(batch: pa.RecordBatch, workers: Workers) -> Iterator[pa.Array]:
        found = predictor.by_block([batch.select(used)], workers, greatest, explainer.block_rows)
        for columns, amounts in found.transpose(1, 2, 0):
            yield features.take(pa.array(columns.astype(np.int64), mask=amounts == 0))
            yield pa.array(amounts, mask=amounts == 0)

    def read(columns: Sequence[str]) -> Iterable[pa.RecordBatch]:
        stored = [name for name in dict.fromkeys([*columns, *used]) if name not in names]
        with closing(Workers(threads or pa.cpu_count())) as workers:
            # An engine heeds Ctrl-C only between batches, so each must be little work.
            rows = _BLOCKS_IN_A_BATCH * workers.threads * explainer.block_rows
            for batch in split_batches(source.batches(stored), rows):
                yield pa.record_batch([*batch.columns, *reasons(batch, workers)], [*stored, *names])

    added = map(pa.field, names, [pa.string(), pa.float64()] * count)
    schema = pa.schema([*(field for field in source.schema if field.name not in names), *added])
    return ArrowStream(schema, source.description, read, owner=source.owner, files=source.files)


def _pick_greatest(contributions: Floats, noise: Floats | float, count: int) -> Floats:
    """Each row's `count` greatest contributions, as pairs of a column's index and an amount.

    If too few are above the `noise`, the rest have the amount 0. Of equal ones, the first wins.
    """
    raising = np.where(contributions > noise, contributions, 0)[:, :-1]  # the last is the base
    raising = np.pad(raising, [(0, 0), (0, max(count - raising.shape[1], 0))])
    order = np.argsort(-raising, axis=1, kind="stable")[:, :count]
    return np.stack([order, np.take_along_axis(raising, order, axis=1)], axis=2)
