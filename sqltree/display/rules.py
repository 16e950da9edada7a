"""Turns a tree into a table of rules, one for each leaf."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, overload

from sqltree.display import phrases
from sqltree.display.tables import TableColumn, html_table, text_table
from sqltree.display.text import visible
from sqltree.export.sql.where import where_clause
from sqltree.model.classes import Threshold
from sqltree.model.columns import Kind
from sqltree.model.model import Model, Target
from sqltree.model.outputs import leaf_vote
from sqltree.model.rules import Constraint, leaf_constraints
from sqltree.model.tree import Node
from sqltree.model.values import has_nanoseconds, to_python

if TYPE_CHECKING:
    import pyarrow as pa

_MAX_RULES_PREVIEWED = 50


class LeafOutcome(NamedTuple):
    """What some rows, other than the training rows, showed at one leaf."""

    weight: float
    rates: Sequence[float] = ()
    """Each class's share, or the mean target alone. Empty if the rows have no targets."""


Outcomes: TypeAlias = Mapping[int, LeafOutcome]
"""By leaf. One that no row reached is absent."""


@dataclass(frozen=True)
class Rule:
    """The conditions that lead to one leaf, and what training saw there.

    Attributes:
        leaf: The leaf's node id.
        text: The conditions. They say "or missing" where training saw missing values go this way.
            `where` has the route of every missing value, and every digit of a threshold.
        rows, weight: The number and the total weight of the leaf's training rows.
        prediction: The label or the number that the leaf predicts.
        probability: The probability of the table's `label`, if a class is named or rows are
            given; otherwise that of the prediction. None in a regression.
        label: The class that `probability` is of.
        probabilities: The probability of each class, in the order of `classes_`.
        share: The share of the given rows that meet the rule. None without rows.
        rate: How often the label occurs among those rows, or their mean target. Without rows, the
            probability with any class weights taken out. None where neither is known.

    Example:
        >>> import sqltree
        >>> tree = sqltree.DecisionTreeClassifier().fit([[20], [80]], ["bad", "good"])
        >>> rule = tree.rules()[1]
        >>> rule.rows, rule.prediction, rule.probabilities
        (1, 'good', (0.0, 1.0))
    """

    leaf: int
    text: str
    rows: int
    weight: float
    prediction: object
    probability: float | None
    probabilities: tuple[float, ...]
    share: float | None
    rate: float | None
    label: object
    _model: Model = field(repr=False, compare=False)
    _constraints: tuple[Constraint, ...] = field(repr=False, compare=False)

    def where(
        self,
        *,
        dialect: str = "duckdb",
        alias: str | None = None,
        column_names: Mapping[str, str] | None = None,
    ) -> str:
        """Return a SQL condition that is true for exactly the rows that reach this leaf.

        Args:
            dialect: The engine that will run it, such as "duckdb" or "postgres".
            alias: The table alias that qualifies the columns.
            column_names: Maps a feature to the column that holds it, where their names differ.
        """
        return where_clause(self._model, self._constraints, dialect, alias, column_names)


@dataclass(frozen=True, repr=False)
class RuleTable(Sequence[Rule]):
    """A sequence with a `Rule` for each leaf, as `rules` returns it. It prints as a table.

    The rules are in the order of their leaves, and every row meets exactly one of them.

    Example:
        >>> import sqltree
        >>> tree = sqltree.DecisionTreeClassifier().fit([[20], [80]], ["bad", "good"])
        >>> [rule.text for rule in tree.rules()]
        ['x0 <= 50', 'x0 > 50']
    """

    _rules: tuple[Rule, ...]
    _model: Model = field(compare=False)
    _class: int | None = field(compare=False)
    """The index of the class whose probability is printed, if there is one."""
    _is_of_one_class: bool = field(compare=False)
    """Whether every rule's `probability` is that of `_class`, and not of its own prediction."""

    @property
    def label(self) -> object:
        """The label whose probability is printed. None if it is each rule's own prediction."""
        target = self._model.target
        return None if self._class is None else to_python(target.classes[self._class], target.kind)

    def __len__(self) -> int:
        return len(self._rules)

    @overload
    def __getitem__(self, index: int) -> Rule: ...
    @overload
    def __getitem__(self, index: slice) -> "RuleTable": ...
    def __getitem__(self, index: int | slice) -> "Rule | RuleTable":
        if isinstance(index, slice):
            return replace(self, _rules=self._rules[index])
        return self._rules[index]

    def __str__(self) -> str:
        return text_table(self._columns())

    def __repr__(self) -> str:
        return f"{self._caption()}\n{self[:_MAX_RULES_PREVIEWED]}"

    def _repr_html_(self) -> str:
        return html_table(self[:_MAX_RULES_PREVIEWED]._columns(), self._caption())

    def to_arrow(self) -> "pa.Table":
        """Return an Arrow table with a row for each rule, and its text in full."""
        import pyarrow as pa

        columns = {
            "leaf": pa.array([rule.leaf for rule in self], pa.int64()),
            "text": pa.array([rule.text for rule in self], pa.string()),
            "rows": pa.array([rule.rows for rule in self], pa.int64()),
            "weight": pa.array([rule.weight for rule in self], pa.float64()),
        }
        if self._model.is_classifier:
            votes = pa.array([node.vote for node in self._nodes()], pa.int64())
            columns["prediction"] = arrow_labels(self._model.target).take(votes)
            columns["probability"] = pa.array([rule.probability for rule in self], pa.float64())
            if self._is_of_one_class:
                indexes = pa.array([self._class] * len(self), pa.int64())
                columns["label"] = arrow_labels(self._model.target).take(indexes)
        else:
            columns["prediction"] = pa.array([rule.prediction for rule in self], pa.float64())
        for name, values in self._measured().items():
            columns[name] = pa.array(values, pa.float64())
        return pa.table(columns)

    def _ranked_cells(self, threshold: Threshold | None) -> list[list[str]]:
        """Rows of text under their headings: the rule first, and the highest prediction first."""

        def height(rule: Rule) -> Any:
            return rule.prediction if rule.probability is None else rule.probability

        ranked = replace(self, _rules=tuple(sorted(self, key=height, reverse=True)))
        columns = ranked._number_columns(threshold)
        rows = [["rule", *(column.title for column in columns)]]
        for at, rule in enumerate(ranked):
            rows.append([rule.text, *(column.cells[at] for column in columns)])
        return rows

    def _measured(self) -> dict[str, list[float | None]]:
        """The `share` and the `rate` of every rule, unless no rule has one."""
        columns = {name: [getattr(rule, name) for rule in self] for name in ("share", "rate")}
        return {name: values for name, values in columns.items() if set(values) - {None}}

    def _nodes(self) -> list[Node]:
        (tree,) = self._model.trees
        return [tree.nodes[rule.leaf] for rule in self]

    def _caption(self) -> str:
        if len(self) > _MAX_RULES_PREVIEWED:
            return f"The first {_MAX_RULES_PREVIEWED} of {len(self):,} rules; print for all"
        return phrases.counted(len(self), "rule", "rules")

    def _columns(self) -> list[TableColumn]:
        texts = [_text(self._model, rule._constraints, "\n  and ") for rule in self]
        return [*self._number_columns(), TableColumn("rule", texts)]

    def _number_columns(self, threshold: Threshold | None = None) -> list[TableColumn]:
        model, nodes = self._model, self._nodes()
        columns = []

        def add(title: str, cells: Sequence[str]) -> None:
            columns.append(TableColumn(title, cells, is_number=True))

        add("leaf", [str(rule.leaf) for rule in self])
        add("rows", [f"{node.rows:,}" for node in nodes])
        if any(node.weight != node.rows for node in nodes):
            add("weight", [phrases.amount(node.weight) for node in nodes])
        if model.is_classifier:
            votes = (model.target.classes[leaf_vote(node, threshold)] for node in nodes)
            add("prediction", [phrases.spell(vote, model.target.kind) for vote in votes])
            columns.append(probability_column(model.target, nodes, self._class))
        else:
            add("prediction", [phrases.prediction(model, node) for node in nodes])
        write: Callable[[float], str]
        for name, values in self._measured().items():
            if name == "share":
                title, write = "share", phrases.percent
            elif model.is_classifier:
                title, write = "real rate", phrases.percent
            else:
                title, write = "real mean", phrases.amount
            add(title, ["" if value is None else write(value) for value in values])
        return columns


def rule_table(model: Model, label: int | None = None, seen: Outcomes | None = None) -> RuleTable:
    """`label` is the index of a class. `seen` is what other rows showed at the leaves."""
    (tree,) = model.trees
    shown = label
    if label is None and len(model.target.classes) == 2:
        shown = 1
    is_of_one_class = shown is not None and (label is not None or seen is not None)
    total = math.fsum(weight for weight, _ in (seen or {}).values())
    rules = []
    for leaf, constraints in leaf_constraints(tree):
        node = tree.nodes[leaf]
        prediction, probability = outcome(model.target, node)
        index = node.vote if shown is None else shown
        subject = prediction if model.is_classifier else None
        if is_of_one_class:
            subject = to_python(model.target.classes[index], model.target.kind)
            probability = node.shares[index]
        if seen is None:
            share, rates = None, _without_class_weights(model, node)
        else:
            weight, rates = seen.get(leaf, LeafOutcome(0.0))
            share = weight / total
        rule = Rule(
            leaf=leaf,
            text=_text(model, constraints, " and "),
            rows=node.rows,
            weight=node.weight,
            prediction=prediction,
            probability=probability,
            probabilities=node.shares if model.is_classifier else (),
            share=share,
            rate=rates[index] if rates else None,
            label=subject,
            _model=model,
            _constraints=constraints,
        )
        rules.append(rule)
    return RuleTable(tuple(rules), model, shown, is_of_one_class)


def probability_column(target: Target, nodes: Sequence[Node], label: int | None) -> TableColumn:
    """The probability of the class with index `label`, or else of what each node predicts."""
    if label is None:
        title = "probability"
        shares = [max(node.shares) for node in nodes]
    else:
        title = f"P({phrases.spell(target.classes[label], target.kind)})"
        shares = [node.shares[label] for node in nodes]
    return TableColumn(title, [phrases.percent(share) for share in shares], is_number=True)


def outcome(target: Target, node: Node) -> tuple[object, float | None]:
    """What a node predicts, as a Python value, and the probability if that is a class."""
    if target.classes:
        return to_python(target.classes[node.vote], target.kind), node.shares[node.vote]
    return node.value[0], None


def _without_class_weights(model: Model, node: Node) -> Sequence[float]:
    """Each class's share, unless a class weighed nothing, so that its rows were dropped."""
    if not model.class_weights or not all(model.class_weights):
        return ()
    weights = [
        weight / factor for weight, factor in zip(node.value, model.class_weights, strict=False)
    ]
    total = math.fsum(weights)
    return [weight / total for weight in weights]


def _text(model: Model, constraints: Sequence[Constraint], conjunction: str) -> str:
    parts = []
    for constraint in constraints:
        if constraint.present and not constraint.saw_missing:
            constraint = replace(constraint, allows_missing=False)
        part = visible(phrases.condition(model, constraint))
        has_or = constraint.present and constraint.allows_missing
        parts.append(f"({part})" if has_or and len(constraints) > 1 else part)
    return conjunction.join(parts) or "every row"


def arrow_labels(target: Target) -> "pa.Array":
    """The classes in order, also those that Python's own types would lose digits of."""
    import pyarrow as pa

    kind, labels = target.kind, target.classes
    if kind is Kind.TIME:
        return pa.array(labels, pa.time64("ns"))
    if any(has_nanoseconds(label, kind) for label in labels):
        return pa.array(labels, pa.timestamp("ns", "UTC" if kind is Kind.TIMESTAMPTZ else None))
    if kind is Kind.INTEGER and any(int(label).bit_length() > 63 for label in labels):
        return pa.array(map(Decimal, labels))
    return pa.array([to_python(label, kind) for label in labels])
