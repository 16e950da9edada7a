"""The compiled loop of path-dependent TreeSHAP, which takes time in proportion to a tree's nodes.

Take one leaf, and each feature `j` that its path tests. `z[j]` is the share of the training rows
that those tests let through, and `o[j]` is 1 if the row passes them all and otherwise 0. A Shapley
weight is a Beta integral, so the leaf gives feature `i` its value times

    (o[i] - z[i]) * integral from 0 to 1 of the product, over j other than i, of f[j](t)
    where f[j](t) = z[j] * (1 - t) + o[j] * t

That is a polynomial, which Gauss-Legendre quadrature integrates exactly from a few values of `t`.
At each, the product of all `f` is passed down the tree, and its sum over the leaves is passed up.
A branch then credits its feature for all the leaves below it at once, less what an earlier branch
on that feature has credited for them. Linear TreeShap (Yu et al. 2022) has the same two passes.
"""

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from sqltree.engines.native.jit import Floats, Ints, kernel

DEPTH, FEATURE, EARLIER = range(3)
"""The columns of `branches`, which describes the branch into each node. `EARLIER` is the depth of
the last branch above it on the same feature, or 0."""
SHARE, BEFORE = range(2)
"""The columns of `shares`: the share of the parent's rows that take the branch, and `z` before."""

_ROWS_AT_ONCE = 128  # the inner loops are over these, so that they are vectorised


@kernel(
    "void(u1[:, ::1], i8[:, ::1], i8[:, ::1], f8[:, ::1], f8[::1], f8[::1], f8[::1], f8[:, ::1])"
)
def add_contributions(
    takes: NDArray[np.uint8],
    spans: Ints,
    branches: Ints,
    shares: Floats,
    addends: Floats,
    points: Floats,
    weights: Floats,
    contributions: Floats,
) -> None:
    """Add to `contributions[feature, row]` those of the trees whose nodes lie in the `spans`.

    `takes[node, row]` is 1 if a row that was at the node's parent would go to the node. `addends`
    has each leaf's value, and 0 for other nodes. `points` and `weights` are the quadrature's.
    """
    levels = branches[:, DEPTH].max() + 1
    # These four describe the branches from the root to the node being visited, by depth.
    path = np.zeros(levels, np.int64)
    passes = np.ones((levels, _ROWS_AT_ONCE))  # `o` of the branch's feature
    products = np.ones((levels, len(points), _ROWS_AT_ONCE))  # of all `f`, passed down
    totals = np.zeros((levels, len(points), _ROWS_AT_ONCE))  # over the leaves, passed up
    for start in range(0, takes.shape[1], _ROWS_AT_ONCE):
        first, rows = uint64(start), uint64(min(_ROWS_AT_ONCE, takes.shape[1] - start))
        for tree in range(len(spans)):
            depth, node, end = 0, spans[tree, 0] + 1, spans[tree, 1]
            while node < end or depth:
                # The nodes are in preorder, so the next is a child, or else the walk goes up.
                is_down = node < end and branches[node, DEPTH] > depth
                if is_down:
                    depth += 1
                    path[depth] = node
                    node += 1
                at, here, above = path[depth], uint64(depth), uint64(depth - 1)
                feature, earlier = uint64(branches[at, FEATURE]), uint64(branches[at, EARLIER])
                share, before, addend = shares[at, SHARE], shares[at, BEFORE], addends[at]
                if is_down:
                    for row in range(rows):
                        passes[here, row] = (
                            passes[earlier, row] * takes[uint64(at), first + uint64(row)]
                        )
                for point in range(uint64(len(points))):
                    # `old` is `f` before this branch, for a row that has passed so far. After
                    # it, `f` is `failed` for a row that fails it, and `failed + t` otherwise.
                    t, weight = points[point], weights[point]
                    old, failed = before * (1 - t) + t, before * share * (1 - t)
                    if is_down:
                        if_reached, if_passed = failed / old - share, t / old
                        for row in range(rows):
                            factor = share + passes[earlier, row] * if_reached
                            factor += passes[here, row] * if_passed
                            product = products[above, point, row] * factor
                            products[here, point, row] = product
                            totals[here, point, row] = product * addend
                    else:
                        if_reached = -weight * (1 / (1 - t) + (1 - before) / old)
                        if_passed = weight * (1 / (1 - t) + (1 - before * share) / (failed + t))
                        for row in range(rows):
                            gain = passes[earlier, row] * if_reached + passes[here, row] * if_passed
                            contributions[feature, first + uint64(row)] += (
                                gain * totals[here, point, row]
                            )
                        for row in range(rows):
                            totals[above, point, row] += totals[here, point, row]
                if not is_down:
                    depth -= 1
