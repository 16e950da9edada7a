"""Models built without training, and tables whose values lie at and beside their thresholds."""

import math
import random
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pyarrow as pa

from sqltree.model.columns import Feature, Kind
from sqltree.model.model import Model, Target
from sqltree.model.outputs import leaf_output
from sqltree.model.records import numbers_of
from sqltree.model.tree import CategorySplit, MissingSplit, Node, ThresholdSplit, Tree

SECOND = 10**9
DAY = 86_400 * SECOND
INSTANTS = [-DAY - 1, -1, 0, 1500, 700 * 10**6, 18_262 * DAY, 18_262 * DAY + 123_456_789]
CONSTANTS = {
    Kind.INTEGER: [-(2**63), -7, -1, 0, 1, 2, 3, 100, 2**24 + 3, 2**53 + 1, 2**53 + 3, 2**63 - 2],
    Kind.FLOAT: [-math.inf, -1e300, -2.5, 0.0, 5e-324, 0.1, 0.3, 1.0, 5.03515, 2.0**53, 1e22],
    Kind.DECIMAL: [
        Decimal(text)
        for text in (
            *("-99999999999999999999999999999999999.998", "-2.500", "-0.001", "0.000", "0.100"),
            *("0.300", "3.000", "100.125", "12345678901234567890123456789012345.678"),
        )
    ],
    Kind.BOOLEAN: [False],
    Kind.STRING: sorted(
        ["", " ", "a", "A", "a ", "á", "a\0b", "O'Brien", "\\", "--", "\n", "{0}", "\xa0", "木"]
    ),
    Kind.DATE: [-719_161, -1, 0, 18_262, 2_932_895],
    Kind.TIME: [0, 1, 1500, 3600 * SECOND, 43_200 * SECOND + 999_999_999, DAY - SECOND],
    Kind.TIMESTAMP: INSTANTS,
    Kind.TIMESTAMPTZ: INSTANTS,
}
ARROW_TYPES = {
    Kind.INTEGER: pa.int64(),
    Kind.FLOAT: pa.float64(),
    Kind.DECIMAL: pa.decimal128(38, 3),
    Kind.BOOLEAN: pa.bool_(),
    Kind.STRING: pa.string(),
    Kind.DATE: pa.date32(),
    Kind.TIME: pa.time64("ns"),
    Kind.TIMESTAMP: pa.timestamp("ns"),
    Kind.TIMESTAMPTZ: pa.timestamp("ns", "America/New_York"),
}
FEATURES = (
    *(Feature(f'{kind} "x"', kind, kind is Kind.STRING) for kind in Kind),
    *(Feature(f"{kind} code", kind, categorical=True) for kind in Kind if kind.is_number),
)
REGRESSION = Target("y", Kind.FLOAT)
_NANOSECONDS = {"s": SECOND, "ms": 10**6, "us": 1000, "ns": 1}


def model_of(features, preorder, target=REGRESSION):
    """A model from its nodes in preorder: a split, or a leaf's `value` tuple."""
    nodes, subtrees = [None] * len(preorder), []
    for index in reversed(range(len(preorder))):
        item = preorder[index]
        if isinstance(item, tuple):
            nodes[index] = Node(1, float(sum(item)) if target.classes else 1.0, item, 0.0)
        else:
            left, right = subtrees.pop(), subtrees.pop()
            parent = _parent(nodes[left], nodes[right], target)
            nodes[index] = replace(parent, split=item, left=left, right=right)
        subtrees.append(index)
    estimator = "DecisionTreeClassifier" if target.classes else "DecisionTreeRegressor"
    return Model(estimator, {"max_depth": None}, target, tuple(features), (Tree(tuple(nodes)),))


def leaves_of(model, records):
    """The node id of the leaf that each record reaches in a model of one tree."""
    return [leaf for (leaf,) in numbers_of(model, records, [leaf_output(model)])]


def _parent(left, right, target):
    weight = left.weight + right.weight
    if target.classes:
        value = tuple(a + b for a, b in zip(left.value, right.value, strict=True))
    else:
        value = ((left.value[0] * left.weight + right.value[0] * right.weight) / weight,)
    return Node(left.rows + right.rows, weight, value, impurity=0.5, gain=0.25)


def random_model(seed, features=FEATURES, leaves=24, target=REGRESSION):
    rng = random.Random(seed)
    preorder, pending = [], [leaves]
    while pending:
        if (size := pending.pop()) > 1:
            preorder.append(_random_split(rng, features))
            left = rng.randint(1, size - 1)
            pending += [size - left, left]
        elif target.classes:
            preorder.append(tuple(float(rng.randint(1, 4)) for _ in target.classes))
        else:
            preorder.append((rng.uniform(-10, 10),))
    return model_of(features, preorder, target)


def _random_split(rng, features):
    index = rng.randrange(len(features))
    constants = CONSTANTS[features[index].kind]
    if rng.random() < 0.1:
        return MissingSplit(index)
    if not features[index].categorical:
        return ThresholdSplit(index, rng.choice(constants), rng.random() < 0.5)
    categories = tuple(sorted(rng.sample(constants, rng.randint(1, 8))))
    return CategorySplit(index, categories, rng.random() < 0.5, rng.random() < 0.5)


def probe_column(kind, arrow_type):
    """What a column of this type holds at and beside each constant of the kind, and NULL."""
    constants = CONSTANTS[kind]
    if kind is Kind.BOOLEAN:
        return pa.array([False, True, None])
    if kind is Kind.STRING:
        return pa.array([*constants, "unseen", "o'brien", "a\0", None]).cast(arrow_type)
    if pa.types.is_floating(arrow_type):
        return _probe_floats(constants, arrow_type)
    if kind.is_number:
        return _probe_exact_numbers(constants, arrow_type)
    if kind is Kind.DATE:
        return pa.array([*_beside(constants), None], arrow_type)
    unit = _NANOSECONDS[arrow_type.unit]
    counts = _beside(constant // unit for constant in constants)
    return pa.array([*(n for n in counts if n >= 0 or kind is not Kind.TIME), None], arrow_type)


def _beside(counts):
    return [count + step for count in counts for step in (-1, 0, 1)]


def _probe_floats(constants, arrow_type):
    with np.errstate(all="ignore"):
        at = np.array([float(value) for value in constants]).astype(f"f{arrow_type.byte_width}")
        beside = [*np.nextafter(at, -np.inf), *at, *np.nextafter(at, np.inf)]
    return pa.array([*map(float, beside), -0.0, math.inf, math.nan, -math.nan, None], arrow_type)


def _probe_exact_numbers(constants, arrow_type):
    if pa.types.is_decimal(arrow_type):
        scale, highest = arrow_type.scale, 10**arrow_type.precision - 1
        lowest = -highest
    else:
        limits = np.iinfo(str(arrow_type))
        scale, lowest, highest = 0, limits.min, limits.max
    finite = [value for value in constants if math.isfinite(value)]
    near = _beside(math.floor(Fraction(str(value)) * 10**scale) for value in finite)
    units = [lowest, *(count for count in near if lowest <= count <= highest), highest]
    if pa.types.is_decimal(arrow_type):
        units = [Decimal(f"{count}e-{scale}") for count in units]
    return pa.array([*units, None], arrow_type)


def probe_table(seed, features=FEATURES, rows=400):
    """Random combinations of each feature's probes."""
    rng = np.random.default_rng(seed)
    probes = {f.name: probe_column(f.kind, ARROW_TYPES[f.kind]) for f in features}
    return pa.table({name: p.take(rng.integers(len(p), size=rows)) for name, p in probes.items()})
