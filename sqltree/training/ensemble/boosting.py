"""Gradient boosting: each round's trees take a Newton step from scores that stay in the engine."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import count

from sqltree.errors import InputError
from sqltree.expr.algebra import EXACT, Algebra, Layer, T, choose_by
from sqltree.model.tree import Node, Tree
from sqltree.parameters.settings import BoostingSettings
from sqltree.training.criteria import Newton
from sqltree.training.draws import DRAW, TAKEN, edge, redrawn
from sqltree.training.ensemble.aggregates import Aggregation
from sqltree.training.ensemble.boosted_rows import BoostedRows
from sqltree.training.ensemble.covers import add_covers
from sqltree.training.ensemble.early_stopping import has_stalled, hold_out, keep_every_class
from sqltree.training.ensemble.leaf_refit import LEAF, refitted
from sqltree.training.keys import HELD_OUT, Problem
from sqltree.training.monotonic import clipped
from sqltree.training.nodes import GrowingNode
from sqltree.training.objectives import make_objective
from sqltree.training.objectives.base import LOSS, gradient_name, score_name
from sqltree.training.progress import Progress
from sqltree.training.protocol import TREE, RowUpdate, StagedRows, TreeBatch, leaf_name
from sqltree.training.statistics import GRADIENT, OUTCOME, UNITS, GradientStatistics
from sqltree.training.tree.builder import GrownTree, TreeBuilder, update_groups

_HISTORY = ("train_loss", "validation_loss")
_AUTO_MIN_GAIN = 1.0  # times the noise; docs/performance.md has the experiment


class Booster:
    """Runs the rounds. Beside its codes, each staged row holds its scores, gradients and loss."""

    def __init__(self, staged: StagedRows, problem: Problem, settings: BoostingSettings) -> None:
        plan = staged.plan
        self._staged = staged
        self._samples = count()
        weighting, holds_out = plan.statistics.weighting, settings.n_iter_no_change is not None
        self._fixed = [OUTCOME, *[UNITS] * (not weighting.is_uniform), *[HELD_OUT] * holds_out]
        self._fixed += [DRAW] * (settings.subsample < 1)
        if problem.set_aside:
            columns = dict.fromkeys([*plan.statistics.staged_names, *self._fixed])
            keep_every_class(staged, plan.statistics, list(columns))
        elif holds_out and not problem.held_out:
            hold_out(staged, plan.statistics, settings.validation_fraction)
        self.rows = rows = BoostedRows(staged, plan.statistics, holds_out=holds_out)
        if rows.count * settings.subsample < 1:
            raise InputError(f"subsample takes less than one of the {rows.count:,} rows; raise it")
        typical_weight = rows.typical_weight()
        aggregation = Aggregation.of(rows, math.ldexp(typical_weight, weighting.exponent))
        if settings.min_samples_leaf == "auto":
            settings = replace(settings, min_samples_leaf=aggregation.leaf_rows)
        self.settings = settings
        self._builder = TreeBuilder(staged, settings, problem.features)
        self._objective = objective = make_objective(settings, rows)
        self.link, self.baselines = objective.link, objective.baselines
        self._columns = [*self._fixed, LOSS, *objective.constant_columns, *objective.kept_columns]
        self._columns += [
            n(i) for n in (score_name, gradient_name) for i in range(objective.scores)
        ]

        by_hessian = weighting
        if objective.hessian_bits:
            by_hessian = weighting.times(bits=objective.hessian_bits, exponent=objective.exponent)
        statistics = GradientStatistics.of(
            by_hessian, weighting, objective.exponent, objective.bits
        )
        self._needs_covers = bool(objective.hessian_bits) and not weighting.is_uniform
        self._row_weight = typical_weight / Fraction(aggregation.category_copies)
        if settings.l2_regularization == "auto":
            one_copy = math.ldexp(typical_weight, weighting.exponent) / aggregation.copies
            min_gain = _AUTO_MIN_GAIN * aggregation.category_copies / aggregation.copies
            criterion = Newton(one_copy * objective.auto_l2 * 2.0**-by_hessian.exponent, min_gain)
        else:
            criterion = Newton(settings.l2_regularization * 2.0**-by_hessian.exponent)
        codings = list(map(aggregation.adapt, plan.codings))
        self._plan = replace(plan, codings=codings, statistics=statistics, criterion=criterion)
        self._min_weight = objective.min_hessian * weighting.lightest * 2.0**-by_hessian.exponent

    def boost(self, progress: Progress) -> tuple[list[Tree], dict[str, tuple[float, ...]]]:
        """The trees, and the model's history. Early stopping ends both at the best round."""
        rounds, patience = self.settings.n_estimators, self.settings.n_iter_no_change
        self._start()
        trees: list[Tree] = []
        losses = [self._losses()]
        for done in range(rounds):
            progress(f"Round {done + 1} of {rounds}, {self._describe(losses[-1])}", done / rounds)
            trees += self._round()
            losses.append(self._losses())
            if patience and has_stalled([r[-1] for r in losses[1:]], patience, self.settings.tol):
                break
        if patience:
            rounds = min(range(1, len(losses)), key=lambda done: losses[done][-1])
        history = zip(_HISTORY, zip(*losses[1 : rounds + 1], strict=True), strict=False)
        return trees[: rounds * self._objective.scores], dict(history)

    def _round(self) -> list[Tree]:
        """All of a round's trees grow from the same sample and gradients."""
        scores, at_once = range(self._objective.scores), self._builder.trees_at_once
        sample = next(self._samples)
        trees: list[Tree] = []
        for first in scores[::at_once]:
            indices = scores[first : first + at_once]
            batch = TreeBatch(self._plan, len(indices), partial(self._sample, sample, indices))
            roots = self._builder.start_trees(batch, [f"{sample}.{index}" for index in indices])
            if not roots:
                return self._round()  # a sample of a tiny table may be empty
            if self._plan.smoothing or self._plan.criterion.min_gain:
                self._measure_noise(roots, indices)
            grown = self._builder.grow(self._plan, roots, self._min_weight)
            if self._objective.leaf_quantile is not None:
                return [self._step_to_quantiles(grown[0], self._objective.leaf_quantile, sample)]
            for run in update_groups(
                [GrownTree(root, self._with_steps(tree)) for root, tree in grown]
            ):
                trees += self._take_steps(run, first, len(trees) + len(run) == len(scores), sample)
        return trees

    def _take_steps(
        self, run: Sequence[GrownTree], first: int, ends_round: bool, sample: int
    ) -> list[Tree]:
        """Add the trees to the scores. The rows store their leaves if those must be weighed."""
        leaves = [f"{LEAF}{index}" for index in range(len(run))] if self._needs_covers else []

        def layers(a: Algebra[T]) -> Iterator[Layer[T]]:
            if leaves:
                yield {name: self._leaf_in_sample(sample, at, a) for at, name in enumerate(leaves)}
            yield from self._add_steps(run, first, ends_round, a)

        roots, trees = [root for root, _ in run], [tree for _, tree in run]
        self._staged.update_rows(RowUpdate(layers, [*self._columns, *leaves], roots))
        for index, name in enumerate(leaves):
            trees[index] = add_covers(self._staged, trees[index], name)
        return trees

    def _leaf_in_sample(self, sample: int, tree: int, a: Algebra[T]) -> T:
        """The row's leaf in a tree of the update, or -1 if the tree did not grow on the row."""
        leaf, is_taken = a.whole(a.column(leaf_name(tree))), self._is_taken(sample, a)
        return leaf if is_taken is None else a.where(is_taken, leaf, a.constant(-1))

    def _step_to_quantiles(self, grown: GrownTree, share: Fraction, sample: int) -> Tree:
        """The rows store their leaves, since finding the quantiles takes several passes."""

        def is_taken(a: Algebra[T]) -> T:
            condition = self._is_taken(sample, a)
            return a.column(LEAF) >= a.constant(0) if condition is None else condition

        def add_steps(a: Algebra[T]) -> Iterator[Layer[T]]:
            yield {leaf_name(0): a.column(LEAF)}
            yield from self._add_steps([GrownTree(grown.root, tree)], 0, True, a)

        self._staged.update_rows(
            RowUpdate(
                lambda a: [{LEAF: a.whole(a.column(leaf_name(0)))}],
                [*self._fixed, score_name(0), LEAF],
                [grown.root],
            )
        )
        tree = refitted(self._staged, grown.tree, share, is_taken)
        tree = clipped(tree, self._plan.directions)
        self._objective.note_quantiles(tree)
        tree = self._with_steps(tree)
        self._staged.update_rows(RowUpdate(add_steps, self._columns))
        return tree

    def _measure_noise(self, roots: Sequence[GrowingNode], indices: range) -> None:
        """If gradients were noise, a split would gain their sum of squares over the hessian."""
        squares = self.rows.mean_squares(list(map(gradient_name, indices)), self._objective.bits)
        mean_weight = Fraction(self.rows.totals.weight) / self.rows.count
        for root in roots:
            hessian = self._plan.statistics.side(EXACT, root.sums).weight / root.rows
            root.noise = float(squares[root.number] * mean_weight * self._row_weight / hessian)

    def _with_steps(self, tree: Tree) -> Tree:
        step, fall = self._objective.step, self._objective.loss_per_gain
        rate = self.settings.learning_rate
        nodes = (
            Node(
                n.rows,
                n.weight,
                (step(n.value[0], rate),),
                0.0,
                n.gain * fall,
                n.split,
                n.left,
                n.right,
            )
            for n in tree.nodes
        )
        return Tree(tuple(nodes))

    def _start(self) -> None:
        """Give every row the baseline scores, and then its first gradients.

        In one update Spark would write each constant out at every use, which a softmax multiplies.
        """
        objective = self._objective
        scores = map(score_name, range(objective.scores))
        kept = [*self._fixed, *scores, *objective.constant_columns]
        self._staged.update_rows(RowUpdate(objective.start, kept))
        self._staged.update_rows(RowUpdate(self._objective.layers, self._columns))

    def _add_steps(
        self, run: Sequence[GrownTree], first: int, ends_round: bool, a: Algebra[T]
    ) -> Iterator[Layer[T]]:
        layer = {}
        for index, (root, tree) in enumerate(run):
            steps = tuple(tree.nodes[leaf].value[0] for leaf in tree.leaves)
            name = score_name(first + root.number)
            layer[name] = a.column(name) + a.look_up(steps, a.column(leaf_name(index)))
        yield layer
        if ends_round:
            yield from self._objective.layers(a)

    def _sample(self, sample: int, indices: range, a: Algebra[T]) -> Iterator[Layer[T]]:
        """The rows of this round's sample, with the gradient and hessian of each tree's score."""
        if (is_taken := self._is_taken(sample, a)) is not None:
            yield {TAKEN: is_taken}
        gradients = [a.column(gradient_name(index)) for index in indices]
        yield {OUTCOME: choose_by(a, a.column(TREE), range(1, len(indices)), gradients)}
        layer = {GRADIENT: self.rows.weighted(a, a.column(OUTCOME))}
        if (hessian := self._objective.hessian(a, a.column(OUTCOME))) is not None:
            layer[UNITS] = self.rows.weighted(a, hessian)
        yield layer

    def _is_taken(self, sample: int, a: Algebra[T]) -> T | None:
        """The condition that a row is in a round's sample, or None if all are."""
        is_training, share = self.rows.is_training(a), self.settings.subsample
        if share == 1:
            return is_training
        is_drawn = redrawn(a, [sample], a.constant(0)) < a.constant(edge(share))
        return is_drawn if is_training is None else is_training & is_drawn

    def _losses(self) -> list[float]:
        """The mean loss of the training rows, and of any that are held out."""
        objective = self._objective
        return self.rows.means(lambda a: [], LOSS, objective.loss_exponent, objective.loss_bits)

    def _describe(self, losses: Sequence[float]) -> str:
        held_out = f", {losses[1]:.5g} held out" if len(losses) > 1 else ""
        return f"loss {losses[0]:.5g}{held_out}"
