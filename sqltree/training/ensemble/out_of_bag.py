"""A forest's out-of-bag score, in which each row is predicted by the trees that never saw it."""

from collections.abc import Iterator, Sequence
from functools import partial

from sqltree.errors import InputError, warn
from sqltree.expr.algebra import (
    EXACT,
    Algebra,
    Layer,
    T,
    choose_by,
    nearest,
    scaled,
    total,
)
from sqltree.expr.limbs import Limbs
from sqltree.model.tree import Tree
from sqltree.training.draws import DRAW, redraw
from sqltree.training.protocol import RowUpdate, StagedRows, leaf_name
from sqltree.training.statistics import OUTCOME, ClassStatistics, MeanStatistics, Statistics
from sqltree.training.tree.builder import GrownTree, group_for_updates

_VOTERS = "voters"
"""The column that counts the trees that have not seen a row."""
_FINER_BITS = 20  # a prediction has fractions even if the targets do not


class OutOfBag:
    """Keeps, in each staged row, the votes of the trees whose bootstrap left it out.

    A tree's vote is its leaf's share of each class, or its mean. Votes add up in the trees' order.
    """

    def __init__(self, staged: StagedRows, statistics: Statistics, threshold: int) -> None:
        """A row is out of a bootstrap if its draw for it is below `threshold`."""
        self._staged = staged
        self._statistics = statistics
        self._threshold = threshold
        parts = len(statistics.classes) if isinstance(statistics, ClassStatistics) else 1
        self._votes = [f"votes{part}" for part in range(parts)]
        self._tallies = (*self._votes, _VOTERS)
        self._columns = (*statistics.staged_names, DRAW, *self._tallies)

    def start(self) -> None:
        """Give every row its tallies, at zero."""

        def zeros(a: Algebra[T]) -> Iterator[Layer[T]]:
            yield dict.fromkeys(self._tallies, a.constant(0.0))

        self._staged.update_rows(RowUpdate(zeros, self._columns))

    def add(self, trees: Sequence[GrownTree], samples: Sequence[int]) -> None:
        """Add a batch's votes. `samples` has the number of each of its trees' bootstraps."""
        for group in group_for_updates(trees):
            layers = partial(self._add_votes, group, samples)
            roots = [grown.root for grown in group]
            self._staged.update_rows(RowUpdate(layers, self._columns, roots))

    def score(self) -> float:
        """The accuracy or R², with every row weighing the same, as in scikit-learn."""
        statistics = self._statistics
        if isinstance(statistics, MeanStatistics):
            return self._r2(statistics)
        rows, right = self._staged.sum_rows(self._count_hits)
        self._check(rows)
        return right / rows

    def _add_votes(
        self, group: Sequence[GrownTree], samples: Sequence[int], a: Algebra[T]
    ) -> Iterator[Layer[T]]:
        is_out = {}
        for index, (root, _) in enumerate(group):
            draw = redraw(a, [samples[root.number]], a.constant(0))
            is_out[f"out{index}"] = a.real(a.one_if(draw < a.constant(self._threshold)))
        yield is_out
        tallies = {name: a.column(name) for name in self._tallies}
        for index, (_, tree) in enumerate(group):
            out, leaf = a.column(f"out{index}"), a.column(leaf_name(index))
            tallies[_VOTERS] = tallies[_VOTERS] + out
            for name, votes in zip(self._votes, self._votes_by_leaf(tree), strict=True):
                tallies[name] = tallies[name] + out * a.look_up(votes, leaf)
        yield tallies

    def _votes_by_leaf(self, tree: Tree) -> Sequence[Sequence[float]]:
        """For each column of votes, what each leaf adds to it."""
        leaves = [tree.nodes[leaf] for leaf in tree.leaves]
        if isinstance(self._statistics, MeanStatistics):
            return [tuple(leaf.value[0] - self._statistics.centre for leaf in leaves)]
        return list(zip(*(leaf.shares for leaf in leaves), strict=True))

    def _count_hits(self, a: Algebra[T]) -> Iterator[Layer[T]]:
        """A row is a hit if its own class has the most votes. A tie goes to the earlier class."""
        label, own = a.column(OUTCOME), a.column("own")
        votes = [a.column(name) for name in self._votes]
        yield {"own": choose_by(a, label, range(1, len(votes)), votes)}
        rivals_ahead = []
        for index, vote in enumerate(votes):
            is_ahead = (vote > own) | ((vote == own) & (label > a.constant(index)))
            rivals_ahead.append(a.whole(a.one_if(is_ahead)))
        is_first = total(rivals_ahead) == a.constant(0)
        yield {"scored": a.one_if(_is_scored(a)), "hit": a.one_if(_is_scored(a) & is_first)}

    def _r2(self, statistics: MeanStatistics) -> float:
        limbs = Limbs.for_sum(2 * (statistics.bits + _FINER_BITS), statistics.weighting.rows)

        def in_units(a: Algebra[T], term: T) -> T:
            units = nearest(a, scaled(a, scaled(a, term, -statistics.exponent), _FINER_BITS))
            return a.where(_is_scored(a), units, a.constant(0.0))

        def addends(a: Algebra[T]) -> Iterator[Layer[T]]:
            offset = a.column(OUTCOME) - a.constant(statistics.centre)
            residual = offset - a.column(self._votes[0]) / a.column(_VOTERS)
            yield {"target": in_units(a, offset), "miss": in_units(a, residual)}
            target, miss = a.column("target"), a.column("miss")
            terms = []
            for number in (target, target * target, miss * miss):
                terms += limbs.split(a, number)
            named = {f"sum{index}": term for index, term in enumerate(terms)}
            yield {"scored": a.one_if(_is_scored(a)), **named}

        rows, *sums = self._staged.sum_rows(addends)
        self._check(rows)
        targets, squares, squared_misses = limbs.join_each(EXACT, sums)
        variation = squares - targets**2 / rows
        if variation > 0:
            return float(1 - squared_misses / variation)
        return 0.0 if squared_misses else 1.0  # for a constant target, as in scikit-learn

    def _check(self, scored: int) -> None:
        if not scored:
            raise InputError("every tree saw every row, so there is no oob_score; grow more trees")
        if unscored := self._statistics.weighting.rows - scored:
            warn(f"oob_score leaves out {unscored:,} rows that every tree saw; grow more trees")


def _is_scored(a: Algebra[T]) -> T:
    return a.column(_VOTERS) > a.constant(0.0)
