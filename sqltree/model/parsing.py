"""Building a model from its file's JSON. Every member is checked, since a file may be damaged."""

import math
import reprlib
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NoReturn, TypeVar

from sqltree.errors import InputError, listing
from sqltree.model.calibration import MAX_POINTS, Isotonic, Sigmoid
from sqltree.model.columns import OPERATORS, DatePart, Feature, Kind, Pair, Part, Value, parts_of
from sqltree.model.links import LOG, LOGIT, Link
from sqltree.model.model import (
    SCORE_UNIT,
    TASK_OF_ESTIMATOR,
    Holdout,
    Library,
    Method,
    Model,
    Target,
    Task,
)
from sqltree.model.profile import Bands, ColumnProfile, Shares
from sqltree.model.tree import CategorySplit, MissingSplit, Node, Split, ThresholdSplit, Tree
from sqltree.model.values import from_text

_T = TypeVar("_T")

_TYPE_NAMES = {
    bool: "true or false",
    int: "a whole number",
    str: "text",
    list: "a list",
    dict: "an object",
}
_WEIGHT_TOLERANCE = 1e-9  # each weight was rounded to a double on its own
_LEAST_POSITIVE = math.ulp(0.0)
_ROWS = range(1, 2**63)
_COUNTS = range(2**63)
_WIDEST_INTEGERS = range(-(2**127), 2**128)
_MAX_DECIMAL_DIGITS = 38


@dataclass(slots=True)
class _Entry:
    """A JSON value that knows its place in the file, for messages."""

    content: Any
    place: str

    def __getitem__(self, key: str) -> "_Entry":
        place = f"{self.place}.{key}" if self.place else key
        if key not in self.of_type(dict):
            raise InputError(f"{place} is absent")
        return _Entry(self.content[key], place)

    def refuse(self, expected: str) -> NoReturn:
        raise InputError(f"{self.place} is {reprlib.repr(self.content)}; expected {expected}")

    def of_type(self, expected: type[_T]) -> _T:
        if type(self.content) is not expected:
            self.refuse(_TYPE_NAMES[expected])
        return self.content

    def items(self) -> list["_Entry"]:
        return [_Entry(item, f"{self.place}[{at}]") for at, item in enumerate(self.of_type(list))]

    def text(self) -> str:
        try:
            return self.of_type(str).encode().decode()
        except UnicodeEncodeError:
            self.refuse("valid Unicode")

    def choice(self, choices: Iterable[str]) -> str:
        names = [str(choice) for choice in choices]
        if self.content not in names:
            self.refuse(f"one of {listing(names)}")
        return self.of_type(str)

    def integer(self, allowed: range) -> int:
        if self.of_type(int) not in allowed:
            first, last = allowed.start, allowed.stop - 1
            self.refuse(str(first) if first == last else f"a number from {first} to {last}")
        return self.of_type(int)

    def number(self, lowest: float = -math.inf) -> float:
        if type(self.content) not in (int, float) or abs(self.content) > sys.float_info.max:
            self.refuse("a finite number")
        if self.content < lowest:
            self.refuse(f"at least {lowest}")
        return float(self.content)

    def value(self, kind: Kind) -> Value:
        if kind is Kind.BOOLEAN:
            return self.of_type(bool)
        if kind is Kind.FLOAT:
            return float(self.content) if self.content in ("inf", "-inf") else self.number()
        if kind is Kind.INTEGER and not isinstance(self.content, str):
            return self.integer(_WIDEST_INTEGERS)
        try:
            value = from_text(self.text(), kind)
        except InputError:
            self.refuse(f"a value of kind {kind}")
        if kind is Kind.INTEGER:
            return _Entry(value, self.place).integer(_WIDEST_INTEGERS)
        digits = self.content.lstrip("-0").replace(".", "")
        if kind is Kind.DECIMAL and len(digits) > _MAX_DECIMAL_DIGITS:
            self.refuse(f"at most {_MAX_DECIMAL_DIGITS} digits")
        return value

    def sorted_values(self, kind: Kind) -> tuple[Value, ...]:
        values: list[Any] = [item.value(kind) for item in self.items()]
        if any(first >= second for first, second in pairwise(values)):
            self.refuse("distinct values in ascending order")
        return tuple(values)


def read_model(document: dict[str, object]) -> Model:
    root = _Entry(document, "")
    estimator = root["estimator"].choice(list(TASK_OF_ESTIMATOR))
    target = _target(root["target"], TASK_OF_ESTIMATOR[estimator] is Task.CLASSIFICATION)
    features = _features(root["features"])
    model = Model(estimator, root["parameters"].of_type(dict), target, features, trees=())
    if "imported_from" in document:
        model = replace(model, imported_from=Library(root["imported_from"].choice(Library)))
    elif any(feature.missing_range for feature in features):
        root["features"].refuse("a missing_range only in an imported model")
    trees = root["trees"].items()
    is_single_tree = model.method is Method.TREE
    if not trees or (is_single_tree and len(trees) > 1):
        expected = "one" if is_single_tree else "at least one"
        raise InputError(f"it has {len(trees)} trees; a {estimator} has {expected}")
    if model.method is Method.BOOSTING:
        scores = len(target.classes) if len(target.classes) > 2 else 1
        model = replace(model, baselines=_scores(root["baselines"], model, scores))
        if len(trees) % scores:
            raise InputError(f"it has {len(trees)} trees; each round adds {scores}")
    model = replace(model, link=model.implied_link)
    if "link" in document:
        model = replace(model, link=_link(root["link"], model))
    if "calibration" in document:
        model = replace(model, link=_calibration(root["calibration"], model))
    if "unshared_settings" in document:
        unshared = tuple(item.text() for item in root["unshared_settings"].items())
        model = replace(model, unshared_settings=unshared)
    if "automatic" in document:
        names = tuple(item.choice(list(model.parameters)) for item in root["automatic"].items())
        model = replace(model, automatic=names)
    if "training_rows" in document:
        model = replace(model, ensemble_rows=root["training_rows"].integer(_ROWS))
    if "sample_weight" in document:
        model = replace(model, weight_column=root["sample_weight"].text())
    if "class_weights" in document:
        weights = tuple(item.number(0) for item in root["class_weights"].items())
        if len(weights) != len(target.classes):
            root["class_weights"].refuse("a weight for each class")
        model = replace(model, class_weights=weights)
    if "history" in document:
        model = replace(model, history=_history(root["history"]))
    if "holdout" in document:
        model = replace(model, holdout=_holdout(root["holdout"]))
    if "profile" in document:
        columns = (_column_profile(entry, model) for entry in root["profile"].items())
        model = replace(model, profile=dict(columns))
    model = replace(model, trees=tuple(_tree(entry, model) for entry in trees))
    if "exposure" in document:
        model = replace(model, features=(*features, _exposure(root["exposure"], model)))
    return model


def _holdout(entry: _Entry) -> Holdout:
    groups, time = (
        None if entry[key].content is None else entry[key].text() for key in ("groups", "time")
    )
    seed, stratify = entry["random_state"].of_type(int), entry["stratify"].of_type(bool)
    return Holdout(entry["fraction"].number(0), seed, stratify, groups, time)


def _link(entry: _Entry, model: Model) -> Link:
    allowed = [model.implied_link]
    if model.method is Method.BOOSTING and not model.is_classifier:
        allowed += [LOG, LOGIT]
    by_name = {link.name: link for link in allowed}
    return by_name[entry.choice(by_name)]


def _calibration(entry: _Entry, model: Model) -> Link:
    if model.method is Method.TREE or len(model.target.classes) != 2:
        entry.refuse("none, since this is no ensemble of two classes")
    if entry["method"].choice([Sigmoid.name, Isotonic.name]) == Sigmoid.name:
        return Sigmoid(entry["slope"].number(0), entry["intercept"].number())
    scores = tuple(item.number() for item in entry["scores"].items())
    if not 1 <= len(scores) <= MAX_POINTS or any(low >= high for low, high in pairwise(scores)):
        entry["scores"].refuse(f"1 to {MAX_POINTS} distinct numbers in ascending order")
    chances = tuple(item.number(0) for item in entry["probabilities"].items())
    if len(chances) != len(scores) or any(low > high for low, high in pairwise([*chances, 1.0])):
        entry["probabilities"].refuse("one for each score, in ascending order up to 1")
    return Isotonic(scores, chances)


def _exposure(entry: _Entry, model: Model) -> Feature:
    if model.link is not LOG:
        entry.refuse("none, since the link is not 'log'")
    name = entry["name"].text()
    if any(column.name == name for column in model.columns):
        entry["name"].refuse("a column that is not a feature")
    kind = Kind(entry["kind"].choice(kind for kind in Kind if kind.is_number))
    return Feature(name, kind, is_exposure=True)


def _history(entry: _Entry) -> dict[str, tuple[float, ...]]:
    return {
        name: tuple(item.number() for item in entry[name].items()) for name in entry.of_type(dict)
    }


def _column_profile(entry: _Entry, model: Model) -> tuple[int, ColumnProfile]:
    index = entry["feature"].integer(range(len(model.columns)))
    column, missing = model.columns[index], entry["missing"].integer(_COUNTS)
    rows = tuple(item.integer(_COUNTS) for item in entry["rows"].items())
    profile: ColumnProfile
    if column.has_categories:
        categories = entry["categories"].sorted_values(column.kind)
        if len(rows) != len(categories):
            entry["rows"].refuse("a count for each category")
        unlisted = entry["unlisted"].integer(_COUNTS)
        profile = Shares(missing, dict(zip(categories, rows, strict=True)), unlisted)
    else:
        edges = tuple(item.number() for item in entry["edges"].items())
        if len(rows) != len(edges) + 1 or any(low >= high for low, high in pairwise(edges)):
            entry["edges"].refuse("numbers in ascending order, one fewer than the rows")
        span = [item.number() for item in entry["range"].items()]
        if len(span) != 2 or span[0] > span[1]:
            entry["range"].refuse("two numbers in order")
        profile = Bands(missing, edges, rows, *span)
    if not missing + profile.present:
        entry["rows"].refuse("at least one row")
    return index, profile


def _scores(entry: _Entry, model: Model, count: int) -> tuple[float, ...]:
    scores = tuple(item.number() for item in entry.items())
    if len(scores) != count:
        entry.refuse(f"{count} of them" if count > 1 else "one number")
    is_rounded = model.is_classifier and not model.imported_from
    if is_rounded and any(score % SCORE_UNIT for score in scores):
        entry.refuse("multiples of 2 ** -32")
    return scores


def _target(entry: _Entry, is_classifier: bool) -> Target:
    name = None if entry["name"].content is None else entry["name"].text()
    kind = Kind(entry["kind"].choice(Kind if is_classifier else [Kind.FLOAT]))
    classes = entry["classes"].sorted_values(kind)
    if bool(classes) != is_classifier:
        entry["classes"].refuse("at least one class" if is_classifier else "none, in a regression")
    return Target(name, kind, classes)


def _features(entry: _Entry) -> tuple[Feature, ...]:
    columns: list[Feature] = []
    derived: list[Feature] = []
    for item in entry.items():
        if columns and "date_part" in item.of_type(dict):
            derived.append(_date_part(item, columns))
        elif derived or (columns and "pair" in item.of_type(dict)):  # no column may follow one
            derived.append(_pair(item, columns))
        else:
            columns.append(_column(item))
    features = (*columns, *derived)
    if len({feature.name for feature in features}) < len(features):
        entry.refuse("distinct names")
    return features


def _column(entry: _Entry) -> Feature:
    kind = Kind(entry["kind"].choice(Kind))
    if "pair" in entry.content:
        entry.refuse("a column, since pairs come last")
    if "date_part" in entry.content:
        entry.refuse("a column, since date parts come last")
    column = Feature(entry["name"].text(), kind, entry["categorical"].of_type(bool))
    if "missing_range" not in entry.content:
        return column
    match [item.number() for item in entry["missing_range"].items()]:
        case [low, high] if low <= high and kind is Kind.FLOAT and not column.categorical:
            return replace(column, missing_range=(low, high))
    entry["missing_range"].refuse("two numbers in order, for a float that is not categorical")


def _pair(entry: _Entry, columns: Sequence[Feature]) -> Feature:
    def side(position: _Entry) -> int:
        index = position.integer(range(len(columns)))
        if columns[index].categorical or not columns[index].kind.is_number:
            position.refuse("a number column that is not categorical")
        return index

    parts = entry["pair"]
    parts["operator"].choice(OPERATORS)
    pair = Pair(side(parts["left"]), parts["operator"].content, side(parts["right"]))
    if entry["categorical"].of_type(bool):
        entry["categorical"].refuse("false, in a pair")
    return Feature(entry["name"].text(), Kind(entry["kind"].choice([Kind.FLOAT])), pair=pair)


def _date_part(entry: _Entry, columns: Sequence[Feature]) -> Feature:
    position = entry["date_part"]["column"]
    index = position.integer(range(len(columns)))
    if columns[index].categorical or not parts_of(columns[index].kind):
        position.refuse("a date or timestamp column that is not categorical")
    part = Part(entry["date_part"]["part"].choice(parts_of(columns[index].kind)))
    if entry["categorical"].of_type(bool) != part.is_categorical:
        entry["categorical"].refuse("true in a weekday or a month, and false in another part")
    kind = Kind(entry["kind"].choice([Kind.INTEGER]))
    return Feature(entry["name"].text(), kind, part.is_categorical, date_part=DatePart(index, part))


def _tree(entry: _Entry, model: Model) -> Tree:
    entries = entry["nodes"].items()
    if not entries:
        entry["nodes"].refuse("at least one node")
    nodes = []
    for index, item in enumerate(entries):
        item["id"].integer(range(index, index + 1))
        node = _node(item, model, range(len(entries)))
        if "cover" in entries[0].content:
            node = replace(node, cover=item["cover"].number(_LEAST_POSITIVE))
        nodes.append(node)
    _check_preorder(nodes, entries)
    for node, item in zip(nodes, entries, strict=True):
        if node.split:
            _check_sums(node, nodes[node.left], nodes[node.right], item)
    return Tree(tuple(nodes))


def _node(entry: _Entry, model: Model, ids: range) -> Node:
    # Another library may not have recorded how many rows reached a boosted node.
    may_be_empty = bool(model.imported_from) and model.method is Method.BOOSTING
    rows = entry["rows"].integer(_COUNTS if may_be_empty else _ROWS)
    weight = entry["weight"].number()
    if weight < 0 or (weight == 0 and not may_be_empty):
        entry["weight"].refuse("a positive number")
    if model.method is Method.BOOSTING:
        value, impurity = _scores(entry["value"], model, 1), 0.0
    else:
        value = _node_value(entry["value"], model.target, weight)
        impurity = entry["impurity"].number()
    if entry.content.keys().isdisjoint(("split", "left", "right")):
        return Node(rows, weight, value, impurity)
    split = _split(entry["split"], model.features)
    left, right = entry["left"].integer(ids), entry["right"].integer(ids)
    return Node(rows, weight, value, impurity, entry["gain"].number(), split, left, right)


def _node_value(entry: _Entry, target: Target, weight: float) -> tuple[float, ...]:
    value = tuple(item.number(0 if target.classes else -math.inf) for item in entry.items())
    if len(value) != max(len(target.classes), 1):
        entry.refuse("one weight for each class" if target.classes else "the mean alone")
    if target.classes and not math.isclose(sum(value), weight, rel_tol=_WEIGHT_TOLERANCE):
        entry.refuse(f"class weights that sum to the node's, {weight}")
    return value


def _split(entry: _Entry, features: tuple[Feature, ...]) -> Split:
    index = entry["feature"].integer(range(len(features)))
    feature = features[index]
    is_unordered = feature.categorical or feature.kind is Kind.STRING
    types = ["categories" if is_unordered else "threshold", "missing"]
    if entry["type"].choice(types) == "missing":
        return MissingSplit(index)
    missing_left = entry["missing_left"].of_type(bool)
    saw_missing = entry["saw_missing"].of_type(bool) if "saw_missing" in entry.content else None
    if is_unordered:
        categories = entry["categories"].sorted_values(feature.kind)
        categories_left = entry["categories_left"].of_type(bool)
        return CategorySplit(index, categories, categories_left, missing_left, saw_missing)
    threshold = entry["threshold"].value(feature.kind)
    if threshold is True:
        entry["threshold"].refuse("false, the only threshold of a boolean")
    return ThresholdSplit(index, threshold, missing_left, saw_missing)


def _check_preorder(nodes: list[Node], entries: list[_Entry]) -> None:
    """A walk from the root, left side first, must meet every node once and in the file's order."""
    pending = [0]
    for index, node in enumerate(nodes):
        if not pending or pending.pop() != index:
            raise InputError(f"{entries[index].place} is not where its parent says, in preorder")
        if node.split:
            pending += (node.right, node.left)
    if pending:
        raise InputError(f"{entries[pending[-1]].place} is reached twice")


def _check_sums(node: Node, left: Node, right: Node, entry: _Entry) -> None:
    if node.rows != left.rows + right.rows:
        entry["rows"].refuse(f"the sum of its children's, {left.rows + right.rows}")
    if not math.isclose(node.weight, left.weight + right.weight, rel_tol=_WEIGHT_TOLERANCE):
        entry["weight"].refuse(f"the sum of its children's, {left.weight + right.weight}")
    if not math.isclose(node.cover, left.cover + right.cover, rel_tol=_WEIGHT_TOLERANCE):
        entry["cover"].refuse(f"the sum of its children's, {left.cover + right.cover}")
