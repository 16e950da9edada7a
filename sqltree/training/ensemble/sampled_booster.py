"""Boosting a large table on fresh weighted samples.

The fit alternates. One update adds the new trees to every row's scores, and a sample is drawn by
the rows' gradients. A `Booster` then runs about `1 / learning_rate` rounds on that sample alone.
In so many rounds the scores take one whole step, after which the sample is stale.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import count

from sqltree.expr.algebra import Algebra, Layer, Layers, T
from sqltree.training.draws import DRAW, PRIME, TAKEN, redraw
from sqltree.training.ensemble.boosted_rows import measure_rows
from sqltree.training.ensemble.booster import Booster, Losses, add_steps, update_by_trees
from sqltree.training.ensemble.boosting_plan import BoostingPlan
from sqltree.training.ensemble.signal import Signal
from sqltree.training.ensemble.strata import (
    REPEAT_BITS,
    STRATUM,
    assign_strata,
    choose_repeats,
    count_strata,
)
from sqltree.training.protocol import RowUpdate, StagedRows
from sqltree.training.statistics import UNITS
from sqltree.training.tree.builder import GrownTree, TreeBuilder, group_for_updates

_REPEATS = "repeats"
# A small node of a sample has the noise of the draw too, which all the sample's rounds would fit.
_SHRUNK_SHARE = 0.004


class SampledBooster:
    """Has the methods of a `Booster`. Its training loss is an estimate, from the sample."""

    _booster: Booster
    _sample: StagedRows

    def __init__(
        self, table: StagedRows, plan: BoostingPlan, builder: TreeBuilder, first_sample: int
    ) -> None:
        self._table = table
        self._plan = plan
        self._builder = builder
        self._objective = plan.objective
        self._weighting = plan.rows.statistics.weighting
        self._first_sample = first_sample
        self._new_trees: list[GrownTree] = []
        """Those that the sample's scores include, and the table's do not yet."""
        self._state = [*plan.score_columns, *self._objective.constant_columns]

    def start(self) -> None:
        kept = [*self._plan.fixed_columns, *self._state]
        self._table.update_rows(RowUpdate(self._objective.start, kept))
        self._table.update_rows(RowUpdate(self._assign_strata, [*kept, STRATUM]))
        self._take_sample(self._first_sample)

    def measure_signal(self) -> list[Signal]:
        return self._booster.measure_signal()

    def grow_round(self, rate: float) -> list[GrownTree]:
        rounds_per_sample = math.floor(1 / rate + 1e-9)
        if len(self._new_trees) == rounds_per_sample * self._objective.scores:
            self._sample.close()
            self._add_new_trees()
            self._take_sample(self._booster.next_sample)
        trees = self._booster.grow_round(rate)
        self._new_trees += trees
        return trees

    def measure_losses(self) -> Losses:
        return self._booster.measure_losses()

    def measure_ranking(self, label: int) -> float:
        return self._booster.measure_ranking(label)

    def close(self) -> None:
        self._sample.close()

    def _add_new_trees(self) -> None:
        """Bring the table's scores up to date, and with them its strata."""
        columns = [*self._plan.fixed_columns, *self._state, STRATUM]
        scores = [index % self._objective.scores for index in range(len(self._new_trees))]
        for group in group_for_updates(self._new_trees):
            own_scores, scores = scores[: len(group)], scores[len(group) :]
            layers = partial(self._add_steps, own_scores, not scores)
            self._table.update_rows(update_by_trees(layers, columns, group))
        self._new_trees = []

    def _add_steps(self, scores: Sequence[int], is_last: bool, a: Algebra[T]) -> Iterator[Layer[T]]:
        yield add_steps(a, scores)
        if is_last:
            yield from self._assign_strata(a)

    def _assign_strata(self, a: Algebra[T]) -> Iterator[Layer[T]]:
        yield from self._objective.layers(a)
        is_training = self._plan.rows.is_training(a)
        yield from assign_strata(a, self._objective, self._weighting, is_training)

    def _take_sample(self, first_round: int) -> None:
        """Copy a sample of the training rows, and all that are held out, for a new booster."""
        plan, wanted = self._plan, self._plan.settings.max_samples
        assert isinstance(wanted, int)
        repeats = choose_repeats(count_strata(self._table), wanted)
        draw, rows = self._draw_rows(repeats, first_round)
        weighting = self._weighting.times(
            bits=int(max(repeats)).bit_length(), exponent=-REPEAT_BITS
        )
        statistics = replace(plan.rows.statistics, weighting=replace(weighting, rows=rows))

        # Without weights of their own, the rows' weights are their repeats.
        repeats_column = UNITS if self._weighting.is_uniform else _REPEATS
        fixed = dict.fromkeys([*plan.fixed_columns, UNITS, repeats_column])
        if plan.settings.share_of_rows == 1:
            del fixed[DRAW]
        staged_plan = replace(self._table.plan, statistics=statistics)
        self._sample = self._table.take_rows(draw, [*fixed, *self._state], staged_plan)

        sample_plan = replace(
            plan,
            rows=measure_rows(self._sample, holds_out=plan.settings.stops_early),
            fixed_columns=tuple(fixed),
            repeats_column=repeats_column,
            shrinkage_rows=plan.shrinkage_rows and max(plan.shrinkage_rows, wanted * _SHRUNK_SHARE),
        )
        self._sample.update_rows(RowUpdate(self._objective.layers, sample_plan.columns))
        self._builder.move_to(self._sample)
        self._booster = Booster(self._sample, sample_plan, self._builder, first_round)

    def _draw_rows(self, repeats: Sequence[float], first_round: int) -> tuple[Layers, int]:
        """Layers that take a new sample and weight its rows, and how many rows they take."""
        attempts = count()
        while True:
            draw = partial(self._draw, repeats, f"weighted {first_round}.{next(attempts)}")
            rows, training_rows = self._table.sum_rows(partial(_count_taken, draw))
            if training_rows:  # a sample of a tiny table may be empty
                return draw, rows

    def _draw(self, repeats: Sequence[float], name: str, a: Algebra[T]) -> Iterator[Layer[T]]:
        yield {_REPEATS: a.look_up(repeats, a.column(STRATUM) + a.constant(1))}
        weight, draw = a.column(_REPEATS), a.real(redraw(a, [name], a.constant(0)))
        is_taken = draw * weight < a.constant(float(PRIME << REPEAT_BITS))
        yield {TAKEN: is_taken, UNITS: self._plan.rows.weigh(a, weight)}


def _count_taken(draw: Layers, a: Algebra[T]) -> Iterator[Layer[T]]:
    yield from draw(a)
    is_taken, is_training = a.column(TAKEN), a.column(STRATUM) >= a.constant(0)
    yield {"all_rows": a.one_if(is_taken), "training_rows": a.one_if(is_taken & is_training)}
