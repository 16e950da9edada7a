"""The compiled loop of path contributions, which climbs from a row's leaves to the roots."""

from numpy import uint64

from sqltree.engines.native.jit import Codes, Floats, Ints, kernel


@kernel("void(u4[:, ::1], i8[::1], i8[::1], i8[::1], f8[::1], f8[:, ::1])", allocates=False)
def add_changes(
    leaves: Codes, trees: Ints, parents: Ints, features: Ints, changes: Floats, by_feature: Floats
) -> None:
    """Add the change of each branch on a row's paths to `by_feature[feature, row]`.

    The three arrays before it describe the branch into each node. A root is its own parent.
    """
    for tree in trees:
        for row in range(uint64(leaves.shape[1])):
            node = uint64(leaves[tree, row])
            while uint64(parents[node]) != node:
                by_feature[uint64(features[node]), row] += changes[node]
                node = uint64(parents[node])
