"""Reads LightGBM's text format, which its objects can write too.

LightGBM compares doubles, and sends `x <= threshold` left. It reads any number within 1e-35 of zero
as zero. Each split says what is missing: NaN, NaN and zero, or nothing, in which case NaN is zero.
A split on categories sends those in its bitset left, and all else right.
"""

import json
import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from enum import IntEnum
from typing import Any

from sqltree.errors import InputError
from sqltree.model.importers import float32, inputs
from sqltree.model.importers.columns import Column, Hints, set_bits
from sqltree.model.importers.lightgbm_categories import CodeRange, match_categories
from sqltree.model.importers.settings import read_lightgbm_settings
from sqltree.model.importers.trees import Objective, boosted_model, preorder, target_of
from sqltree.model.links import IDENTITY, LOG, LOGIT
from sqltree.model.model import Library, Model
from sqltree.model.tree import Node, Split

_LIBRARY = Library.LIGHTGBM
_NEARLY_ZERO = float32.rounded(1e-35)
_IS_CATEGORICAL, _DEFAULT_LEFT = 1, 2  # the low bits of a decision type
_REGRESSIONS = {
    **dict.fromkeys(
        ("regression", "regression_l1", "huber", "fair", "quantile", "mape", "custom"), IDENTITY
    ),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), LOG),
    **dict.fromkeys(("binary", "cross_entropy"), LOGIT),
}
_REFUSALS = {
    "lambdarank": "is for ranking",
    "rank_xendcg": "is for ranking",
    "multiclassova": "gives probabilities that do not sum to 1",
}
_VERSIONS = ("v2", "v3", "v4")
_HEADER_MEMBERS = {
    *("tree", "version", "num_class", "num_tree_per_iteration", "label_index", "max_feature_idx"),
    *("objective", "average_output", "feature_names", "monotone_constraints", "feature_infos"),
    "tree_sizes",
}
_TREE_MEMBERS = {
    *("num_leaves", "num_cat", "split_feature", "split_gain", "threshold", "decision_type"),
    *("left_child", "right_child", "leaf_value", "leaf_weight", "leaf_count", "internal_value"),
    *("internal_weight", "internal_count", "cat_boundaries", "cat_threshold", "is_linear"),
    "shrinkage",
}
_DECISION_TYPES = range(12)


class _Missing(IntEnum):
    """What a split takes for missing."""

    NOTHING = 0
    ZERO = 1
    NAN = 2


def _missing_type(decision: int) -> _Missing:
    """It is in the bits of a decision type above the two flags."""
    return _Missing(decision >> 2)


def read_lightgbm(x: Any, hints: Hints) -> Model:
    """The model of a `Booster`, of one of the scikit-learn wrappers, or in a text file."""
    if isinstance(x, str | os.PathLike):
        data = inputs.read_file(x, _LIBRARY)
        with inputs.parsing(repr(os.fspath(x)), _LIBRARY):
            return _model(data.decode("utf-8-sig").replace("\r\n", "\n"), hints)
    classes = inputs.class_names(x, _LIBRARY)
    if "Booster" not in classes and "LGBMModel" not in classes:
        expected = "a Booster, LGBMClassifier or LGBMRegressor, or the path of a model file"
        raise inputs.refusal(x, _LIBRARY, expected)
    if "LGBMModel" in classes and not x.__sklearn_is_fitted__():
        raise inputs.not_fitted(x)
    booster = x if "Booster" in classes else x.booster_
    with inputs.parsing(f"this {type(x).__name__}", _LIBRARY):
        inputs.check_predicts_as_library(x, _LIBRARY)
        # Like `predict`, this stops at the best iteration.
        model = _model(
            booster.model_to_string(),
            hints,
            labels=x.classes_ if "LGBMClassifier" in classes else None,
            is_regressor="LGBMRegressor" in classes,
            categories=booster.pandas_categorical,
        )
    if (weights := getattr(x, "class_weight", None)) is None:
        return model
    if "class_weight" in model.parameters:
        model = replace(model, unshared_settings=("scale_pos_weight or is_unbalance",))
    # The wrapper turns these into the rows' weights, so the booster never sees them.
    return replace(model, parameters={**model.parameters, "class_weight": weights})


def _model(
    text: str,
    hints: Hints,
    *,
    labels: Iterable[object] | None = None,
    is_regressor: bool = False,
    categories: Sequence[Sequence[object]] | None = None,
) -> Model:
    body, end, footer = text.partition("\nend of trees\n")
    if not end or ("\nparameters:\n" in footer and "\nend of parameters" not in footer):
        raise ValueError("it is cut short")
    header, *sections = map(_members, re.split(r"^Tree=\d+$", body, flags=re.MULTILINE))
    inputs.check_known("format", [header["version"]], _VERSIONS)
    inputs.check_known("member", header, _HEADER_MEMBERS)
    if "tree_sizes" in header and len(sections) != len(header["tree_sizes"].split()):
        raise ValueError("it has not as many trees as its header says")
    scores = int(header["num_tree_per_iteration"])
    if scores > len(sections) > 0:
        raise ValueError("it has more classes than trees")
    # In a random forest, the iterations are averaged.
    divisor = len(sections) // scores if "average_output" in header else 1
    name, *options = header.get("objective", "custom").split()
    objective = _objective(name, options, scores, divisor, labels, is_regressor)
    trees = list(map(_Tree, sections))
    recorded = re.search(r"^pandas_categorical:(.*)", footer, re.MULTILINE)
    if categories is None and recorded:
        categories = json.loads(recorded[1])
    columns = _columns(header, footer, trees, categories or [], hints)
    nodes = [tree.nodes(columns) for tree in trees]
    # The first trees already hold the initial scores.
    model = boosted_model(_LIBRARY, columns.values(), objective, [0.0] * scores, nodes)
    return replace(model, parameters=read_lightgbm_settings(footer, name, model))


def _members(section: str) -> dict[str, str]:
    lines = filter(None, section.split("\n"))
    return {key: value for key, _, value in (line.partition("=") for line in lines)}


def _objective(
    name: str,
    words: Iterable[str],
    scores: int,
    divisor: int,
    labels: Iterable[object] | None,
    is_regressor: bool,
) -> Objective:
    options = {key: value for key, _, value in (word.partition(":") for word in words)}
    if "sqrt" in options:
        raise InputError("reg_sqrt squares the sum of the trees, which no link of sqltree does")
    inputs.check_known("objective's option", options, ("sigmoid", "num_class"))
    factor = float(options.get("sigmoid", 1)) / divisor
    is_classifier = name in ("binary", "multiclass") or labels is not None
    if is_classifier and not is_regressor and name in ("binary", "multiclass", "cross_entropy"):
        return Objective(
            LOGIT, target_of(range(max(scores, 2)) if labels is None else labels), factor
        )
    if name in _REGRESSIONS and labels is None and scores == 1:
        return Objective(_REGRESSIONS[name], factor=factor)
    reason = _REFUSALS.get(name, "has no counterpart in sqltree for this kind of model")
    raise InputError(f"its objective, {name!r}, {reason}")


def _columns(
    header: Mapping[str, str],
    footer: str,
    trees: Sequence["_Tree"],
    categories: Sequence[Sequence[object]],
    hints: Hints,
) -> dict[int, Column]:
    recorded, count = header["feature_names"].split(" "), int(header["max_feature_idx"]) + 1
    if len(recorded) != count:
        raise ValueError(f"it names {len(recorded)} of its {count} features")
    is_unnamed = all(name == f"Column_{at}" for at, name in enumerate(recorded))
    names = hints.names([] if is_unnamed else recorded, count)
    decisions: dict[int, set[int]] = {}
    for tree in trees:
        for feature, decision in zip(tree.features, tree.decisions, strict=True):
            decisions.setdefault(feature, set()).add(decision)
    declared = re.search(r"^\[categorical_feature: ([\d,]+)\]", footer, re.MULTILINE)
    positions = declared[1].split(",") if declared else []
    ranges = [
        CodeRange.parse(info, is_declared=str(at) in positions, is_used=at in decisions)
        for at, info in enumerate(header["feature_infos"].split())
    ]
    values = match_categories(categories, dict(zip(names, ranges, strict=True)), hints.categories)
    columns = {}
    for index, name in enumerate(names):
        used = decisions.get(index, set())
        missing = {_missing_type(each) for each in used if not each & _IS_CATEGORICAL}
        if missing >= {_Missing.ZERO, _Missing.NAN}:
            raise InputError(f"only some of its trees take a zero in {name!r} for missing")
        columns[index] = Column(
            index,
            name,
            values=values.get(name),
            is_code=ranges[index].is_categorical or any(each & _IS_CATEGORICAL for each in used),
            missing_range=(-_NEARLY_ZERO, _NEARLY_ZERO) if _Missing.ZERO in missing else None,
        )
    return columns


class _Tree:
    """One tree's arrays. Splits are numbered from 0 up, and leaves from -1 down."""

    def __init__(self, members: Mapping[str, str]) -> None:
        if members.get("is_linear") == "1":
            raise InputError("it has linear leaves (linear_tree), and sqltree's hold one number")
        inputs.check_known("trees' member", members, _TREE_MEMBERS)

        def integers(key: str) -> list[int]:
            return list(map(int, members.get(key, "").split()))

        def floats(key: str) -> list[float]:
            return list(map(float, members.get(key, "").split()))

        self.features, self.decisions = integers("split_feature"), integers("decision_type")
        inputs.check_known("decision type", self.decisions, _DECISION_TYPES)
        self._thresholds, self._gains = floats("threshold"), floats("split_gain")
        self._lefts, self._rights = integers("left_child"), integers("right_child")
        self._starts, self._bitsets = integers("cat_boundaries"), integers("cat_threshold")
        self._values = floats("leaf_value")
        self._rows = integers("leaf_count") or [0]  # a tree of one leaf may record neither
        self._weights = floats("leaf_weight") or list(map(float, self._rows))
        if not int(members["num_leaves"]) == len(self._values) == len(self.features) + 1:
            raise ValueError("a tree has not as many leaves as it says")

    def nodes(self, columns: Mapping[int, Column]) -> list[Node]:
        def node_at(at: int) -> Node:
            if at < 0:
                leaf = -at - 1
                return Node(self._rows[leaf], self._weights[leaf], (self._values[leaf],), 0.0)
            split = self._split(at, columns[self.features[at]])
            return Node(0, 0.0, (), 0.0, self._gains[at], split, self._lefts[at], self._rights[at])

        return preorder(0 if self.features else -1, node_at)

    def _split(self, at: int, column: Column) -> Split:
        decision, threshold = self.decisions[at], self._thresholds[at]
        if decision & _IS_CATEGORICAL:
            start, end = self._starts[int(threshold) : int(threshold) + 2]
            return column.among(set_bits(self._bitsets[start:end]), left=True, missing_left=False)
        zero_left = threshold >= 0
        if abs(threshold) <= _NEARLY_ZERO:
            threshold = _NEARLY_ZERO if zero_left else math.nextafter(-_NEARLY_ZERO, -math.inf)
        is_nan_zero = _missing_type(decision) is _Missing.NOTHING
        missing_left = zero_left if is_nan_zero else bool(decision & _DEFAULT_LEFT)
        return column.up_to(threshold, missing_left=missing_left)
