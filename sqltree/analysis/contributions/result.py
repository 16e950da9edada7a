"""Explains an ensemble's prediction for one record by each column's contribution to its score."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sqltree.analysis.evaluation.totals import Floats
from sqltree.display import phrases
from sqltree.display.explanation import spelled
from sqltree.display.tables import TableColumn, html_table, text_table
from sqltree.display.text import visible
from sqltree.model.links import LOG
from sqltree.model.model import Method, Model
from sqltree.model.outputs import exposure_outputs, score_outputs
from sqltree.model.records import numbers_of, read_row, used_values
from sqltree.model.scores import Combination
from sqltree.model.values import to_python

_MAX_SHOWN = 10


@dataclass(frozen=True)
class Contribution:
    """One column's part in an `Attribution`.

    Attributes:
        feature: The column's name.
        value: The record's value. None if it is missing.
        contribution: What the column adds to the score.

    Example:
        >>> import sqltree
        >>> forest = sqltree.RandomForestRegressor(n_estimators=2, bootstrap=False)
        >>> (only,) = forest.fit([[1], [2]], [10, 30]).explain({"x0": 2}).contributions
        >>> only.feature, only.value, round(only.contribution, 9)
        ('x0', 2, 10.0)
    """

    feature: str
    value: object
    contribution: float


@dataclass(frozen=True, repr=False)
class Attribution:
    """Why an ensemble gave one record its score, as `explain` returns it. It prints as a table.

    Attributes:
        contributions: A `Contribution` for each column that the model uses, the largest first,
            whether it raises the score or lowers it.
        base: The mean score of the training rows. With the contributions, it adds up to `score`.
        score: A forest's probability or prediction, or a boosted model's sum before its link.
        label: The class that the score is for. None in a regression.
        prediction: The predicted label or number.
        probability: The probability of that label. None in a regression.

    Example:
        >>> import sqltree
        >>> forest = sqltree.RandomForestRegressor(n_estimators=2, bootstrap=False)
        >>> explanation = forest.fit([[1], [2]], [10, 30]).explain({"x0": 2})
        >>> explanation.base, explanation.score
        (20.0, 30.0)
    """

    contributions: tuple[Contribution, ...]
    base: float
    score: float
    label: object
    prediction: object
    probability: float | None
    _summary: str = field(compare=False)
    _scale: str = field(compare=False)
    _values: tuple[str, ...] = field(compare=False)
    """Each contribution's value, spelled out."""

    def __repr__(self) -> str:
        return f"{self._summary}\n{text_table(self._columns())}"

    def _repr_html_(self) -> str:
        return html_table(self._columns(), self._summary)

    def _columns(self) -> list[TableColumn]:
        rows = [
            (visible(each.feature), value, f"{each.contribution:+,.4g}")
            for each, value in zip(self.contributions[:_MAX_SHOWN], self._values, strict=False)
        ]
        if rest := [each.contribution for each in self.contributions[_MAX_SHOWN:]]:
            rows.append((f"({len(rest):,} more)", "", f"{sum(rest):+,.4g}"))
        rows = [("(base value)", "", phrases.amount(self.base)), *rows]
        names, values, amounts = zip(
            *rows, ("(score)", "", phrases.amount(self.score)), strict=True
        )
        return [
            TableColumn("feature", names),
            TableColumn("value", values),
            TableColumn(self._scale, amounts, is_number=True),
        ]


def attribution(model: Model, record: Any, by_score: Floats, label: int | None) -> Attribution:
    """`by_score` has the record's contributions and base value, in a column for each score."""
    row, given = read_row(model, record), used_values(model, record)
    outputs = [*score_outputs(model), *exposure_outputs(model)]
    numbers = np.array(numbers_of(model, [record], outputs))
    combination, target = Combination(model), model.target
    responses, vote = combination.responses(numbers)[0], int(combination.votes(numbers)[0])
    if label is None:
        label = vote if combination.count > 1 else len(target.classes) - 1
    index = label if combination.count > 1 else 0
    *amounts, base = by_score[:, index].tolist()
    score = float(numbers[0, index])
    if len(target.classes) == 2 and label == 0:  # the one score is the second class's
        whole = float(combination.is_forest)
        amounts, base, score = [-each for each in amounts], whole - base, whole - score

    columns = [at for at in model.used_columns if at != model.exposure]
    columns.sort(key=lambda at: -abs(amounts[at]))
    contributions = tuple(
        Contribution(model.features[at].name, None if row[at] is None else given[at], amounts[at])
        for at in columns
    )
    values = tuple(spelled(row[at], model.features[at]) for at in columns)
    name = "" if target.name is None else f"{visible(target.name)} = "
    outcome: tuple[object, object, float | None] = None, float(responses[0]), None
    summary, scale = f"Predicts {name}{phrases.amount(responses[0])}", _scale(model)
    if model.is_classifier:
        of_label, predicted = (to_python(target.classes[at], target.kind) for at in (label, vote))
        outcome = of_label, predicted, float(responses[vote])
        shown, chance = phrases.spell(target.classes[vote], target.kind), responses[vote]
        summary = f"Predicts {name}{shown} with probability {phrases.percent(chance)}"
        scale += f" of {phrases.spell(target.classes[label], target.kind)}"
    return Attribution(contributions, base, score, *outcome, summary, scale, values)


def _scale(model: Model) -> str:
    if model.method is not Method.BOOSTING:
        return "probability" if model.is_classifier else "prediction"
    if model.is_classifier:
        return "log odds" if len(model.target.classes) <= 2 else "score"
    if model.link is LOG:
        return "log prediction" if model.exposure is None else "log rate"
    return "prediction"
