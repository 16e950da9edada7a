"""Explains one record's prediction by the tests on its way from the root to its leaf."""

from dataclasses import dataclass, field, replace

from sqltree.display import phrases
from sqltree.display.rules import outcome, probability_column
from sqltree.display.tables import TableColumn, html_table, text_table
from sqltree.display.text import visible
from sqltree.model.columns import Feature, Value
from sqltree.model.model import Model
from sqltree.model.records import goes_left, read_row, used_values
from sqltree.model.rules import side_constraint
from sqltree.model.tree import CategorySplit, MissingSplit, Split, ThresholdSplit


@dataclass(frozen=True)
class Step:
    """One test in an `Explanation`, and what training saw on the side that the record takes.

    Attributes:
        node: The id of the node that makes the test.
        feature: The name of the feature that it tests.
        value: The record's value, or that of a pair or a date part. None if it is missing.
        condition: The condition that the value meets.
        reason: Why a missing value, or one that the test does not list, goes this way; or None.
        child: The id of the node that the record goes to.
        rows, prediction, probability: That node's training rows, and what it would predict.

    Example:
        >>> import sqltree
        >>> tree = sqltree.DecisionTreeClassifier().fit([[20], [80]], ["bad", "good"])
        >>> [step.condition for step in tree.explain({"x0": 30}).steps]
        ['x0 <= 50']
    """

    node: int
    feature: str
    value: object
    condition: str
    reason: str | None
    child: int
    rows: int
    prediction: object
    probability: float | None


@dataclass(frozen=True, repr=False)
class Explanation:
    """The path of one record through a tree, as `explain` returns it. It prints as a table.

    Attributes:
        steps: A `Step` for each test, from the root down.
        leaf: The id of the leaf that the record reaches.
        prediction: What that leaf predicts.
        probability: The probability of that label. None in a regression.

    Example:
        >>> import sqltree
        >>> tree = sqltree.DecisionTreeClassifier().fit([[20], [80]], ["bad", "good"])
        >>> explanation = tree.explain({"x0": 30})
        >>> explanation.leaf, explanation.prediction, explanation.probability
        (1, 'bad', 1.0)
    """

    steps: tuple[Step, ...]
    leaf: int
    prediction: object
    probability: float | None
    _model: Model = field(compare=False)
    _values: tuple[str, ...] = field(compare=False)
    """Each step's value, spelled out."""
    _class: int | None = field(compare=False)
    """The index of the class of interest, if one was named."""

    def __repr__(self) -> str:
        return f"{self._summary()}\n{text_table(self._columns())}"

    def _repr_html_(self) -> str:
        return html_table(self._columns(), self._summary())

    def _summary(self) -> str:
        model = self._model
        label = phrases.prediction(model, model.trees[0].nodes[self.leaf])
        target = "" if model.target.name is None else f"{visible(model.target.name)} = "
        share = self.probability
        chance = "" if share is None else f" with probability {phrases.percent(share)}"
        return f"Leaf {self.leaf} predicts {target}{label}{chance}"

    def _columns(self) -> list[TableColumn]:
        """A row for the root, and one for the node that each step leads to."""
        model = self._model
        (tree,) = model.trees
        path = [0, *(step.child for step in self.steps)]
        nodes = [tree.nodes[index] for index in path]
        tests = [
            f"{step.condition}\n  ({step.reason})" if step.reason else step.condition
            for step in self.steps
        ]
        columns = [
            TableColumn("node", [*map(str, path)], is_number=True),
            TableColumn("reached by", ["every row", *tests]),
            TableColumn("value", ["", *self._values]),
            TableColumn("rows", [f"{node.rows:,}" for node in nodes], is_number=True),
            TableColumn(
                "prediction", [phrases.prediction(model, n) for n in nodes], is_number=True
            ),
        ]
        if model.is_classifier:
            columns.append(probability_column(model.target, nodes, self._class))
        return columns


def explain(model: Model, record: object, label: int | None = None) -> Explanation:
    (tree,) = model.trees
    row, as_given = read_row(model, record), used_values(model, record)
    steps, values = [], []
    index, node = 0, tree.nodes[0]
    while node.split:
        split = node.split
        feature, value = model.features[split.feature], row[split.feature]
        left = goes_left(split, value)
        child = node.left if left else node.right
        node = tree.nodes[child]
        condition, reason = _wording(model, split, left, value)
        prediction, probability = outcome(model.target, node)
        step = Step(
            node=index,
            feature=feature.name,
            value=value if value is None or feature.derivation else as_given[split.feature],
            condition=condition,
            reason=reason,
            child=child,
            rows=node.rows,
            prediction=prediction,
            probability=probability,
        )
        steps.append(step)
        values.append(spell_value(value, feature))
        index = child
    prediction, probability = outcome(model.target, node)
    return Explanation(tuple(steps), index, prediction, probability, model, tuple(values), label)


def _wording(model: Model, split: Split, left: bool, value: Value | None) -> tuple[str, str | None]:
    """A step's condition and reason. The condition mentions missing values only if this is one."""
    is_missing = value is None
    exact = False
    if isinstance(split, ThresholdSplit):
        # The rounded threshold would contradict a value that lies between it and the true one.
        rounded = replace(split, threshold=phrases.without_noise(split.threshold))
        exact = goes_left(rounded, value) != left
    constraint = replace(side_constraint(split, left=left), allows_missing=is_missing)
    condition = visible(phrases.condition(model, constraint, brief=True, exact=exact))
    if is_missing and not isinstance(split, MissingSplit):
        return condition, "missing values all go this way"
    is_unlisted = isinstance(split, CategorySplit) and split.categories_left != left
    if is_unlisted and not model.features[split.feature].date_part:  # all of whose values are known
        return condition, "values that training never saw go this way too"
    return condition, None


def spell_value(value: Value | None, feature: Feature) -> str:
    if value is None:
        return "missing"
    if feature.date_part and feature.date_part.part.labels:
        return feature.date_part.part.labels[int(value) - 1]
    # A record may hold a number of another kind than its column had in training.
    return str(value) if feature.kind.is_number else phrases.spell(value, feature.kind)
