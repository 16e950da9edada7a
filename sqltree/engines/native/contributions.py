"""Each column's contribution to each row's score, a block of rows at a time, on any backend."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sqltree.engines.native import shapley
from sqltree.engines.native.flat_trees import FlatTrees
from sqltree.engines.native.jit import Codes, Floats
from sqltree.engines.native.predictor import predictor_of, split_batches
from sqltree.engines.native.workers import Workers
from sqltree.matching.rows import MatchedRows
from sqltree.model.covers import covers
from sqltree.model.model import Model
from sqltree.model.per_model import once_per_model
from sqltree.model.records import read_rows
from sqltree.model.scores import Combination
from sqltree.model.tree import Tree
from sqltree.sources import ArrowStream

_BLOCK_CELLS = 2**22  # a block holds a byte for each node, per row
_MIN_BLOCK_ROWS, _MAX_BLOCK_ROWS = 32, 4_096
_BLOCKS_IN_A_BATCH = 2  # for each thread
_ROUNDING = 1e-12  # a contribution under this share of all of a row's is no reason, only rounding


def of_records(model: Model, records: Sequence[Mapping[str, object]]) -> Floats:
    """An array by row, column and score. After the model's columns comes the base value."""
    predictor = predictor_of(model, {})
    explainer, rows = _explainer_of(model), read_rows(model, records)
    found = []
    # No rows still make one block, which gives the result its shape.
    for start in range(0, max(len(rows), 1), explainer.block_rows):
        block = rows[start : start + explainer.block_rows]
        codes = predictor.trees.record_codes(block)
        found.append(explainer.for_all_scores(predictor.trees, codes, len(block)))
    return np.concatenate(found)


def of_source(rows: MatchedRows, threads: int | None) -> Floats:
    """As `of_records`."""
    source, model, fields = rows.source, rows.model, rows.fields
    predictor, explainer = predictor_of(model, fields), _explainer_of(model)
    batches = source.batches([field.name for field in fields.values()])
    with closing(Workers(threads or pa.cpu_count())) as workers:
        return predictor.by_block(batches, workers, explainer.for_all_scores, explainer.block_rows)


def with_reasons(
    rows: MatchedRows, names: Sequence[str], label: int | None, threads: int | None
) -> ArrowStream:
    """The source with the columns `names`: for each reason, its feature and its contribution.

    The reasons are for the class with index `label`. By default that is the second of two classes,
    and with more the predicted one.
    """
    source, model, fields = rows.source, rows.model, rows.fields
    predictor, explainer = predictor_of(model, fields), _explainer_of(model)
    used, count = [field.name for field in fields.values()], len(names) // 2
    features = pa.array([column.name for column in model.columns], pa.string())

    def greatest(trees: FlatTrees, codes: Codes, rows: int) -> Floats:
        return _pick_greatest(explainer.for_one_class(trees, codes, rows, label), count)

    def reasons(batch: pa.RecordBatch, workers: Workers) -> Iterator[pa.Array]:
        found = predictor.by_block([batch.select(used)], workers, greatest, explainer.block_rows)
        for columns, amounts in found.transpose(1, 2, 0):
            yield features.take(pa.array(columns.astype(np.int64), mask=amounts == 0))
            yield pa.array(amounts, mask=amounts == 0)

    def read(wanted: Sequence[str]) -> Iterable[pa.RecordBatch]:
        stored = [name for name in dict.fromkeys([*wanted, *used]) if name not in names]
        with closing(Workers(threads or pa.cpu_count())) as workers:
            # An engine heeds Ctrl-C only between batches, so each must be little work.
            rows = _BLOCKS_IN_A_BATCH * workers.threads * explainer.block_rows
            for batch in split_batches(source.batches(stored), rows):
                yield pa.record_batch([*batch.columns, *reasons(batch, workers)], [*stored, *names])

    added = map(pa.field, names, [pa.string(), pa.float64()] * count)
    schema = pa.schema([*(field for field in source.schema if field.name not in names), *added])
    return ArrowStream(schema, source.description, read, owner=source.owner, files=source.files)


def _pick_greatest(contributions: Floats, count: int) -> Floats:
    """Each row's `count` greatest contributions, as pairs of a column's index and an amount.

    If too few are positive, the rest have the amount 0.
    """
    noise = _ROUNDING * np.abs(contributions).sum(axis=1, keepdims=True)
    raising = np.where(contributions > noise, contributions, 0)[:, :-1]  # the last is the base
    raising = np.pad(raising, [(0, 0), (0, max(count - raising.shape[1], 0))])
    order = np.argsort(-raising, axis=1, kind="stable")[:, :count]
    return np.stack([order, np.take_along_axis(raising, order, axis=1)], axis=2)


@once_per_model
def _explainer_of(model: Model) -> "_Explainer":
    return _Explainer(model)


class _Explainer:
    """A model's branches, in the order of its `FlatTrees`. It keeps no reference to the model."""

    def __init__(self, model: Model) -> None:
        branches: list[_Branch] = []
        for grown in model.trees:
            branches += _list_branches(grown, covers(model, grown))
        self._branches = np.array([(b.depth, b.feature, b.earlier) for b in branches], np.int64)
        self._shares = np.array([(b.share, b.before) for b in branches], np.float64)
        reach = np.array([branch.reach for branch in branches])
        degree = max(branch.features_tested for branch in branches)
        points, weights = np.polynomial.legendre.leggauss(max(1, (degree + 1) // 2))
        self._quadrature = (points + 1) / 2, weights / 2  # moved from [-1, 1] to [0, 1]

        combination = Combination(model)
        ends = [0, *accumulate(len(tree.nodes) for tree in model.trees)]
        self._spans = []  # for each score, where the nodes of each of its trees start and end
        self._bases = []  # for each score, its mean over the training rows
        # Each boosted tree adds to one score only, so those scores can share a row.
        self._addends = np.zeros((combination.count if combination.is_forest else 1, ends[-1]))
        for score in range(combination.count):
            trees, addends = combination.trees(score), self._addends[score % len(self._addends)]
            base = model.baselines[score] if model.baselines else 0.0
            for tree in trees:
                by_leaf = combination.addends(tree, score)
                leaves = np.add(list(by_leaf), ends[tree])
                addends[leaves] = list(by_leaf.values())
                addends[leaves] /= len(trees) if combination.is_forest else 1
                base += addends[leaves] @ reach[leaves]
            self._spans.append(np.array([ends[tree : tree + 2] for tree in trees], np.int64))
            self._bases.append(base)
        self._features, self._columns = model.features, len(model.columns)
        self.block_rows = min(max(_BLOCK_CELLS // ends[-1], _MIN_BLOCK_ROWS), _MAX_BLOCK_ROWS)

    def for_all_scores(self, trees: FlatTrees, codes: Codes, rows: int) -> Floats:
        """By row, column and score."""
        takes = trees.branches_taken(codes, rows)
        return np.stack(
            [self._for_score(takes, score) for score in range(len(self._spans))], axis=2
        )

    def for_one_class(self, trees: FlatTrees, codes: Codes, rows: int, label: int | None) -> Floats:
        """By row and column, toward the class `label` or else toward each row's greatest score."""
        takes = trees.branches_taken(codes, rows)
        if len(self._spans) == 1:
            return self._for_score(takes, 0) * (-1 if label == 0 else 1)
        if label is not None:
            return self._for_score(takes, label)
        votes = np.argmax(trees.scores(trees.leaves(codes, rows)), axis=0)
        found = np.empty((rows, self._columns + 1))
        for vote in np.unique(votes):
            found[votes == vote] = self._for_score(
                np.ascontiguousarray(takes[:, votes == vote]), vote
            )
        return found

    def _for_score(self, takes: NDArray[np.uint8], score: int) -> Floats:
        by_feature = np.zeros((len(self._features) + 1, takes.shape[1]))
        addends = self._addends[score % len(self._addends)]
        arrays = self._spans[score], self._branches, self._shares, addends
        shapley.add_contributions(takes, *arrays, *self._quadrature, by_feature)
        for index, feature in enumerate(self._features):
            if derivation := feature.derivation:  # its columns share its contribution
                for column in derivation.columns:
                    by_feature[column] += by_feature[index] / len(derivation.columns)
        by_feature[self._columns] = self._bases[score]
        return by_feature[: self._columns + 1].T


class _Branch(NamedTuple):
    """The branch into a node. `shapley` describes the first five fields. A root has defaults."""

    depth: int = 0
    feature: int = 0
    earlier: int = 0
    share: float = 1.0
    before: float = 1.0
    reach: float = 1.0
    """The share of all rows that reach the node."""
    features_tested: int = 0
    """How many different features the path to the node tests."""


def _list_branches(tree: Tree, weights: Sequence[float]) -> list[_Branch]:
    """The branch into each node. `weights` has the weight of the rows that reached each."""
    branches = [_Branch()] * len(tree.nodes)
    # By node, and by feature on its path: the depth of its last branch, and `z` after that.
    tested: dict[int, dict[int, tuple[int, float]]] = {0: {}}
    for index, node in enumerate(tree.nodes):
        path = tested.pop(index)
        if not node.split:
            continue
        feature, depth = node.split.feature, tree.depths[index] + 1
        earlier, before = path.get(feature, (0, 1.0))
        both = weights[node.left] + weights[node.right]
        for child in (node.left, node.right):
            share = weights[child] / both if both else 0.5
            tested[child] = path | {feature: (depth, before * share)}
            reach, features = branches[index].reach * share, len(tested[child])
            branches[child] = _Branch(depth, feature, earlier, share, before, reach, features)
    return branches
