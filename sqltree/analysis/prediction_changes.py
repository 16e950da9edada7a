"""Scores rows with two models, a part at a time, and notes where their predictions differ."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from sqltree.analysis.context import AnalysisContext
from sqltree.engines.protocol import Engine
from sqltree.errors import InputError
from sqltree.model.classes import checked_threshold, class_names, class_of_interest
from sqltree.model.model import Model
from sqltree.model.outputs import prediction_output, vote_output
from sqltree.model.predictions import compute_outputs
from sqltree.model.values import to_python

if TYPE_CHECKING:
    import pyarrow as pa

    from sqltree.matching.rows import MatchedRows
    from sqltree.sources import Source

_MAX_KEPT = 1_000
_VALUES_AT_ONCE = 8_000_000


@dataclass(frozen=True)
class PredictionChanges:
    """`Comparison` describes the fields."""

    rows: int
    changed: int
    changes: "pa.Table"
    transitions: Mapping[tuple[Any, Any], int] | None = None
    mean_change: float | None = None
    mean_absolute_change: float | None = None


def find_changes(
    context: AnalysisContext, old: Model, source: "Source", label: object, threshold: object
) -> PredictionChanges:
    """`context` has the new model. The source must allow several passes."""
    new = context.model
    if threshold is not None:
        checked_threshold(new, threshold, label)
        label = class_names(new.target)[class_of_interest(new, label) or 0]  # the same for both
    matched = replace(context, model=old).open(source), context.open(source)
    names = list(dict.fromkeys(name for rows in matched for name in rows.names_to_scan()))
    tally = _ClassTally(old, new) if new.is_classifier else _NumberTally()
    with context.engine(source) as engine:
        for part in _read_parts(source, names or source.schema.names[:1]):
            before, after = (
                _predict(engine, each.with_source(part), label, threshold) for each in matched
            )
            tally.add(before, after)
    if not tally.rows:
        raise InputError("the data has no rows")
    return tally.finish()


def _read_parts(source: "Source", names: Sequence[str]) -> Iterator["Source"]:
    """Large enough to outweigh the planning of a statement."""
    import pyarrow as pa

    from sqltree.sources import ArrowTable

    reader = source.batches(names)
    while True:
        batches, rows = [], 0
        for batch in reader:
            batches.append(batch)
            rows += batch.num_rows
            if rows * len(names) >= _VALUES_AT_ONCE:
                break
        if not rows:
            return
        yield ArrowTable(reader.schema, source.description, pa.Table.from_batches(batches))


def _predict(engine: Engine, rows: "MatchedRows", label: object, threshold: object) -> NDArray[Any]:
    """Each row's number, or the index of its class."""
    model = rows.model
    cutoff = checked_threshold(model, threshold, label)
    output = vote_output(model, cutoff) if model.is_classifier else prediction_output(model)
    return compute_outputs(model, [output], lambda needed: engine.numbers(rows, needed))[:, 0]


class _ClassTally:
    """The two models may have different classes, which are matched by their labels."""

    def __init__(self, old: Model, new: Model) -> None:
        self.rows = 0
        self._targets = old.target, new.target
        self._old, self._new = (
            [to_python(label, target.kind) for label in target.classes] for target in self._targets
        )
        places = {label: index for index, label in enumerate(self._new)}
        self._as_new = np.array([places.get(label, -1) for label in self._old])
        self._counts = Counter[tuple[int, int]]()
        self._kept = np.empty((0, 3), np.int64)

    def add(self, old: NDArray[Any], new: NDArray[Any]) -> None:
        at = np.flatnonzero(self._as_new[old] != new)
        self._counts.update(zip(old[at].tolist(), new[at].tolist(), strict=True))
        changed = np.column_stack([self.rows + at, old[at], new[at]])
        self._kept = np.concatenate([self._kept, changed])[:_MAX_KEPT]
        self.rows += len(new)

    def finish(self) -> PredictionChanges:
        import pyarrow as pa

        from sqltree.display.rules import arrow_labels

        rows, *votes = self._kept.T
        old, new = (arrow_labels(t).take(v) for t, v in zip(self._targets, votes, strict=True))
        transitions = {
            (self._old[before], self._new[after]): count
            for (before, after), count in self._counts.most_common()
        }
        changes = pa.table({"row": rows, "old": old, "new": new})
        return PredictionChanges(self.rows, self._counts.total(), changes, transitions)


class _NumberTally:
    def __init__(self) -> None:
        self.rows = self._changed = 0
        self._sums: list[tuple[float, float]] = []
        self._kept = np.empty((0, 3))

    def add(self, old: NDArray[Any], new: NDArray[Any]) -> None:
        at = np.flatnonzero(np.abs(new - old) > 0)  # without its exposure, a row has no prediction
        differences = new[at] - old[at]
        self._sums.append((differences.sum(), np.abs(differences).sum()))
        kept = np.concatenate([self._kept, np.column_stack([self.rows + at, old[at], new[at]])])
        self._kept = kept[np.argsort(-np.abs(kept[:, 2] - kept[:, 1]), kind="stable")[:_MAX_KEPT]]
        self._changed += len(at)
        self.rows += len(new)

    def finish(self) -> PredictionChanges:
        import pyarrow as pa

        rows, old, new = self._kept.T
        changes = pa.table({"row": rows.astype(np.int64), "old": old, "new": new})
        mean, size = (math.fsum(sums) / self.rows for sums in zip(*self._sums, strict=True))
        return PredictionChanges(self.rows, self._changed, changes, None, mean, size)
