"""The leaf that a row reaches, in the form that Spark runs fastest.

Spark's code for a CASE passes each result through a field, and a nullable column adds a test to
every use. Nested IFs over the packed words need neither, and take under half the time.
"""

import itertools

import numpy as np

from sqltree.engines.spark.bit_packing import BitPacking
from sqltree.sql.algebra import Sql, SqlAlgebra
from sqltree.sql.training.routing import Router
from sqltree.training.binning.codings import MISSING, Coding, code_name
from sqltree.training.nodes import CutRule, GrowingNode, SetRule

_MASK_BITS = 6  # a mask has a bit for each of 64 codes


def write_leaf(router: Router, packing: BitPacking, root: GrowingNode) -> str:
    """As `Router.leaf`, which takes over a tree that is too deep to nest."""
    a, codings = router.a, router.plan.codings
    nesting = a.dialect.limits.nesting
    if nesting and max(leaf.depth for leaf in root.leaves()) > nesting // 2:
        return router.leaf(root)
    places = itertools.count()

    def write(node: GrowingNode) -> str:
        if not node.fork:
            return str(next(places))
        rule = node.fork.rule
        code = packing.extract(code_name(rule.feature))
        goes_left = _write_test(a, rule, codings[rule.feature], code)
        return f"if({goes_left}, {write(node.fork.left)}, {write(node.fork.right)})"

    return write(root)


def _write_test(a: SqlAlgebra, rule: CutRule | SetRule, coding: Coding, code: Sql) -> Sql:
    if isinstance(rule, CutRule):
        is_low = code <= a.constant(rule.last_left)
        if rule.missing_left or not coding.has_missing:
            return is_low
        return is_low & (code > a.constant(MISSING))
    flags = np.packbits(rule.sides(coding), bitorder="little")
    masks = np.pad(flags, (0, -len(flags) % 8)).view("<i8").tolist()
    mask = a.constant(masks[0])
    if len(masks) > 1:
        mask = a.look_up(np.array(masks).view(np.uint64), a.shift_right(code, _MASK_BITS))
    # A shift takes only the low six bits of its distance.
    return Sql(f"shiftright({a.whole(mask)}, {a.cast(code, a.int32_type)}) & 1") == a.constant(1)
