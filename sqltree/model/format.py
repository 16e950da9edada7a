"""Writes and reads the model file, which is JSON. The same model always gives the same bytes.

The layout is written here and not by `json.dumps(indent=...)`, so that each node has one line and
two models can be compared with `diff`.
"""

import hashlib
import json
import math
import re
from collections.abc import Iterable
from dataclasses import asdict
from typing import NoReturn, TextIO

from sqltree.errors import InputError
from sqltree.model.columns import Feature, Kind, Value
from sqltree.model.model import ESTIMATOR_NAMES, Method, Model, Target
from sqltree.model.parsing import read_model
from sqltree.model.profile import Bands, ColumnProfile
from sqltree.model.tree import CategorySplit, MissingSplit, Node, Split, ThresholdSplit, Tree
from sqltree.model.values import to_text

FORMAT = "sqltree"
VERSION = 3
"""The latest that is read. A model is written in the earliest version that can hold it."""

_LARGEST_SAFE_INTEGER = 2**53  # beyond it, readers that use doubles would round
_OPENING_CHARACTERS = 2**20
# A tool may have reordered the members, and the features or the trees may fill the opening.
_SIGN_OF_A_MODEL = re.compile(
    rf'"format"\s*:\s*"{FORMAT}"'
    rf'|"estimator"\s*:\s*"({"|".join(ESTIMATOR_NAMES.values())})'
    r'|"trees"\s*:\s*\[\s*\{\s*"nodes"'
)


def dumps(model: Model) -> str:
    """The text of the model's file."""
    features = (_json(_feature(feature)) for feature in model.features if not feature.is_exposure)
    members = {
        "format": _json(FORMAT),
        "version": _json(_earliest_version(model)),
        "estimator": _json(model.estimator),
        "parameters": _json(dict(model.parameters), sort_keys=True),
        "target": _json(_target(model.target)),
        "features": _block("[]", features, depth=1),
    }
    if model.automatic:
        members["automatic"] = _json(model.automatic)
    if model.imported_from:
        members["imported_from"] = _json(model.imported_from)
    if model.unshared_settings:
        members["unshared_settings"] = _json(model.unshared_settings)
    if model.weight_column is not None:
        members["sample_weight"] = _json(model.weight_column)
    if model.class_weights:
        members["class_weights"] = _json(list(map(_double, model.class_weights)))
    if model.ensemble_rows:
        members["training_rows"] = _json(model.ensemble_rows)
    if model.is_calibrated:
        members["calibration"] = _json({"method": model.link.name, **vars(model.link)})
    elif model.link is not model.implied_link:
        members["link"] = _json(model.link.name)
    if model.exposure is not None:
        exposure = model.features[model.exposure]
        members["exposure"] = _json({"name": exposure.name, "kind": exposure.kind})
    if model.baselines:
        members["baselines"] = _json(list(map(_double, model.baselines)))
    if model.history:
        members["history"] = _json(dict(model.history), sort_keys=True)
    if model.holdout:
        members["holdout"] = _json(asdict(model.holdout))
    if model.profile is not None:
        columns = (_json(_column_profile(*entry, model)) for entry in model.profile.items())
        members["profile"] = _block("[]", columns, depth=1)
    members["trees"] = _block("[]", (_tree(tree, model) for tree in model.trees), depth=1)
    return _block("{}", (f'"{key}": {value}' for key, value in members.items()), depth=0) + "\n"


def digest(model: Model) -> str:
    """The SHA-256 of the model's file, by which a score is traced to it."""
    return hashlib.sha256(dumps(model).encode()).hexdigest()


def loads(text: str) -> Model:
    """The model in `text`, which is checked in full."""
    return _parse(text, "the text")


def read(file: TextIO, name: str) -> Model:
    """The model in an open file, which errors call `name`."""
    try:
        # A data file given by mistake may be larger than memory.
        text = file.read(_OPENING_CHARACTERS)
        if text.lstrip().startswith("{") and _SIGN_OF_A_MODEL.search(text):
            text += file.read()
        elif file.read(1):
            raise _not_a_model(name, "it does not begin like one")
    except UnicodeDecodeError:
        raise _not_a_model(name, "it is not UTF-8 text") from None
    return _parse(text, name)


def _earliest_version(model: Model) -> int:
    sets_boosted_samples = model.method is Method.BOOSTING and "max_samples" in model.parameters
    has_covers = any(tree.nodes[0].cover for tree in model.trees)
    has_new_parameter = sets_boosted_samples or model.parameters.keys() & {"pos_label", "scoring"}
    chose_rounds = model.parameters.get("n_estimators") == "auto"
    if has_new_parameter or chose_rounds or has_covers or model.is_calibrated:
        return 3
    if "date_parts" in model.parameters or any(feature.date_part for feature in model.features):
        return 3
    if model.link is not model.implied_link or model.imported_from:
        return 2
    return 1


def _parse(text: str, source: str) -> Model:
    try:
        document = json.loads(text, parse_constant=_refuse, parse_float=_finite)
    except (ValueError, RecursionError) as error:
        if f'"{FORMAT}"' in text:
            raise InputError(f"{source} is a damaged model: it is not JSON ({error})") from None
        raise _not_a_model(source, "it is not JSON") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise _not_a_model(source, f'it has no "format": "{FORMAT}"')
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise InputError(f"{source} is a damaged model: its version is {version!r}")
    if version > VERSION:
        raise InputError(
            f"{source} has format version {version}, and this release reads up to version "
            f"{VERSION}; upgrade sqltree"
        )
    try:
        return read_model(document)
    except InputError as error:
        raise InputError(f"{source} is a damaged model: {error}") from None


def _not_a_model(source: str, reason: str) -> InputError:
    return InputError(
        f"{source} is not a sqltree model: {reason}; "
        "give a file written by `save` or by `sqltree train`"
    )


def _refuse(token: str) -> NoReturn:
    raise ValueError(f"{token} is not a finite number")


def _finite(token: str) -> float:
    number = float(token)
    if not math.isfinite(number):
        _refuse(token)
    return number


def _json(value: object, *, sort_keys: bool = False) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False, sort_keys=sort_keys)


def _block(brackets: str, items: Iterable[str], depth: int) -> str:
    margin = "\n" + "  " * depth
    return brackets[0] + ",".join(f"{margin}  {item}" for item in items) + margin + brackets[1]


def _target(target: Target) -> dict[str, object]:
    classes = [json_value(label, target.kind) for label in target.classes]
    return {"name": target.name, "kind": target.kind, "classes": classes}


def _feature(feature: Feature) -> dict[str, object]:
    entry: dict[str, object] = {
        "name": feature.name,
        "kind": feature.kind,
        "categorical": feature.categorical,
    }
    if feature.missing_range:
        return entry | {"missing_range": list(map(_double, feature.missing_range))}
    if feature.pair:
        return entry | {"pair": asdict(feature.pair)}
    if feature.date_part:
        return entry | {"date_part": asdict(feature.date_part)}
    return entry


def _column_profile(index: int, column: ColumnProfile, model: Model) -> dict[str, object]:
    entry: dict[str, object] = {"feature": index, "missing": column.missing}
    if isinstance(column, Bands):
        span = [column.lowest, column.highest]
        return entry | {"range": span, "edges": column.edges, "rows": column.rows}
    categories = [json_value(category, model.features[index].kind) for category in column.rows]
    rows = list(column.rows.values())
    return entry | {"categories": categories, "rows": rows, "unlisted": column.unlisted}


def _tree(tree: Tree, model: Model) -> str:
    nodes = (_json(_node(index, node, model)) for index, node in enumerate(tree.nodes))
    return f'{{"nodes": {_block("[]", nodes, depth=2)}}}'


def _node(index: int, node: Node, model: Model) -> dict[str, object]:
    entry = {
        "id": index,
        "rows": node.rows,
        "weight": _double(node.weight),
        "value": [_double(value) for value in node.value],
    }
    if node.cover:
        entry["cover"] = _double(node.cover)
    if model.method is not Method.BOOSTING:
        entry["impurity"] = _double(node.impurity)
    if node.split is None:
        return entry
    split = _split(node.split, model.features[node.split.feature].kind)
    saw_missing = None if isinstance(node.split, MissingSplit) else node.split.saw_missing
    # It serves the rules, which boosted trees do not have.
    if saw_missing is not None and model.method is not Method.BOOSTING:
        split["saw_missing"] = saw_missing
    children = {"left": node.left, "right": node.right}
    return entry | {"gain": _double(node.gain), "split": split} | children


def _double(number: float) -> float:
    """One spelling for equal numbers: 1 is written as 1.0, and -0.0 as 0.0."""
    return float(number) + 0.0


def _split(split: Split, kind: Kind) -> dict[str, object]:
    if isinstance(split, ThresholdSplit):
        test = {"type": "threshold", "threshold": json_value(split.threshold, kind)}
    elif isinstance(split, CategorySplit):
        test = {
            "type": "categories",
            "categories": [json_value(category, kind) for category in split.categories],
            "categories_left": split.categories_left,
        }
    else:
        return {"feature": split.feature, "type": "missing"}
    return {"feature": split.feature, **test, "missing_left": split.missing_left}


def json_value(value: Value, kind: Kind) -> object:
    """JSON's own type where every reader gets the value back exactly, and otherwise text."""
    if kind is Kind.BOOLEAN:
        return bool(value)
    if kind is Kind.INTEGER and abs(int(value)) <= _LARGEST_SAFE_INTEGER:
        return int(value)
    if kind is Kind.FLOAT and math.isfinite(float(value)):
        return _double(float(value))
    return to_text(value, kind)
