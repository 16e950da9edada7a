"""Evaluates a model in the engine: first its totals, then its ranking, and a constant beside it.

The rows are scored once and, if they are needed again, stored as a few numbers each. Their totals
by leaf and label are few. For a classification tree they hold everything, also for every tree that
pruning could leave of it. An ensemble's rows have to be ranked too, and a regression's compared
with a constant.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, TypeAlias

from sqltree.analysis import probabilities
from sqltree.analysis.evaluation import row_terms
from sqltree.analysis.evaluation.classification import (
    TOP,
    ClassTotals,
    SortedLabels,
    TreeClassTotals,
    sorted_labels,
)
from sqltree.analysis.evaluation.losses import own_quantile
from sqltree.analysis.evaluation.ranking import (
    COVERED,
    CURVE_STEPS,
    EVENTS,
    OTHERS,
    RANKING,
    SQUARES,
    VALUE,
    Ranking,
    Rankings,
    Resolution,
    rank_rows,
)
from sqltree.analysis.evaluation.regression import ResidualTotals, TreeResidualTotals
from sqltree.analysis.evaluation.row_terms import ACTUAL, RATE
from sqltree.analysis.evaluation.totals import GROUP, LABEL, LEAF, MAX_LABELS, LeafTotals
from sqltree.errors import InputError
from sqltree.expr.algebra import Key, Layer
from sqltree.expr.relation import ROWS, Relation, overall, running, sums
from sqltree.model.classes import Threshold
from sqltree.model.columns import Field
from sqltree.model.model import Method, Model
from sqltree.training.counted_rows import STATUS, Labels, RowStatus, is_counted

TreeTotals: TypeAlias = TreeClassTotals | TreeResidualTotals
ModelTotals: TypeAlias = ClassTotals | ResidualTotals
_Groups: TypeAlias = Mapping[Key | None, Sequence[LeafTotals]]

MAX_GROUPS = 1_000
_MAX_CURVES = 50


@dataclass(frozen=True)
class Measures:
    """An evaluation's numbers."""

    rows: int
    metrics: dict[str, Any]
    baseline: dict[str, Any]
    ranking: Ranking
    """The one from which the bands come: of the class of interest, or else of `TOP`."""
    has_gains: bool
    """Whether the events can be shared out: there are some, and no target is negative."""
    by_label: Mapping[object, Ranking] = field(default_factory=dict)
    """For each label that the metrics are about."""
    unit: str = "rows"
    """What a band holds an equal share of."""
    quantile: float | None = None
    """The quantile that the model predicts, if it does not predict the mean."""
    exact_share: float = 0.0
    """The share of the targets that equal a quantile's prediction."""
    groups: Mapping[Key | None, "Measures"] | None = None


class Evaluator:
    def __init__(
        self,
        rows: Relation,
        model: Model,
        labels: Labels,
        by: Field | None,
        threshold: Threshold | None,
    ) -> None:
        """`rows` have the `evaluated_outputs`, the keys of the labels and, with `by`, `GROUP`."""
        self._model, self._labels, self._by, self._threshold = model, labels, by, threshold
        if model.is_classifier and model.method is not Method.TREE:
            rows = probabilities.with_scores(rows, model)
        terms = row_terms.row_terms(rows.a, model, labels)
        terms[GROUP] = rows.a.column(GROUP) if by else rows.a.constant(0)
        self._rows = rows.with_columns(terms).select(*terms)

    def totals(self) -> ModelTotals:
        """From one pass over the rows."""
        (leaves,) = self._checked_totals(self._rows).values()
        if not self._model.is_classifier:
            return self._residuals(leaves)
        return self._classes(sorted_labels(self._model, self._labels, leaves), leaves)

    def measures(self, label: int | None, bands: int) -> Measures:
        """`label` is the index of the class of interest, if there is one."""
        model, rows = self._model, self._rows
        if self._by or model.method is not Method.TREE or not model.is_classifier:
            rows = rows.stored()
        if self._by:
            self._check_groups(rows, self._by)
        groups = self._checked_totals(rows)
        everything = list(chain(*groups.values()))
        rows = rows.filter(is_counted(rows.a))
        steps = CURVE_STEPS if label is not None or len(model.target.classes) <= _MAX_CURVES else 1
        together = rows.with_columns({GROUP: rows.a.constant(0)})
        whole = self._measured(together, {0: everything}, label, Resolution(bands, steps))[0]
        if not self._by:
            return whole
        return replace(whole, groups=self._measured(rows, groups, label, Resolution(bands, 1)))

    def _measured(
        self, rows: Relation, groups: _Groups, label: int | None, resolution: Resolution
    ) -> dict[Key | None, Measures]:
        if not self._model.is_classifier:
            errors = {group: self._residuals(leaves) for group, leaves in groups.items()}
            return self._of_regressor(rows, errors, resolution)
        labels = sorted_labels(self._model, self._labels, list(chain(*groups.values())))
        totals = {group: self._classes(labels, leaves) for group, leaves in groups.items()}
        return self._of_classifier(rows, totals, label, resolution)

    def _of_classifier(
        self,
        rows: Relation,
        groups: Mapping[Key | None, ClassTotals],
        label: int | None,
        resolution: Resolution,
    ) -> dict[Key | None, Measures]:
        is_tree = self._model.method is Method.TREE
        ranked = {} if is_tree else self._rank_classes(rows, label, resolution)
        found = {}
        for group, totals in groups.items():
            if isinstance(totals, TreeClassTotals):
                ranked[group] = totals.rankings(label, resolution)
            rankings = ranked[group]
            banded = rankings[TOP if label is None else label]
            found[group] = Measures(
                totals.rows,
                totals.metrics(label, rankings),
                totals.baseline(label),
                banded,
                banded.whole.events > 0,
                totals.by_label(label, rankings),
            )
        return found

    def _rank_classes(self, rows: Relation, label: int | None, resolution: Resolution) -> Rankings:
        """An ensemble's ranking of the label or, without one, of every class and of `TOP`."""
        a, model = rows.a, self._model

        def rank(rows: Relation, index: Any, layer: Layer[Any], resolution: Resolution) -> Rankings:
            is_event, weight, zero = a.column(ACTUAL) == index, a.column("weight"), a.constant(0.0)
            sides = {
                EVENTS: a.where(is_event, weight, zero),
                OTHERS: a.where(is_event, zero, weight),
            }
            return rank_rows(rows.with_columns(layer, sides), resolution, is_regression=False)

        index = a.column(LEAF) if label is None else a.constant(label)
        layer = {
            RANKING: a.constant(TOP if label is None else label),
            VALUE: probabilities.probability_of(a, model, index),
        }
        banded = rank(rows, index, layer, resolution)
        if label is not None:
            return banded
        rows = probabilities.for_each_class(rows, model, [GROUP, ACTUAL, "weight"])
        index = a.column(probabilities.CLASS)
        layer = {RANKING: index, VALUE: a.column(probabilities.PROBABILITY)}
        each = rank(rows, index, layer, Resolution(1, resolution.steps))
        return {group: each[group] | banded[group] for group in banded}

    def _of_regressor(
        self, rows: Relation, groups: Mapping[Key | None, ResidualTotals], resolution: Resolution
    ) -> dict[Key | None, Measures]:
        a, model = rows.a, self._model
        weight, exposure = a.column("weight"), row_terms.exposure(a, model)
        residual = row_terms.residual(a, model)
        rows = rows.with_columns(
            {
                RANKING: a.constant(0),
                VALUE: a.column(RATE),
                EVENTS: weight * a.column(ACTUAL),
                OTHERS: weight * exposure,
                SQUARES: weight * residual * residual / exposure,
                COVERED: row_terms.covered_weight(a),
            }
        )
        ranked = rank_rows(rows, resolution, is_regression=True)
        constant = {RATE: a.column("best"), LEAF: a.constant(0)}
        constants = self._sums(rows.joined(self._constants(rows), [GROUP]).with_columns(constant))
        return {
            group: Measures(
                totals.rows,
                totals.metrics(ranked[group][0]),
                totals.baseline(constants[RowStatus.COUNTED][group]),
                ranked[group][0],
                totals.lowest >= 0 and ranked[group][0].whole.events > 0,
                unit="rows" if model.exposure is None else "exposure",
                quantile=own_quantile(model),
                exact_share=totals.exact_share,
            )
            for group, totals in groups.items()
        }

    def _constants(self, rows: Relation) -> Relation:
        """The best constant for each group: its mean, its rate, or the model's quantile of it."""
        a = rows.a
        if (quantile := own_quantile(self._model)) is None:
            rows = rows.grouped([GROUP], sums(a, EVENTS, OTHERS))
            rows = rows.with_columns({"best": a.column(EVENTS) / a.column(OTHERS)})
        else:
            rows = rows.grouped([GROUP, ACTUAL], sums(a, "weight"))
            rows = rows.accumulated([GROUP], ACTUAL, ["weight"])
            enough = a.column(overall("weight")) * a.constant(quantile * (1 - 1e-12))
            rows = rows.filter(a.column(running("weight")) >= enough)
            rows = rows.grouped([GROUP], {"best": ("min", a.column(ACTUAL))})
        return rows.select(GROUP, "best")

    def _sums(self, rows: Relation) -> dict[int, dict[Key | None, list[LeafTotals]]]:
        """By status and group. Fetching stops where there must be too many labels."""
        model = self._model
        layers, aggregates = row_terms.addends(rows.a, model)
        leaves = len(model.trees[0].leaves) + len(model.target.classes)
        limit = len(RowStatus) * leaves * (MAX_LABELS + 1) * (MAX_GROUPS + 1 if self._by else 1)
        summed = rows.with_columns(*layers).grouped([STATUS, GROUP, LEAF, LABEL], aggregates)
        found: dict[int, dict[Key | None, list[LeafTotals]]]
        found = defaultdict(lambda: defaultdict(list))
        for row in summed.fetch(limit + 1):
            found[row.pop(STATUS)][row.pop(GROUP)].append(LeafTotals(rows=row.pop(ROWS), **row))
        return found

    def _checked_totals(self, rows: Relation) -> _Groups:
        """Those of the rows that count. The others are reported as a fit reports them."""
        by_status = self._sums(rows)
        labels: set[Key | None] = set()
        counts: Counter[int] = Counter()
        for status, groups in by_status.items():
            for leaves in groups.values():
                labels.update(leaf.label for leaf in leaves)
                counts[status] += sum(leaf.rows for leaf in leaves)
        if len(labels - {None}) > MAX_LABELS:
            raise InputError(
                f"{self._labels.subject} has more than {MAX_LABELS:,} distinct values, so it "
                "cannot hold the labels of this classifier; name the column that does"
            )
        self._labels.check_rows(counts)
        return by_status[RowStatus.COUNTED]

    def _check_groups(self, rows: Relation, by: Field) -> None:
        groups = rows.filter(is_counted(rows.a)).grouped([GROUP], {})
        if len(groups.fetch(MAX_GROUPS + 1)) > MAX_GROUPS:
            raise InputError(
                f"by {by.name!r} has more than {MAX_GROUPS:,} distinct values, the most groups "
                "that an evaluation takes; round or band it first"
            )

    def _classes(self, labels: SortedLabels, leaves: Sequence[LeafTotals]) -> ClassTotals:
        kind = TreeClassTotals if self._model.method is Method.TREE else ClassTotals
        return kind(self._model, labels, leaves, self._threshold)

    def _residuals(self, leaves: Sequence[LeafTotals]) -> ResidualTotals:
        kind = TreeResidualTotals if self._model.method is Method.TREE else ResidualTotals
        return kind(self._model, self._labels, leaves)
