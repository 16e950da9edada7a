"""What every engine's split search shares: their columns, and how they score a cut."""

from collections.abc import Sequence

from sqltree.expr.algebra import Algebra, Layer, T, absolute, choose_by, total
from sqltree.training import monotonic
from sqltree.training.criteria import Newton
from sqltree.training.nodes import GrowingNode
from sqltree.training.plan import Plan
from sqltree.training.protocol import LeafLimits
from sqltree.training.statistics import ROWS, Side

CELL = ("node", "feature", "code")
"""The columns that identify a cell of a histogram."""
ORDERING = ("node", "feature", "ordering")
"""Those that identify one sorted list of a node's cells, which is cut at each position."""
TIE_ORDER = ("feature", "ordering", "position", "missing_left")
"""Of equally good cuts, the first in this order wins."""
CUT = ("node", *TIE_ORDER, "next_position", "saw_missing")
CANDIDATE = (*CUT, "penalty")
"""A node, and then the fields of a `Candidate` that come before its sums."""

_PENALTY_PER_CATEGORY = 2.0  # times the noise, as Akaike's criterion charges for a parameter
_BOOSTED_PENALTY = 1.7
_RELATIVE_ERROR = 1e-14  # a generous bound on what a few operations on doubles lose


def sum_names(plan: Plan, prefix: str) -> list[str]:
    """The columns of the sums of a cut's "left" or "right" side, or of "all" the node's rows."""
    return [f"{prefix}_{name}" for name in plan.statistics.names]


def node_columns(plan: Plan, nodes: Sequence[GrowingNode]) -> dict[str, list[float]]:
    """What `cut_scores` reads of each node."""
    columns = {"noise": [node.noise for node in nodes]} if plan.smoothing else {}
    if plan.directions:
        columns["lower_bound"] = [node.lower for node in nodes]
        columns["upper_bound"] = [node.upper for node in nodes]
    return columns


def category_means(a: Algebra[T], plan: Plan) -> list[T]:
    """For each ordering, the mean by which a category is sorted.

    It reads the category's sums, the feature's `smoothing`, and the node's sums under the prefix
    `all`. A smoothed mean is as if the category had so many more of the node's average row.
    """
    statistics = plan.statistics
    own = statistics.side(a, list(map(a.column, statistics.names)))
    means = [own.parts[part] / own.weight for part in statistics.ordering_parts]
    if not plan.smoothing:
        return means
    node = statistics.side(a, list(map(a.column, sum_names(plan, "all"))))
    node_rows, added = a.real(a.column(f"all_{ROWS}")), a.column("smoothing")
    # Multiplying through by the node's rows leaves one division, so equal means give equal doubles.
    weight = own.weight * node_rows + node.weight * added
    chosen = []
    for part, mean in zip(statistics.ordering_parts, means, strict=True):
        smoothed = (own.parts[part] * node_rows + node.parts[part] * added) / weight
        chosen.append(a.where(added > a.constant(0.0), smoothed, mean))
    return chosen


def mean_of_ordering(a: Algebra[T], plan: Plan) -> T:
    """The one of the `category_means` that the column `ordering` picks."""
    means = category_means(a, plan)
    return choose_by(a, a.column("ordering"), range(1, len(means)), means)


def cut_scores(
    a: Algebra[T], plan: Plan, limits: LeafLimits, *, smoothed: bool
) -> tuple[T, list[Layer[T]]]:
    """The condition that a cut is allowed, and two layers that score it.

    The first layer has each side's sums as doubles, and the cut's `penalty`. The second has its
    `score`, and the `tolerance` that bounds that score's error.

    They read both sides' sums and the `node_columns`, and under constraints the feature's
    `direction`. If some of the cuts are of `smoothed` features, they also read the cut's `position`
    and the node's number of `categories`, which is 0 for any other feature.
    """
    criterion = plan.criterion
    left = plan.statistics.side(a, list(map(a.column, sum_names(plan, "left"))))
    right = plan.statistics.side(a, list(map(a.column, sum_names(plan, "right"))))
    is_allowed = _allows(a, plan, limits, "left", left) & _allows(a, plan, limits, "right", right)
    penalties = [_category_penalty(a, plan)] if smoothed else []
    if plan.directions:
        is_allowed = is_allowed & monotonic.allows(a, criterion, left, right)
        penalties += monotonic.clipping_cost(a, criterion, left, right)

    # The score uses each side's sums several times, so they are converted once, in a layer.
    doubles: dict[str, T] = {}
    sides = []
    for prefix, side in (("left", left), ("right", right)):
        parts = {f"{prefix}_part{index}": part for index, part in enumerate(side.parts)}
        doubles |= {f"{prefix}_mass": side.weight, **parts}
        sides.append(Side(a.column(f"{prefix}_mass"), [a.column(name) for name in parts]))
    doubles["penalty"] = total(penalties) if penalties else a.constant(0.0)

    score, bound = criterion.score(a, *sides), criterion.error_bound(a, *sides)
    if penalties:
        weight = total([criterion.add_penalty(a, side).weight for side in sides])
        deduction = a.column("penalty") / weight
        score = score - deduction
        bound = bound + absolute(deduction) * a.constant(_RELATIVE_ERROR)
    return is_allowed, [doubles, {"score": score, "tolerance": bound}]


def _allows(a: Algebra[T], plan: Plan, limits: LeafLimits, prefix: str, side: Side[T]) -> T:
    """The condition that one side of a cut may be a leaf."""
    is_large_enough = limits.allow(a, a.column(f"{prefix}_{ROWS}"), side.weight)
    condition = plan.criterion.allows(a, side)
    return is_large_enough if condition is None else is_large_enough & condition


def _category_penalty(a: Algebra[T], plan: Plan) -> T:
    """Sorted by their means, categories fit noise: about as much for each on the smaller side.

    Boosting keeps rare categories apart, and the few most extreme of many fit far more than that.
    """
    left, zero = a.real(a.column("position")), a.constant(0.0)
    right = a.real(a.column("categories")) - left
    right = a.where(right > zero, right, zero)
    if isinstance(plan.criterion, Newton):
        return a.sqrt(left * right) * a.column("noise") * a.constant(_BOOSTED_PENALTY)
    fewer = a.where(left < right, left, right)
    return fewer * a.column("noise") * a.constant(_PENALTY_PER_CATEGORY)
