"""Reads XGBoost's JSON and UBJSON formats, which its objects can write too.

XGBoost rounds each input to a float32, and sends `x < condition` left. A split on categories sends
those that it lists right, and other codes left. Every split has a side for missing values.
"""

import json
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from sqltree.errors import InputError, listing, warn
from sqltree.model.importers import float32, inputs, ubjson
from sqltree.model.importers.booleans import with_booleans
from sqltree.model.importers.columns import Column, Hints
from sqltree.model.importers.settings import read_xgboost_settings
from sqltree.model.importers.trees import Objective, boosted_model, preorder, target_of
from sqltree.model.links import IDENTITY, LOG, LOGIT
from sqltree.model.model import Library, Model
from sqltree.model.tree import Node, Split

_LIBRARY = Library.XGBOOST
_REGRESSIONS = {
    **dict.fromkeys(
        (
            *("reg:squarederror", "reg:linear", "reg:squaredlogerror", "reg:pseudohubererror"),
            *("reg:absoluteerror", "reg:quantileerror"),
        ),
        IDENTITY,
    ),
    **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie"), LOG),
    **dict.fromkeys(("binary:logistic", "reg:logistic"), LOGIT),
}
_MULTICLASS = ("multi:softprob", "multi:softmax")
_MODEL_MEMBERS = {
    *("cats", "gbtree_model_param", "iteration_indptr", "tree_info", "trees", "weight_drop"),
}
_TREE_MEMBERS = {
    *("base_weights", "categories", "categories_nodes", "categories_segments", "categories_sizes"),
    *("default_left", "id", "leaf_child_counts", "left_children", "loss_changes", "parents"),
    *("right_children", "split_conditions", "split_indices", "split_type", "sum_hessian"),
    "tree_param",
}
_NUMERICAL, _CATEGORICAL = 0, 1  # the split types
_LEAST_PROBABILITY = float32.rounded(1e-6)  # XGBoost keeps a base score so far from 0 and 1
_LEAST_MEAN = 1e-300  # stands for a base score of 0, whose logarithm is infinite
_FIRST_TO_SAVE_UNICODE = [3, 4]
_UNRECORDED = "any that its file does not record, such as monotone_constraints"


def read_xgboost(x: Any, hints: Hints, missing: float | None) -> Model:
    """The model of a `Booster`, of one of the scikit-learn wrappers, or in a file."""
    if isinstance(x, str | os.PathLike):
        data = inputs.read_file(x, _LIBRARY)
        with inputs.parsing(repr(os.fspath(x)), _LIBRARY):
            is_binary = data.startswith(inputs.UBJSON_OPENINGS)
            document = ubjson.loads(data) if is_binary else json.loads(data)
            wrapper = _saved_wrapper(document)
            role = wrapper.get("_estimator_type", "wrapper") if wrapper else None
            return _model(document, hints, missing, role, config={})
    classes = inputs.class_names(x, _LIBRARY)
    if "Booster" not in classes and "XGBModel" not in classes:
        expected = "a Booster, XGBClassifier or XGBRegressor, or the path of a model file"
        raise inputs.refusal(x, _LIBRARY, expected)
    booster, role = x, None
    if "XGBModel" in classes:
        if not x.__sklearn_is_fitted__():
            raise inputs.not_fitted(x)
        booster = x.get_booster()
        role = "classifier" if "XGBClassifier" in classes else "regressor"
        missing = x.missing if missing is None else missing
    with inputs.parsing(f"this {type(x).__name__}", _LIBRARY):
        inputs.check_predicts_as_library(x, _LIBRARY)
        document = json.loads(booster.save_raw("json"))
        model = _model(document, hints, missing, role, json.loads(booster.save_config())["learner"])
    if callable(getattr(x, "objective", None)):  # the booster records the default in its place
        return replace(model, parameters={**model.parameters, "loss": "custom"})
    return model


def _saved_wrapper(document: Any) -> dict[str, Any]:
    """What a wrapper saved of itself: its role, and before release 2 its parameters and labels."""
    return dict(json.loads(document["learner"]["attributes"].get("scikit_learn", "{}")))


def _model(
    document: Any, hints: Hints, missing: float | None, role: str | None, config: Any
) -> Model:
    """`role` is that of the wrapper that holds the booster, if one does. A file has no `config`."""
    learner, wrapper = document["learner"], _saved_wrapper(document)
    booster, parameters = learner["gradient_booster"], learner["learner_model_param"]
    if booster["name"] == "gblinear":
        raise InputError("it is a linear model (gblinear), and has no trees")
    inputs.check_known("booster", [booster["name"]], ("gbtree", "dart"))
    if int(parameters.get("num_target", 1)) > 1:
        raise InputError("it predicts several targets, labels or quantiles, and sqltree only one")
    ensemble = booster.get("gbtree", booster)["model"]
    inputs.check_known("member", ensemble, _MODEL_MEMBERS)
    scores = max(int(parameters["num_class"]), 1)
    if not ensemble["trees"]:
        raise InputError("the model has no trees")
    if any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in ensemble["trees"]):
        raise InputError("its leaves hold vectors (multi_output_tree), and sqltree's one number")
    if scores > len(ensemble["trees"]):
        raise ValueError("it has more classes than trees")
    name = learner["objective"]["name"]
    objective = _objective(name, scores, role, wrapper.get("classes_") if role else None)
    missing = wrapper.get("missing") if missing is None else missing
    columns = _columns(document, ensemble, hints, missing)
    # Dart gives each tree a weight.
    weights = (
        booster.get("weight_drop") or ensemble.get("weight_drop") or [1] * len(ensemble["trees"])
    )
    trees = [
        _nodes(ensemble["trees"][at], columns, float32.rounded(weights[at]))
        for at in _tree_order(learner, ensemble, scores, stops_at_best=role is not None)
    ]
    baselines = _baselines(parameters["base_score"], objective, name, scores)
    model = boosted_model(_LIBRARY, columns.values(), objective, baselines, trees)
    sections = (config, wrapper, learner["objective"], ensemble["gbtree_model_param"])
    settings = read_xgboost_settings(sections, name, model, learner.get("feature_names", ()))
    model = replace(model, parameters=settings)
    # A booster that was loaded from a file has no metrics, and defaults for its settings.
    if not config.get("metrics") and "n_estimators" not in wrapper:
        model = replace(model, unshared_settings=(_UNRECORDED,))
    types = enumerate(learner.get("feature_types", ()))
    return with_booleans(model, {columns[at].feature.name for at, kind in types if kind == "i"})


def _objective(
    name: str, scores: int, role: str | None, labels: Sequence[object] | None
) -> Objective:
    is_classifier = role == "classifier" or (name == "binary:logistic" and role != "regressor")
    if name in _MULTICLASS or (is_classifier and _REGRESSIONS.get(name) is LOGIT):
        return Objective(LOGIT, target_of(labels or range(max(scores, 2))))
    if name in _REGRESSIONS and not is_classifier and scores == 1:
        return Objective(_REGRESSIONS[name])
    reason = "has no counterpart in sqltree for this kind of model"
    if name.startswith("rank:"):
        reason = "is for ranking"
    raise InputError(f"its objective, {name!r}, {reason}")


def _baselines(text: str, objective: Objective, name: str, scores: int) -> list[float]:
    """The base score is one number or one for each class.

    XGBoost saves it as a prediction, after the link, except for a softmax.
    """
    bases = [float32.rounded(float(number)) for number in text.strip("[]").split(",")]
    if name in _MULTICLASS or objective.link is IDENTITY:
        return bases * scores if len(bases) == 1 else bases
    (base,) = bases
    if objective.link is LOG:
        return [math.log(base or _LEAST_MEAN)]
    probability = min(max(base, _LEAST_PROBABILITY), float32.rounded(1 - _LEAST_PROBABILITY))
    return [-math.log(float32.rounded(1 / probability) - 1)]


def _tree_order(learner: Any, ensemble: Any, scores: int, *, stops_at_best: bool) -> Iterator[int]:
    """The trees that `predict` uses, with the classes taking turns.

    After early stopping the wrappers predict with the best round, but a `Booster` with all.
    """
    classes = ensemble["tree_info"]
    if len(classes) != len(ensemble["trees"]):
        raise ValueError("it has not as many trees as it says")
    if (best := learner["attributes"].get("best_iteration")) is not None:
        in_a_round = scores * int(ensemble["gbtree_model_param"].get("num_parallel_tree", 1))
        end = (int(best) + 1) * in_a_round
        if stops_at_best:
            classes = classes[:end]
        elif end < len(classes):
            kept = end // scores if scores > 2 else end
            warn(
                f"all {len(classes) // in_a_round} rounds are imported, as Booster.predict uses "
                f"them all, but early stopping found the best model after {int(best) + 1}; for "
                f"that one, call truncated({kept}) on the imported model"
            )
    by_class = [[at for at, c in enumerate(classes) if c == score] for score in range(scores)]
    return (at for turn in zip(*by_class, strict=True) for at in turn)


def _columns(
    document: Any, ensemble: Any, hints: Hints, missing: float | None
) -> dict[int, Column]:
    learner = document["learner"]
    count = int(learner["learner_model_param"]["num_feature"])
    names = hints.names(learner.get("feature_names", ()), count)
    types = learner.get("feature_types", ())
    coded = {at for at, kind in enumerate(types) if kind == "c"}
    split_on = {
        tree["split_indices"][node]
        for tree in ensemble["trees"]
        for node in tree.get("categories_nodes", ())
    }
    encodings = dict(enumerate(ensemble.get("cats", {}).get("enc", ())))
    missing_range = _missing_range(missing)
    columns = {}
    for at, name in enumerate(names):
        values = hints.categories.get(name)
        if values is None and encodings.get(at, {}).get("values"):
            values = _recorded_values(
                name, encodings[at], document["version"], is_used=at in split_on
            )
        is_code = at in coded or at in split_on
        columns[at] = Column(at, name, values=values, is_code=is_code, missing_range=missing_range)
    # A model of a frame has names, and never the type "q", which only a caller can give.
    may_be_of_frame = learner.get("feature_names") and "q" not in types
    unknown = [names[at] for at in sorted(split_on) if names[at] not in hints.categories]
    if unknown and may_be_of_frame and not encodings:
        raise InputError(
            f"it does not record the categories of {listing(unknown)}, as happens before XGBoost "
            "3.1 and after booster[:n] or save_best; list them in categories (--categories), in "
            f"the order of their codes, as in categories={{{unknown[0]!r}: "
            f"frame[{unknown[0]!r}].cat.categories}}"
        )
    return columns


def _missing_range(missing: float | None) -> tuple[float, float] | None:
    """The doubles that XGBoost takes for `missing`, once it has rounded them."""
    if missing is None or math.isnan(missing):
        return None
    ends = float32.equal_range(missing)
    if not all(map(math.isfinite, ends)):
        raise InputError(f"missing is {missing}, and only NaN or a finite number can be kept")
    return ends


def _recorded_values(
    name: str, encoding: Any, version: list[int], *, is_used: bool
) -> Sequence[object] | None:
    """A column's categories, which are integers or, as in Arrow, offsets into bytes of text."""
    if "offsets" not in encoding:
        return list(encoding["values"])
    text = bytes(signed % 256 for signed in encoding["values"])
    if text.isascii() or version >= _FIRST_TO_SAVE_UNICODE:
        return [text[start:end].decode() for start, end in pairwise(encoding["offsets"])]
    if not is_used:
        return None
    # From pandas, XGBoost 3.2 counts characters for the offsets, and so cuts the bytes wrongly.
    raise InputError(
        f"XGBoost may have garbled the categories of {name!r}, as it does those that are not all "
        "ASCII; list them in categories (--categories), in the order of their codes"
    )


def _nodes(tree: Any, columns: Mapping[int, Column], weight: float) -> list[Node]:
    inputs.check_known("trees' member", tree, _TREE_MEMBERS)
    inputs.check_known("split type", tree.get("split_type", ()), (_NUMERICAL, _CATEGORICAL))
    lefts, rights = tree["left_children"], tree["right_children"]
    conditions = tree["split_conditions"]
    segments = (tree.get(f"categories_{part}", ()) for part in ("nodes", "segments", "sizes"))
    codes = {
        node: tree["categories"][start : start + size]
        for node, start, size in zip(*segments, strict=True)
    }

    def node_at(at: int) -> Node:
        if at < 0:
            raise ValueError(f"a node has the child {at}")
        if lefts[at] == -1:  # a leaf's value is where a split's condition is
            step = float32.rounded(conditions[at]) * weight
            return Node(0, float32.rounded(tree["sum_hessian"][at]), (step,), 0.0)
        column, missing_left = columns[tree["split_indices"][at]], bool(tree["default_left"][at])
        split: Split
        if at in codes:
            split = column.among(codes[at], left=False, missing_left=missing_left)
        else:
            split = column.up_to(float32.last_below(conditions[at]), missing_left=missing_left)
        gain = float32.rounded(tree["loss_changes"][at])
        return Node(0, 0.0, (), 0.0, gain, split, lefts[at], rights[at])

    return preorder(0, node_at)
