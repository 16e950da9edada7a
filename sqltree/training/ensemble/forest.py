"""A random forest: each tree grows on its own bootstrap of the one staged table."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from sqltree.errors import InputError
from sqltree.expr.algebra import EXACT, Algebra, Layer, T, step
from sqltree.model.tree import Tree
from sqltree.parameters.settings import ForestSettings
from sqltree.training.draws import COPIES_BITS, TAKEN, poisson_edges, redrawn
from sqltree.training.ensemble.out_of_bag import OutOfBag
from sqltree.training.plan import Plan
from sqltree.training.progress import Progress
from sqltree.training.protocol import TREE, StagedRows, TreeBatch
from sqltree.training.statistics import UNITS
from sqltree.training.tree.builder import TreeBuilder


def grow_forest(
    staged: StagedRows,
    builder: TreeBuilder,
    plan: Plan,
    settings: ForestSettings,
    progress: Progress,
) -> tuple[list[Tree], dict[str, tuple[float, ...]]]:
    """The trees, and the model's history."""
    statistics, rows = plan.statistics, plan.statistics.weighting.rows
    rate = _rate(settings.max_samples, rows)
    min_weight = rate * settings.min_weight_fraction_leaf
    if min_weight:
        sums = staged.sum_rows(lambda a: [statistics.addends_and_count(a)])
        min_weight *= float(statistics.side(EXACT, sums).weight)
    edges, out_of_bag, sampled = poisson_edges(rate), None, plan
    if settings.bootstrap:
        weighting = statistics.weighting.times(bits=COPIES_BITS)
        sampled = replace(plan, statistics=replace(statistics, weighting=weighting))
        out_of_bag = OutOfBag(staged, statistics, edges[0]) if settings.oob_score else None

    def bootstrap(samples: Sequence[int], a: Algebra[T]) -> Iterator[Layer[T]]:
        if settings.bootstrap:
            yield {"drawn": redrawn(a, samples, a.column(TREE))}
            yield {TAKEN: a.column("drawn") >= a.constant(edges[0])}
            copies = step(a, a.column("drawn"), edges[1:], [k + 1.0 for k in range(len(edges))])
            units = copies if statistics.weighting.is_uniform else copies * a.column(UNITS)
            yield {UNITS: units}

    trees: list[Tree] = []
    samples = range(0)
    # A bootstrap of a tiny table may be empty, and then the next takes its place.
    while wanted := min(settings.n_estimators - len(trees), builder.trees_at_once):
        done = len(trees) / settings.n_estimators
        progress(f"Growing tree {len(trees) + 1} of {settings.n_estimators}", done)
        samples = range(samples.stop, samples.stop + wanted)
        batch = TreeBatch(sampled, wanted, partial(bootstrap, samples))
        grown = builder.grow(sampled, builder.start_trees(batch, [*map(str, samples)]), min_weight)
        trees += (tree for _, tree in grown)
        if out_of_bag:
            out_of_bag.add(grown, samples)
    return trees, {"oob_score": (out_of_bag.score(),)} if out_of_bag else {}


def _rate(max_samples: int | float | None, rows: int) -> float:
    """How often a bootstrap takes a row, on average."""
    if max_samples is None:
        return 1.0
    if isinstance(max_samples, float):
        return max(max_samples, 1 / rows)
    if max_samples > rows:
        raise InputError(f"max_samples is {max_samples:,}, but there are only {rows:,} rows")
    return max_samples / rows
