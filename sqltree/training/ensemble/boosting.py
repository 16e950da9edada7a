"""Gradient boosting: each round's trees take a Newton step from scores that stay in the engine.

`boost` decides how many rounds to run and to keep. A `Booster` does the work of one round.
"""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import partial
from itertools import count
from typing import NamedTuple

from sqltree.expr.algebra import EXACT, Algebra, Layer, T, choose_by
from sqltree.model.tree import Node, Tree
from sqltree.parameters.settings import BoostingSettings
from sqltree.training.draws import TAKEN, draw_threshold, redraw
from sqltree.training.ensemble.boosting_plan import BoostingPlan
from sqltree.training.ensemble.covers import add_covers
from sqltree.training.ensemble.early_stopping import has_stalled
from sqltree.training.ensemble.leaf_refit import LEAF, refit_leaves
from sqltree.training.monotonic import make_monotonic
from sqltree.training.nodes import GrowingNode
from sqltree.training.objectives.base import LOSS, gradient_name, score_name
from sqltree.training.progress import Progress
from sqltree.training.protocol import TREE, RowUpdate, StagedRows, TreeBatch, leaf_name
from sqltree.training.statistics import GRADIENT, OUTCOME, UNITS
from sqltree.training.tree.builder import GrownTree, TreeBuilder, group_for_updates


class Losses(NamedTuple):
    """The mean loss of the training rows, and of any that are held out."""

    training: float
    held_out: float | None = None

    def __str__(self) -> str:
        held_out = "" if self.held_out is None else f", {self.held_out:.5g} held out"
        return f"loss {self.training:.5g}{held_out}"


def boost(
    booster: "Booster", settings: BoostingSettings, progress: Progress
) -> tuple[list[Tree], dict[str, tuple[float, ...]]]:
    """The trees, and the model's history. Early stopping ends both at the best round."""
    wanted, patience = settings.n_estimators, settings.n_iter_no_change
    rounds: list[list[Tree]] = []
    training_losses: list[float] = []
    held_out_losses: list[float] = []
    booster.start()
    losses = booster.measure_losses()
    for done in range(wanted):
        progress(f"Round {done + 1} of {wanted}, {losses}", done / wanted)
        rounds.append(booster.grow_round())
        losses = booster.measure_losses()
        training_losses.append(losses.training)
        if losses.held_out is not None:
            held_out_losses.append(losses.held_out)
        if patience and has_stalled(held_out_losses, patience, settings.tol):
            break

    kept = held_out_losses.index(min(held_out_losses)) + 1 if patience else wanted
    history = {"train_loss": tuple(training_losses[:kept])}
    if patience:
        history["validation_loss"] = tuple(held_out_losses[:kept])
    return [tree for trees in rounds[:kept] for tree in trees], history


class Booster:
    """Grows rounds of trees, and keeps each staged row's scores, gradients and loss up to date.

    A `sample` is the number that seeds one round's draws of rows and of features.
    """

    def __init__(self, staged: StagedRows, plan: BoostingPlan, builder: TreeBuilder) -> None:
        self._staged = staged
        self._plan = plan
        self._builder = builder
        self._objective = plan.objective
        self._rows = plan.rows
        self._samples = count()

    def start(self) -> None:
        """Give every row the baseline scores, and then its first gradients.

        In one update Spark would write each constant out at every use, which a softmax multiplies.
        """
        plan, objective = self._plan, self._objective
        kept = [*plan.fixed_columns, *plan.score_columns, *objective.constant_columns]
        self._staged.update_rows(RowUpdate(objective.start, kept))
        self._staged.update_rows(RowUpdate(objective.layers, plan.columns))

    def grow_round(self) -> list[Tree]:
        """Grow a tree for each score, all from the same gradients, and add them to the scores."""
        trees: list[Tree] = []
        while not trees:  # a sample of a tiny table may be empty, and then the next is tried
            trees = self._grow_on_sample(next(self._samples))
        return trees

    def measure_losses(self) -> Losses:
        objective = self._objective
        return Losses(*self._rows.means(LOSS, objective.loss_exponent, objective.loss_bits))

    def _grow_on_sample(self, sample: int) -> list[Tree]:
        scores, at_once = range(self._objective.scores), self._builder.trees_at_once
        trees: list[Tree] = []
        for first in range(0, len(scores), at_once):
            grown = self._grow_batch(sample, scores[first : first + at_once])
            if not grown:
                return []
            if self._objective.leaf_quantile is not None:  # such a loss has only one score
                return [self._step_to_quantiles(grown[0], self._objective.leaf_quantile, sample)]
            stepped = [GrownTree(root, self._scale_steps(tree)) for root, tree in grown]
            for group in group_for_updates(stepped):
                ends_round = len(trees) + len(group) == len(scores)
                trees += self._take_steps(group, first, sample, ends_round=ends_round)
        return trees

    def _grow_batch(self, sample: int, scores: range) -> list[GrownTree]:
        """For each of these scores a tree of Newton steps, unless the sample is empty."""
        tree_plan = self._plan.tree_plan
        batch = TreeBatch(tree_plan, len(scores), partial(self._sample_layers, sample, scores))
        roots = self._builder.start_trees(batch, [f"{sample}.{score}" for score in scores])
        if roots and (tree_plan.smoothing or tree_plan.criterion.min_gain):
            self._measure_noise(roots, scores)
        return self._builder.grow(tree_plan, roots, self._plan.min_leaf_weight)

    def _measure_noise(self, roots: Sequence[GrowingNode], scores: range) -> None:
        """If gradients were noise, a split would gain their sum of squares over the hessian."""
        rows, statistics = self._rows, self._plan.tree_plan.statistics
        squares = rows.mean_squares(list(map(gradient_name, scores)), self._objective.bits)
        mean_weight = Fraction(rows.totals.weight) / rows.count
        for root in roots:
            mean_hessian = statistics.side(EXACT, root.sums).weight / root.rows
            weighted_square = squares[root.number] * mean_weight * self._plan.observation_weight
            root.noise = float(weighted_square / mean_hessian)

    def _scale_steps(self, tree: Tree) -> Tree:
        """The tree as the model holds it: values are what a score gains, and gains are in loss."""
        objective, rate = self._objective, self._plan.settings.learning_rate
        nodes = []
        for node in tree.nodes:  # `dataclasses.replace` would slow a small fit down
            value = (objective.step(node.value[0], rate),)
            gain = node.gain * objective.loss_per_gain
            nodes.append(
                Node(node.rows, node.weight, value, 0.0, gain, node.split, node.left, node.right)
            )
        return Tree(tuple(nodes))

    def _take_steps(
        self, group: Sequence[GrownTree], first_score: int, sample: int, *, ends_round: bool
    ) -> list[Tree]:
        """Add the trees to the rows' scores, in one update.

        A node's weight here is a sum of hessians. If the rows have weights of their own, the update
        also stores their leaves, so that each node can record the sample weight that reached it.
        """
        is_weighted = not self._rows.statistics.weighting.is_uniform
        leaf_columns = []
        if is_weighted and self._objective.hessian_bits:
            leaf_columns = [f"{LEAF}{index}" for index in range(len(group))]

        def layers(a: Algebra[T]) -> Iterator[Layer[T]]:
            if leaf_columns:
                yield {
                    name: self._unless_left_out(a, sample, a.whole(a.column(leaf_name(index))))
                    for index, name in enumerate(leaf_columns)
                }
            yield _add_steps(a, group, first_score)
            if ends_round:
                yield from self._objective.layers(a)

        roots = [grown.root for grown in group]
        self._staged.update_rows(RowUpdate(layers, [*self._plan.columns, *leaf_columns], roots))
        trees = [grown.tree for grown in group]
        for index, name in enumerate(leaf_columns):
            trees[index] = add_covers(self._staged, trees[index], name)
        return trees

    def _step_to_quantiles(self, grown: GrownTree, share: Fraction, sample: int) -> Tree:
        """Give each leaf the quantile of its residuals, and add the tree to the rows' scores.

        The rows store their leaves first, since finding the quantiles takes several passes.
        """

        def store_leaves(a: Algebra[T]) -> Iterator[Layer[T]]:
            yield {LEAF: a.whole(a.column(leaf_name(0)))}

        def leaf_in_sample(a: Algebra[T]) -> T:
            return self._unless_left_out(a, sample, a.column(LEAF))

        def add_steps(a: Algebra[T]) -> Iterator[Layer[T]]:
            yield {leaf_name(0): a.column(LEAF)}
            yield _add_steps(a, [GrownTree(grown.root, stepped)], first_score=0)
            yield from self._objective.layers(a)

        kept = [*self._plan.fixed_columns, score_name(0), LEAF]
        self._staged.update_rows(RowUpdate(store_leaves, kept, [grown.root]))
        tree = refit_leaves(self._staged, grown.tree, share, leaf_in_sample)
        tree = make_monotonic(tree, self._plan.tree_plan.directions)
        self._objective.note_quantiles(tree)
        stepped = self._scale_steps(tree)
        self._staged.update_rows(RowUpdate(add_steps, self._plan.columns))
        return stepped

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
        is_training, share = self._rows.is_training(a), self._plan.settings.subsample
        if share == 1:
            return is_training
        is_drawn = redraw(a, [sample], a.constant(0)) < a.constant(draw_threshold(share))
        return is_drawn if is_training is None else is_training & is_drawn


def _add_steps(a: Algebra[T], group: Sequence[GrownTree], first_score: int) -> Layer[T]:
    """The scores after these trees, of a batch whose tree 0 belongs to `first_score`."""
    scores = {}
    for index, (root, tree) in enumerate(group):
        steps = tuple(tree.nodes[leaf].value[0] for leaf in tree.leaves)
        name = score_name(first_score + root.number)
        scores[name] = a.column(name) + a.look_up(steps, a.column(leaf_name(index)))
    return scores
