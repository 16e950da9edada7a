"""Opens the data and an engine for the methods that measure a fitted model on rows.

Modules that need pyarrow or an engine are imported by the methods that use them.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sqltree.analysis import diagnostics
from sqltree.analysis.evaluation.classification import ClassTotals
from sqltree.analysis.evaluation.metrics import Evaluator, ModelTotals, TreeTotals
from sqltree.analysis.evaluation.result import Evaluation, evaluation_of
from sqltree.analysis.evaluation.row_terms import evaluated_outputs
from sqltree.analysis.evaluation.totals import GROUP, LEAF
from sqltree.display.rules import Outcomes, RuleTable, rule_table
from sqltree.display.text import one_tree
from sqltree.engines.protocol import Engine
from sqltree.engines.resources import Resources
from sqltree.engines.selection import open_engine
from sqltree.errors import InputError
from sqltree.expr.relation import ROWS
from sqltree.model.classes import Threshold, checked_threshold, class_of_interest, named_class
from sqltree.model.columns import Field
from sqltree.model.matching import name_matcher
from sqltree.model.model import Method, Model
from sqltree.model.records import as_record, as_records
from sqltree.parameters.values import is_whole

if TYPE_CHECKING:
    from sqltree.sources import Source

MAX_BANDS = 1_000


@dataclass(frozen=True)
class Analysis:
    """What those methods need of an estimator."""

    model: Model
    array_width: int | None
    backend: str
    resources: Resources

    def evaluate(
        self,
        X: object,
        y: object = None,
        sample_weight: object = None,
        label: object = None,
        by: object = None,
        bands: object = 10,
        threshold: float | None = None,
    ) -> Evaluation:
        index = class_of_interest(self.model, label)
        cutoff = checked_threshold(self.model, threshold, label)
        count = whole_number("bands", bands, 1, MAX_BANDS)
        with self._evaluator(X, y, sample_weight, by, cutoff) as (evaluator, field):
            measures = evaluator.measures(index, count)
        weighted, given = sample_weight is not None, None if threshold is None else float(threshold)
        evaluation = evaluation_of(measures, weighted=weighted, threshold=given, by=field)
        diagnostics.warn_of_unseen_labels(self.model, evaluation.labels or ())
        return evaluation

    def totals(self, X: object, y: object, sample_weight: object) -> ModelTotals:
        with self._evaluator(X, y, sample_weight, None, None) as (evaluator, _):
            totals = evaluator.totals()
        if isinstance(totals, ClassTotals):
            diagnostics.warn_of_unseen_labels(self.model, totals.labels)
        return totals

    def rules(
        self, X: object, y: object, sample_weight: object, label: object, tree: int | None
    ) -> RuleTable:
        model, index = one_tree(self.model, tree), named_class(self.model, label)
        if X is None and (y is not None or sample_weight is not None):
            raise InputError("y and sample_weight need X, the rows to measure the rules on")
        if X is None:
            return rule_table(model, index)
        return rule_table(model, index, replace(self, model=model)._outcomes(X, y, sample_weight))

    def _outcomes(self, X: object, y: object, sample_weight: object) -> Outcomes:
        """What the rows show at each leaf of a single tree. They need not have a target."""
        target = self.model.target.name
        wanted = [
            name for name in (target if y is None else y, sample_weight) if isinstance(name, str)
        ]
        source, model = self.open(X, wanted)
        names = source.schema.names
        if (
            y is not None
            or sample_weight is not None
            or (target and name_matcher(names)(target) in names)
        ):
            totals = self.totals(source, y, sample_weight)
            assert isinstance(totals, TreeTotals)
            return totals.by_leaf()
        with self.engine(source) as engine:
            rows = engine.relation(model, source, evaluated_outputs(model), {})
            counts = rows.grouped([LEAF], {}).fetch()
        if not counts:
            raise InputError("the data has no rows")
        return {row[LEAF]: (row[ROWS], ()) for row in counts}

    def record(self, row: object) -> Any:
        """A table of one row as a record. Anything else is unchanged."""
        if as_record(row) is not None or not hasattr(row, "shape"):
            return row
        from sqltree.matching.opening import only_record

        return only_record(row, self.model, self.array_width)

    def record_at(self, X: object, position: int) -> Any:
        """One row of the data, counting from 0."""
        source, model = self.open(X)
        used = (model.features[index].name for index in model.used_columns)
        rows = 0
        for batch in source.batches([name for name in used if name in source.schema.names]):
            if position < rows + batch.num_rows:
                return self.record(batch.slice(position - rows, 1)) if batch.num_columns else {}
            rows += batch.num_rows
        raise InputError(f"there is no row {position:,}: the data has {rows:,}, counted from 0")

    def open(self, X: object, wanted: Collection[str] = ()) -> tuple["Source", Model]:
        """The rows to score, and the model with its columns spelt as they are there."""
        from sqltree.matching.opening import open_scoring_data

        return open_scoring_data(
            as_records(X, self.model) or X, self.model, self.array_width, wanted
        )

    @contextmanager
    def rereadable(self, source: "Source", names: Sequence[str]) -> Iterator["Source"]:
        """The source or, if it is a stream, a copy of those of these columns that it has."""
        from sqltree.sources import spool
        from sqltree.sources.changes import unchanged

        if not source.is_single_pass:
            yield source
            return
        present = [
            n for n in map(name_matcher(source.schema.names), names) if n in source.schema.names
        ]
        with self.resources.scratch_directory() as directory, unchanged(source):
            yield spool(source, present or source.schema.names[:1], Path(directory))

    def engine(self, source: "Source") -> AbstractContextManager[Engine]:
        is_ensemble = self.model.method is not Method.TREE
        return open_engine(self.backend, self.resources, source, is_ensemble=is_ensemble)

    @contextmanager
    def _evaluator(
        self, X: object, y: object, sample_weight: object, by: object, threshold: Threshold | None
    ) -> Iterator[tuple[Evaluator, Field | None]]:
        from sqltree.matching.arguments import key_column
        from sqltree.matching.opening import open_evaluation_data

        rows = as_records(X, self.model) or X
        source, model, labels = open_evaluation_data(
            rows, y, sample_weight, self.model, self.array_width, [by]
        )
        if labels.weight is None:
            diagnostics.warn_of_unused_weights(model, source.fields)
        keys, field = labels.fields, None
        if by is not None:
            source, field = key_column(source, by, "by")
            keys[GROUP] = field
        with self.engine(source) as engine:
            scored = engine.relation(model, source, evaluated_outputs(model, threshold), keys)
            yield Evaluator(scored, model, labels, field, threshold), field


def whole_number(name: str, number: object, least: int, most: int) -> int:
    if not is_whole(number) or not least <= int(number) <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most:,}; got {number!r}")
    return int(number)
