"""What boosting settles before its first round: the held-out rows, the loss and the penalties."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

from sqltree.errors import InputError
from sqltree.parameters.settings import BoostingSettings
from sqltree.training.criteria import Newton
from sqltree.training.draws import DRAW
from sqltree.training.ensemble.aggregates import Aggregation, measure_aggregation
from sqltree.training.ensemble.boosted_rows import BoostedRows, measure_rows
from sqltree.training.ensemble.early_stopping import hold_out, keep_every_class
from sqltree.training.keys import EXPOSURE, HELD_OUT, Problem
from sqltree.training.objectives import make_objective
from sqltree.training.objectives.base import LOSS, Objective, gradient_name, score_name
from sqltree.training.plan import Plan
from sqltree.training.protocol import StagedRows
from sqltree.training.statistics import OUTCOME, UNITS, GradientStatistics
from sqltree.training.tree.grower import row_limits

_AUTO_MIN_GAIN = 1.0  # times the noise: a split must gain as much as one made at random would


@dataclass(frozen=True)
class BoostingPlan:
    settings: BoostingSettings
    """With a number in place of `min_samples_leaf="auto"`, and a number or None of samples."""
    rows: BoostedRows
    objective: Objective
    staged_plan: Plan
    """That of the staged rows, with the codings adapted to rows that each stand for many."""
    penalty: float
    """What is added to a leaf's hessian."""
    min_gain: float
    """The least gain of a split, as a multiple of the noise."""
    shrinkage_rows: float
    """The rows of a split that keeps half the change it makes, in a tree that explains nothing."""
    copies: float
    """How many independent observations a row stands for."""
    observation_weight: Fraction
    """The typical weight of one independent observation. Noise grows with it."""
    fixed_columns: tuple[str, ...]
    """The columns that the staged rows keep from before the first round."""
    needs_covers: bool
    """Whether neither a node's rows nor its weight, which sums hessians, is its sample weight."""
    repeats_column: str | None = None
    """In a weighted sample, the column that says how many of the table's rows each stands for."""

    @cached_property
    def tree_plan(self) -> Plan:
        """How each tree grows. It sums gradients, and its weights are hessians."""
        objective, weighting = self.objective, self.rows.statistics.weighting
        by_hessian = weighting
        if objective.hessian_bits:
            by_hessian = weighting.times(bits=objective.hessian_bits, exponent=objective.exponent)
        return replace(
            self.staged_plan,
            statistics=GradientStatistics.for_gradients(
                by_hessian, weighting, objective.exponent, objective.bits
            ),
            criterion=Newton(self.penalty * 2.0**-by_hessian.exponent, self.min_gain),
        )

    @property
    def min_leaf_weight(self) -> float:
        """In the units of `tree_plan`."""
        by_hessian = self.tree_plan.statistics.weighting
        return self.objective.min_hessian * by_hessian.lightest * 2.0**-by_hessian.exponent

    @property
    def score_columns(self) -> list[str]:
        return [score_name(index) for index in range(self.objective.scores)]

    @property
    def columns(self) -> list[str]:
        """All that a staged row holds beside its codes, between two rounds."""
        objective = self.objective
        return [
            *self.fixed_columns,
            LOSS,
            *objective.constant_columns,
            *objective.kept_columns,
            *self.score_columns,
            *(gradient_name(index) for index in range(objective.scores)),
        ]


def plan_boosting(staged: StagedRows, problem: Problem, settings: BoostingSettings) -> BoostingPlan:
    """Mark the rows that early stopping holds out, and measure the others in a few passes."""
    statistics = staged.plan.statistics
    weighting = statistics.weighting
    holds_out = settings.stops_early
    if holds_out and problem.set_aside:
        columns = list(statistics.staged_names)
        if takes_samples(settings, staged.plan):
            columns.append(DRAW)
        keep_every_class(staged, statistics, columns)
    elif holds_out and not problem.held_out:
        hold_out(staged, statistics, settings.validation_fraction)

    fixed_columns = _list_fixed_columns(staged.plan, settings)
    rows = measure_rows(staged, holds_out=holds_out)
    if rows.count * settings.share_of_rows < 1:
        raise InputError(f"subsample takes less than one of the {rows.count:,} rows; raise it")
    typical_units = rows.find_typical_weight()
    typical_weight = math.ldexp(typical_units, weighting.exponent)
    aggregation = measure_aggregation(rows, typical_weight)
    objective = make_objective(settings)
    is_shrunk = settings.l2_regularization == "auto" and objective.leaf_quantile is None
    if settings.min_samples_leaf == "auto":
        settings = replace(settings, min_samples_leaf=aggregation.leaf_rows(is_shrunk=is_shrunk))
    settings = replace(
        settings, max_samples=settings.sample_size(rows.count, staged.plan.categories)
    )
    _check_sample_can_split(settings, rows.count)
    if problem.init_model:
        objective.continue_from(problem.init_model)
    objective.adapt_to(rows)

    penalty, min_gain = _choose_penalties(settings, objective, aggregation, typical_weight)
    codings = [aggregation.adapt(coding) for coding in staged.plan.codings]
    observation_units = typical_units / Fraction(aggregation.category_copies)
    return BoostingPlan(
        settings,
        rows,
        objective,
        replace(staged.plan, codings=codings),
        penalty,
        min_gain,
        shrinkage_rows=aggregation.shrinkage_rows if is_shrunk else 0.0,
        copies=aggregation.category_copies,
        observation_weight=observation_units * Fraction(2) ** weighting.exponent,
        fixed_columns=fixed_columns,
        needs_covers=not weighting.is_uniform and objective.hessian_bits > 0,
    )


def takes_samples(settings: BoostingSettings, plan: Plan) -> bool:
    """Whether trees may grow on only some of the staged rows, which then need their `DRAW`."""
    size = settings.sample_size(plan.statistics.weighting.rows, plan.categories)
    return settings.share_of_rows < 1 or size is not None


def _check_sample_can_split(settings: BoostingSettings, rows: int) -> None:
    if not isinstance(settings.max_samples, int):
        return
    _, to_split = row_limits(settings, settings.max_samples)
    if settings.max_samples < to_split <= rows:
        raise InputError(
            f"max_samples takes {settings.max_samples:,} of the {rows:,} rows, and a split needs "
            f"{to_split:,}; raise it, or set it to None for every row"
        )


def _list_fixed_columns(plan: Plan, settings: BoostingSettings) -> tuple[str, ...]:
    statistics, columns = plan.statistics, [OUTCOME]
    if not statistics.weighting.is_uniform:
        columns.append(UNITS)
    if EXPOSURE in statistics.staged_names:
        columns.append(EXPOSURE)
    if settings.stops_early:
        columns.append(HELD_OUT)
    if takes_samples(settings, plan):
        columns.append(DRAW)
    if settings.n_estimators == "auto":  # a refit starts from the rows as they were staged
        columns += statistics.staged_names
    return tuple(dict.fromkeys(columns))


def _choose_penalties(
    settings: BoostingSettings,
    objective: Objective,
    aggregation: Aggregation,
    typical_weight: float,
) -> tuple[float, float]:
    """What is added to a leaf's hessian, and the least gain of a split as a multiple of noise."""
    if settings.l2_regularization != "auto":
        return settings.l2_regularization, 0.0
    weight_of_one_copy = typical_weight / aggregation.copies
    min_gain = _AUTO_MIN_GAIN * aggregation.category_copies / aggregation.copies
    return weight_of_one_copy * objective.auto_l2, min_gain
