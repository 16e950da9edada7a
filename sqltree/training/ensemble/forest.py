"""A random forest: each tree grows on its own bootstrap of the one staged table."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from sqltree.errors import InputError
from sqltree.expr.algebra import EXACT, Algebra, Layer, T, step
from sqltree.model.columns import Field
from sqltree.model.tree import Tree
from sqltree.parameters.settings import ForestSettings
from sqltree.training.draws import COPIES_BITS, TAKEN, poisson_thresholds, redraw
from sqltree.training.ensemble.out_of_bag import OutOfBag
from sqltree.training.progress import Progress
from sqltree.training.protocol import TREE, StagedRows, TreeBatch
from sqltree.training.statistics import UNITS
from sqltree.training.tree.builder import TreeBuilder

_BOOTSTRAP_DRAW = "drawn"


def grow_forest(
    staged: StagedRows, settings: ForestSettings, fields: Sequence[Field], progress: Progress
) -> tuple[list[Tree], dict[str, tuple[float, ...]]]:
    """The trees, and the model's history."""
    builder = TreeBuilder(staged, settings, fields)
    plan, statistics = staged.plan, staged.plan.statistics
    rate = _sampling_rate(settings.max_samples, statistics.weighting.rows)
    min_weight = rate * settings.min_weight_fraction_leaf
    if min_weight:
        sums = staged.sum_rows(lambda a: [statistics.addends_and_count(a)])
        min_weight *= float(statistics.side(EXACT, sums).weight)
    thresholds = poisson_thresholds(rate)
    if settings.bootstrap:  # a row's weight is multiplied by how often it is taken
        weighting = statistics.weighting.times(bits=COPIES_BITS)
        plan = replace(plan, statistics=replace(statistics, weighting=weighting))
    out_of_bag = None
    if settings.oob_score:
        out_of_bag = OutOfBag(staged, statistics, thresholds[0])
        out_of_bag.start()

    def bootstrap(samples: Sequence[int], a: Algebra[T]) -> Iterator[Layer[T]]:
        if not settings.bootstrap:
            return
        draw = a.column(_BOOTSTRAP_DRAW)
        yield {_BOOTSTRAP_DRAW: redraw(a, samples, a.column(TREE))}
        yield {TAKEN: draw >= a.constant(thresholds[0])}
        copies = step(a, draw, thresholds[1:], [float(n + 1) for n in range(len(thresholds))])
        yield {UNITS: copies if statistics.weighting.is_uniform else copies * a.column(UNITS)}

    trees: list[Tree] = []
    next_sample = 0
    # A bootstrap of a tiny table may be empty, and then the next takes its place.
    while len(trees) < settings.max_rounds:
        done = len(trees) / settings.max_rounds
        progress(f"Growing tree {len(trees) + 1} of {settings.max_rounds}", done)
        wanted = min(settings.max_rounds - len(trees), builder.trees_at_once)
        samples = range(next_sample, next_sample + wanted)
        next_sample = samples.stop
        batch = TreeBatch(plan, wanted, partial(bootstrap, samples))
        roots = builder.start_trees(batch, [str(sample) for sample in samples])
        grown = builder.grow(plan, roots, min_weight)
        trees += [each.tree for each in grown]
        if out_of_bag:
            out_of_bag.add(grown, samples)
    history: dict[str, tuple[float, ...]] = {}
    if out_of_bag:
        history["oob_score"] = (out_of_bag.score(),)
    return trees, history


def _sampling_rate(max_samples: int | float | str | None, rows: int) -> float:
    """How often a bootstrap takes a row, on average."""
    if max_samples is None or isinstance(max_samples, str):
        return 1.0
    if isinstance(max_samples, float):
        return max(max_samples, 1 / rows)
    if max_samples > rows:
        raise InputError(f"max_samples is {max_samples:,}, but there are only {rows:,} rows")
    return max_samples / rows
