"""One round of boosting: its trees take a Newton step from scores that stay in the engine."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import partial
from typing import NamedTuple

from sqltree.expr.algebra import EXACT, Algebra, Formula, Layer, Layers, Repeated, T, choose_by
from sqltree.model.tree import Node, Tree
from sqltree.training.draws import TAKEN, draw_threshold, redraw
from sqltree.training.ensemble.boosting_plan import BoostingPlan
from sqltree.training.ensemble.covers import add_covers, estimate_rows
from sqltree.training.ensemble.held_out_ranking import measure_ranking
from sqltree.training.ensemble.leaf_refit import LEAF, refit_leaves
from sqltree.training.ensemble.signal import Signal, measure_signal, shrink_steps
from sqltree.training.ensemble.strata import REPEAT_BITS
from sqltree.training.monotonic import make_monotonic
from sqltree.training.nodes import GrowingNode
from sqltree.training.objectives.base import LOSS, gradient_name, score_name
from sqltree.training.protocol import TREE, RowUpdate, StagedRows, TreeBatch, leaf_name, step_name
from sqltree.training.statistics import GRADIENT, OUTCOME, UNITS
from sqltree.training.tree.builder import GrownTree, TreeBuilder, group_for_updates


class Losses(NamedTuple):
    """The mean loss of the training rows, and of any that are held out."""

    training: float
    held_out: float | None = None

    def __str__(self) -> str:
        held_out = "" if self.held_out is None else f", {self.held_out:.5g} held out"
        return f"loss {self.training:.5g}{held_out}"


class Booster:
    """Grows rounds of trees, and keeps each staged row's scores, gradients and loss up to date.

    A `sample` is the number that seeds one round's draws of rows and of features.
    """

    def __init__(
        self, staged: StagedRows, plan: BoostingPlan, builder: TreeBuilder, first_sample: int = 0
    ) -> None:
        self._staged = staged
        self._plan = plan
        self._builder = builder
        self._objective = plan.objective
        self._rows = plan.rows
        self.next_sample = first_sample

    def start(self) -> None:
        """Give every row the baseline scores, and then its first gradients.

        In one update Spark would write each constant out at every use, which a softmax multiplies.
        """
        plan, objective = self._plan, self._objective
        kept = [*plan.fixed_columns, *plan.score_columns, *objective.constant_columns]
        self._staged.update_rows(RowUpdate(objective.start, kept))
        self._staged.update_rows(RowUpdate(objective.layers, plan.columns))

    def measure_signal(self) -> list[Signal]:
        """Grow the next round's trees only to see what each explains."""
        signals: list[Signal] = []
        sample = self.next_sample
        while not signals:
            for scores in self._batch_scores():
                for root, _ in self._grow_batch(sample, scores, needs_noise=True):
                    signals.append(measure_signal(root, self._plan.copies))
            sample += 1
        return signals

    def grow_round(self, rate: float) -> list[GrownTree]:
        """Grow a tree for each score, all from the same gradients, and add them to the scores."""
        trees: list[GrownTree] = []
        while not trees:  # a sample of a tiny table may be empty, and then the next is tried
            trees = self._grow_on_sample(self.next_sample, rate)
            self.next_sample += 1
        if not self._plan.repeats_column:  # or the whole table has yet to be routed through them
            for grown in trees:
                grown.root.discard()
        return trees

    def measure_losses(self) -> Losses:
        objective = self._objective
        return Losses(*self._rows.means(LOSS, objective.loss_exponent, objective.loss_bits))

    def measure_ranking(self, label: int) -> float:
        return measure_ranking(self._staged, self._plan.settings.scoring, label)

    def close(self) -> None:
        """It made no rows of its own."""

    def _batch_scores(self) -> list[range]:
        """The scores whose trees grow together."""
        scores, at_once = range(self._objective.scores), self._builder.trees_at_once
        return [scores[first : first + at_once] for first in range(0, len(scores), at_once)]

    def _grow_on_sample(self, sample: int, rate: float) -> list[GrownTree]:
        plan, scores = self._plan, range(self._objective.scores)
        needs_noise = bool(plan.tree_plan.smoothing or plan.min_gain or plan.shrinkage_rows)
        trees: list[GrownTree] = []
        for batch in self._batch_scores():
            grown = self._grow_batch(sample, batch, needs_noise=needs_noise)
            if not grown:
                return []
            if (share := self._objective.leaf_quantile) is not None:  # such a loss has one score
                return [self._step_to_quantiles(grown[0], share, sample, rate)]
            stepped = [self._step_by_newton(each, rate) for each in grown]
            for group in group_for_updates(stepped):
                trees += self._take_steps(group, scores[len(trees) :][: len(group)], sample)
        return trees

    def _grow_batch(self, sample: int, scores: range, *, needs_noise: bool) -> list[GrownTree]:
        """For each of these scores a tree of Newton steps, unless the sample is empty."""
        tree_plan = self._plan.tree_plan
        layers = self._repeat(partial(self._sample_layers, sample, scores), "sample", scores)
        batch = TreeBatch(tree_plan, len(scores), layers)
        roots = self._builder.start_trees(batch, [f"{sample}.{score}" for score in scores])
        if roots and needs_noise:
            self._measure_noise(roots, scores)
        return self._builder.grow(tree_plan, roots, self._plan.min_leaf_weight)

    def _measure_noise(self, roots: Sequence[GrowingNode], scores: range) -> None:
        """If gradients were noise, a split would gain their sum of squares over the hessian."""
        rows, statistics = self._rows, self._plan.tree_plan.statistics
        # A sampled row's gradient counts as often as it is repeated, and so does its noise.
        gradients, repeats = list(map(gradient_name, scores)), self._plan.repeats_column
        squares = rows.mean_squares(gradients, self._objective.bits, repeats)
        mean_weight = Fraction(rows.totals.weight) / rows.count
        unit = Fraction(2) ** rows.statistics.weighting.exponent
        observation_units = self._plan.observation_weight / unit
        if repeats:
            observation_units /= 2**REPEAT_BITS
        for root in roots:
            mean_hessian = statistics.side(EXACT, root.sums).weight / root.rows
            weighted_square = squares[root.number] * mean_weight * observation_units
            root.noise = float(weighted_square / mean_hessian)

    def _step_by_newton(self, grown: GrownTree, rate: float) -> GrownTree:
        """Shrink the steps by what the tree leaves unexplained, so that an exact fit stays so."""
        plan, (root, tree) = self._plan, grown
        rows = plan.shrinkage_rows
        if rows:
            rows *= round(1 - measure_signal(root, plan.copies).explained, 2)
        tree = self._scale_steps(tree, shrink_steps(tree, rows), rate)
        return GrownTree(root, make_monotonic(tree, plan.tree_plan.directions))

    def _scale_steps(self, tree: Tree, steps: Sequence[float], rate: float) -> Tree:
        """The tree as the model holds it: values are what a score gains, and gains are in loss."""
        objective, nodes = self._objective, []
        # `dataclasses.replace` would slow a small fit down.
        for node, step in zip(tree.nodes, steps, strict=True):
            value = (objective.step(step, rate),)
            gain = node.gain * objective.loss_per_gain
            nodes.append(
                Node(node.rows, node.weight, value, 0.0, gain, node.split, node.left, node.right)
            )
        return Tree(tuple(nodes))

    def _take_steps(
        self, group: Sequence[GrownTree], scores: range, sample: int
    ) -> list[GrownTree]:
        """Add each tree to one of the rows' scores, in one update.

        If the trees' sums do not tell all that a node records, the update also stores the leaves.
        """
        plan, leaf_columns = self._plan, []
        if plan.repeats_column or plan.needs_covers:
            leaf_columns = [f"{LEAF}{index}" for index in range(len(group))]

        def layers(a: Algebra[T]) -> Iterator[Layer[T]]:
            if leaf_columns:
                yield {
                    name: self._unless_left_out(a, sample, a.whole(a.column(leaf_name(index))))
                    for index, name in enumerate(leaf_columns)
                }
            yield add_steps(a, scores)
            if scores.stop == self._objective.scores:  # the round is over
                yield from self._objective.layers(a)

        repeated = self._repeat(layers, "steps", scores)
        self._staged.update_rows(update_by_trees(repeated, [*plan.columns, *leaf_columns], group))
        finished = list(group)
        for index, name in enumerate(leaf_columns):
            root, tree = group[index]
            finished[index] = GrownTree(root, self._describe_nodes(tree, partial(_read, name)))
        return finished

    def _describe_nodes(self, tree: Tree, leaf_of_row: Formula) -> Tree:
        """Record what reached each node: its sample weight, and the rows of the whole table."""
        if self._plan.needs_covers:
            tree = add_covers(self._staged, tree, leaf_of_row)
        if self._plan.repeats_column:
            tree = estimate_rows(self._staged, tree, leaf_of_row, self._plan.repeats_column)
        return tree

    def _step_to_quantiles(
        self, grown: GrownTree, share: Fraction, sample: int, rate: float
    ) -> GrownTree:
        """Give each leaf the quantile of its residuals, and add the tree to the rows' scores.

        The rows store their leaves first, since finding the quantiles takes several passes.
        """

        def store_leaves(a: Algebra[T]) -> Iterator[Layer[T]]:
            yield {LEAF: a.whole(a.column(leaf_name(0)))}

        def leaf_in_sample(a: Algebra[T]) -> T:
            return self._unless_left_out(a, sample, a.column(LEAF))

        def take_steps(a: Algebra[T]) -> Iterator[Layer[T]]:
            yield {step_name(0): a.look_up(_list_steps(stepped), a.column(LEAF))}
            yield add_steps(a, [0])
            yield from self._objective.layers(a)

        kept = [*self._plan.fixed_columns, score_name(0), LEAF]
        self._staged.update_rows(RowUpdate(store_leaves, kept, [grown.root]))
        tree = refit_leaves(self._staged, grown.tree, share, leaf_in_sample)
        tree = make_monotonic(tree, self._plan.tree_plan.directions)
        self._objective.note_quantiles(tree)
        tree = self._scale_steps(tree, [node.value[0] for node in tree.nodes], rate)
        stepped = self._describe_nodes(tree, leaf_in_sample)
        self._staged.update_rows(RowUpdate(take_steps, self._plan.columns))
        return GrownTree(grown.root, stepped)

    def _repeat(self, layers: Layers, *key: object) -> Layers:
        """Mark layers as the same in every round, which they are unless rounds draw their rows."""
        settings = self._plan.settings
        if settings.share_of_rows < 1:
            return layers
        # A refit on all the rows has other formulas than the early stopping before it.
        return Repeated((*key, settings.stops_early), layers)

    def _sample_layers(self, sample: int, scores: range, a: Algebra[T]) -> Iterator[Layer[T]]:
        """Which rows are in the sample, with the gradient and hessian of each tree's score."""
        is_taken = self._is_taken(a, sample)
        if is_taken is not None:
            yield {TAKEN: is_taken}
        gradients = [a.column(gradient_name(score)) for score in scores]
        yield {OUTCOME: choose_by(a, a.column(TREE), range(1, len(scores)), gradients)}
        weighted = {GRADIENT: self._rows.weigh(a, a.column(OUTCOME))}
        hessian = self._objective.hessian(a, a.column(OUTCOME))
        if hessian is not None:
            weighted[UNITS] = self._rows.weigh(a, hessian)
        yield weighted

    def _unless_left_out(self, a: Algebra[T], sample: int, leaf: T) -> T:
        """The leaf for a row of the sample, and -1 for any other."""
        is_taken = self._is_taken(a, sample)
        return leaf if is_taken is None else a.where(is_taken, leaf, a.constant(-1))

    def _is_taken(self, a: Algebra[T], sample: int) -> T | None:
        """The condition that a row is in the sample, or None if all are."""
        is_training, share = self._rows.is_training(a), self._plan.settings.share_of_rows
        if share == 1:
            return is_training
        is_drawn = redraw(a, [sample], a.constant(0)) < a.constant(draw_threshold(share))
        return is_drawn if is_training is None else is_training & is_drawn


def update_by_trees(
    layers: Layers, columns: Sequence[str], trees: Sequence[GrownTree]
) -> RowUpdate:
    """An update whose layers may `add_steps` of these trees."""
    steps = [_list_steps(grown.tree) for grown in trees]
    return RowUpdate(layers, columns, [grown.root for grown in trees], steps)


def add_steps(a: Algebra[T], scores: Sequence[int]) -> Layer[T]:
    """The scores after an update's trees, each of which adds to one of these, in order."""
    totals: dict[str, T] = {}
    for tree, name in enumerate(map(score_name, scores)):
        totals[name] = totals.get(name, a.column(name)) + a.column(step_name(tree))
    return totals


def _list_steps(tree: Tree) -> tuple[float, ...]:
    return tuple(tree.nodes[leaf].value[0] for leaf in tree.leaves)


def _read(name: str, a: Algebra[T]) -> T:
    return a.column(name)
