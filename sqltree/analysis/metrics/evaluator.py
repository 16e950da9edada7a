"""Evaluates a model in the engine: first its totals, then its ranking, and a constant beside it.

The rows are scored once and, if they are needed again, stored as a few numbers each. Their totals
by leaf and label are few. For a classification tree they hold everything, also for every tree that
pruning could leave of it. An ensemble's rows have to be ranked too, and a regression's compared
with a constant.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, TypeAlias

from sqltree.analysis import probabilities
from sqltree.analysis.metrics import row_terms
from sqltree.analysis.metrics.classification import ClassTotals, sum_classes
from sqltree.analysis.metrics.losses import own_quantile
from sqltree.analysis.metrics.measures import Measures
from sqltree.analysis.metrics.ranking import CURVE_STEPS, TOP_CLASS, Resolution
from sqltree.analysis.metrics.regression import ResidualTotals, sum_residuals
from sqltree.analysis.metrics.row_terms import ACTUAL, RATE, ROW_WEIGHT
from sqltree.analysis.metrics.sorted_labels import sort_labels
from sqltree.analysis.metrics.ties import (
    COVERED,
    EVENTS,
    OTHERS,
    RANKING,
    SQUARES,
    VALUE,
    Rankings,
    rank_rows,
)
from sqltree.analysis.metrics.totals import GROUP_KEY, LABEL, LEAF, LeafTotals
from sqltree.errors import InputError
from sqltree.expr.algebra import Key
from sqltree.expr.relation import ROWS, Relation, overall, running, sums
from sqltree.model.classes import Threshold
from sqltree.model.columns import Field
from sqltree.model.model import Method, Model
from sqltree.parameters.limits import MAX_CLASSES
from sqltree.training.counted_rows import STATUS, Labels, RowStatus, is_counted

ModelTotals: TypeAlias = ClassTotals | ResidualTotals
_TotalsByGroup: TypeAlias = Mapping[Key | None, Sequence[LeafTotals]]
_MeasuresByGroup: TypeAlias = dict[Key | None, Measures]

MAX_GROUPS = 1_000
MAX_LABELS = 2 * MAX_CLASSES
_MAX_CURVES = 50  # a chart of more classes' curves could not be read
_BEST_CONSTANT = "best"


@dataclass(frozen=True)
class Evaluator:
    """Methods take the index of the class of interest as `label`, or None if there is none."""

    rows: Relation
    """With the columns that `keep_row_terms` gives."""
    model: Model
    labels: Labels
    by: Field | None
    """The column for each of whose values the rows are measured separately too."""
    threshold: Threshold | None

    def compute_totals(self) -> ModelTotals:
        """From one pass over the rows."""
        (parts,) = self._sum_counted_rows(self.rows).values()
        if not self.model.is_classifier:
            return sum_residuals(self.model, self.labels, parts)
        labels = sort_labels(self.model, self.labels.target, parts)
        return sum_classes(self.model, labels, parts, self.threshold)

    def measure(self, label: int | None, bands: int) -> Measures:
        is_classification_tree = self.model.is_classifier and self.model.method is Method.TREE
        needs_one_pass = is_classification_tree and not self.by
        rows = self.rows if needs_one_pass else self.rows.stored()
        if self.by:
            _check_group_count(rows, self.by)
        groups = self._sum_counted_rows(rows)
        rows = rows.filter(is_counted(rows.a))

        has_curves = label is not None or len(self.model.target.classes) <= _MAX_CURVES
        whole = self._measure_groups(
            rows.with_columns({GROUP_KEY: rows.a.constant(0)}),
            {0: list(chain(*groups.values()))},
            label,
            Resolution(bands, steps=CURVE_STEPS if has_curves else 1),
        )[0]
        if not self.by:
            return whole
        by_group = self._measure_groups(rows, groups, label, Resolution(bands, steps=1))
        return replace(whole, groups=by_group)

    def _measure_groups(
        self, rows: Relation, groups: _TotalsByGroup, label: int | None, resolution: Resolution
    ) -> _MeasuresByGroup:
        if self.model.is_classifier:
            return self._measure_classifier(rows, groups, label, resolution)
        return self._measure_regressor(rows, groups, resolution)

    def _measure_classifier(
        self, rows: Relation, groups: _TotalsByGroup, label: int | None, resolution: Resolution
    ) -> _MeasuresByGroup:
        labels = sort_labels(self.model, self.labels.target, chain(*groups.values()))
        is_tree = self.model.method is Method.TREE
        ranked = {} if is_tree else _rank_classes(rows, self.model, label, resolution)
        measures = {}
        for group, parts in groups.items():
            totals = sum_classes(self.model, labels, parts, self.threshold)
            rankings = totals.leaves.rank(label, resolution) if totals.leaves else ranked[group]
            banded = rankings[TOP_CLASS if label is None else label]
            measures[group] = Measures(
                rows=totals.rows,
                metrics=totals.metrics(label, rankings),
                baseline=totals.baseline(label),
                ranking=banded,
                has_gains=banded.whole.events > 0,
                by_label=totals.rankings_by_label(label, rankings),
            )
        return measures

    def _measure_regressor(
        self, rows: Relation, groups: _TotalsByGroup, resolution: Resolution
    ) -> _MeasuresByGroup:
        a, model = rows.a, self.model
        # First, since it refuses values that the engine might fail to rank.
        totals = {key: sum_residuals(model, self.labels, parts) for key, parts in groups.items()}
        weight = a.column(ROW_WEIGHT)
        exposure, residual = row_terms.exposure(a, model), row_terms.residual(a, model)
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
        of_constant = self._sum_rows(_predict_constant(rows, model))[RowStatus.COUNTED]
        measures = {}
        for group, errors in totals.items():
            ranking = ranked[group][0]
            measures[group] = Measures(
                rows=errors.rows,
                metrics=errors.metrics(ranking),
                baseline=errors.baseline(of_constant[group]),
                ranking=ranking,
                has_gains=errors.min_target >= 0 and ranking.whole.events > 0,
                unit="rows" if model.exposure is None else "exposure",
                quantile=errors.quantile,
                exact_share=errors.exact_share,
            )
        return measures

    def _sum_rows(self, rows: Relation) -> dict[int, dict[Key | None, list[LeafTotals]]]:
        """By status and group. Fetching stops where there must be too many labels."""
        max_leaves = len(self.model.trees[0].leaves) + len(self.model.target.classes)
        max_groups = MAX_GROUPS + 1 if self.by else 1
        limit = len(RowStatus) * max_groups * max_leaves * (MAX_LABELS + 1)
        layers, aggregates = row_terms.addends(rows.a, self.model)
        summed = rows.with_columns(*layers).grouped([STATUS, GROUP_KEY, LEAF, LABEL], aggregates)
        totals: dict[int, dict[Key | None, list[LeafTotals]]]
        totals = defaultdict(lambda: defaultdict(list))
        for row in summed.fetch(limit + 1):
            status, group, count = row.pop(STATUS), row.pop(GROUP_KEY), row.pop(ROWS)
            totals[status][group].append(LeafTotals(rows=count, **row))
        return totals

    def _sum_counted_rows(self, rows: Relation) -> _TotalsByGroup:
        """The rows that do not count are refused or warned of, as in a fit."""
        by_status = self._sum_rows(rows)
        labels: set[Key | None] = set()
        counts: Counter[int] = Counter()
        for status, groups in by_status.items():
            for part in chain(*groups.values()):
                labels.add(part.label)
                counts[status] += part.rows
        if len(labels - {None}) > MAX_LABELS:
            raise InputError(
                f"{self.labels.subject} has more than {MAX_LABELS:,} distinct values, so it "
                "cannot hold the labels of this classifier; name the column that does"
            )
        self.labels.check_rows(counts)
        return by_status[RowStatus.COUNTED]


def _check_group_count(rows: Relation, by: Field) -> None:
    groups = rows.filter(is_counted(rows.a)).grouped([GROUP_KEY], {})
    if len(groups.fetch(MAX_GROUPS + 1)) > MAX_GROUPS:
        raise InputError(
            f"by {by.name!r} has more than {MAX_GROUPS:,} distinct values, the most groups "
            "that an evaluation takes; round or band it first"
        )


def _rank_classes(
    rows: Relation, model: Model, label: int | None, resolution: Resolution
) -> Rankings:
    """An ensemble's ranking of the label or, without one, of every class and of `TOP_CLASS`."""
    a = rows.a
    index = a.column(LEAF) if label is None else a.constant(label)  # `LEAF` is the predicted class
    layer = {
        RANKING: a.constant(TOP_CLASS if label is None else label),
        VALUE: probabilities.probability_of(a, model, index),
    }
    banded = _rank_one_against_rest(rows.with_columns(layer), index, resolution)
    if label is not None:
        return banded

    rows = probabilities.for_each_class(rows, model, [GROUP_KEY, ACTUAL, ROW_WEIGHT])
    index = a.column(probabilities.CLASS)
    rows = rows.with_columns({RANKING: index, VALUE: a.column(probabilities.PROBABILITY)})
    by_class = _rank_one_against_rest(rows, index, replace(resolution, bands=1))
    return {group: by_class[group] | banded[group] for group in banded}


def _rank_one_against_rest(rows: Relation, index: Any, resolution: Resolution) -> Rankings:
    """The events are the rows whose true class is the term `index`."""
    a = rows.a
    is_event = a.column(ACTUAL) == index
    weight, zero = a.column(ROW_WEIGHT), a.constant(0.0)
    sides = {EVENTS: a.where(is_event, weight, zero), OTHERS: a.where(is_event, zero, weight)}
    return rank_rows(rows.with_columns(sides), resolution, is_regression=False)


def _predict_constant(rows: Relation, model: Model) -> Relation:
    """Replace each prediction by its group's best constant: its mean, rate or quantile."""
    a = rows.a
    quantile = own_quantile(model)
    if quantile is None:
        best = rows.grouped([GROUP_KEY], sums(a, EVENTS, OTHERS))
        best = best.with_columns({_BEST_CONSTANT: a.column(EVENTS) / a.column(OTHERS)})
    else:
        targets = rows.grouped([GROUP_KEY, ACTUAL], sums(a, ROW_WEIGHT))
        targets = targets.accumulated([GROUP_KEY], ACTUAL, [ROW_WEIGHT])
        # A little less, so that a sum which is exactly enough is so on every engine.
        enough = a.column(overall(ROW_WEIGHT)) * a.constant(quantile * (1 - 1e-12))
        targets = targets.filter(a.column(running(ROW_WEIGHT)) >= enough)
        best = targets.grouped([GROUP_KEY], {_BEST_CONSTANT: ("min", a.column(ACTUAL))})
    rows = rows.joined(best.select(GROUP_KEY, _BEST_CONSTANT), [GROUP_KEY])
    return rows.with_columns({RATE: a.column(_BEST_CONSTANT), LEAF: a.constant(0)})
