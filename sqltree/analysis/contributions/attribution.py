"""Explains an ensemble's prediction for one record by each column's contribution to its score."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sqltree.analysis.context import AnalysisContext
from sqltree.analysis.contributions.compute import contributions_by_score
from sqltree.display import phrases
from sqltree.display.explanation import spell_value
from sqltree.display.tables import TableColumn, html_table, text_table
from sqltree.display.text import visible
from sqltree.export.reasons import ContributionMethod
from sqltree.expr.arrays import Floats
from sqltree.model.columns import DatePart, Part
from sqltree.model.links import LOG
from sqltree.model.model import Method, Model
from sqltree.model.outputs import exposure_outputs, score_outputs
from sqltree.model.records import Row, numbers_of, read_row, used_values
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
        rows = [("(base value)", "", phrases.amount(self.base))]
        for each, value in zip(self.contributions[:_MAX_SHOWN], self._values, strict=False):
            rows.append((visible(each.feature), value, f"{each.contribution:+,.4g}"))
        if rest := [each.contribution for each in self.contributions[_MAX_SHOWN:]]:
            rows.append((f"({len(rest):,} more)", "", f"{sum(rest):+,.4g}"))
        rows.append(("(score)", "", phrases.amount(self.score)))
        names, values, amounts = zip(*rows, strict=True)
        return [
            TableColumn("feature", names),
            TableColumn("value", values),
            TableColumn(self._scale, amounts, is_number=True),
        ]


def attribute_score(
    context: AnalysisContext, record: Any, label: int | None, method: ContributionMethod
) -> Attribution:
    """`label` is the index of the class whose score is explained, if one is named."""
    model, target = context.model, context.model.target
    # Read first, so that a fault is reported without a position in a list of records.
    row, given = read_row(model, record), used_values(model, record)
    (by_score,) = contributions_by_score(context, record, method)
    outputs = [*score_outputs(model), *exposure_outputs(model)]
    scores = np.array(numbers_of(model, [record], outputs))
    combination = Combination(model)
    responses = combination.responses(scores)[0]
    vote = int(combination.votes(scores)[0])

    has_score_per_class = combination.count > 1
    if label is None:
        label = vote if has_score_per_class else len(target.classes) - 1
    index = label if has_score_per_class else 0
    *amounts, base = by_score[:, index].tolist()
    score = float(scores[0, index])
    if len(target.classes) == 2 and label == 0:
        # The one score is the second class's. Two probabilities add up to 1, and log odds to 0.
        both = 1.0 if combination.is_forest else 0.0
        amounts = [-amount for amount in amounts]
        base, score = both - base, both - score

    columns = [at for at in model.used_columns if at != model.exposure]
    columns.sort(key=lambda at: -abs(amounts[at]))
    contributions = tuple(
        Contribution(model.features[at].name, None if row[at] is None else given[at], amounts[at])
        for at in columns
    )
    if model.is_classifier:
        subject = to_python(target.classes[label], target.kind)
        prediction = to_python(target.classes[vote], target.kind)
        probability = float(responses[vote])
    else:
        subject, prediction, probability = None, float(responses[0]), None
    return Attribution(
        contributions,
        base,
        score,
        subject,
        prediction,
        probability,
        _summary=_summary(model, responses, vote),
        _scale=_scale(model, label),
        _values=tuple(_spell_column(model, row, at) for at in columns),
    )


def _spell_column(model: Model, row: Row, column: int) -> str:
    """A date comes with its weekday, if the model splits on that."""
    text = spell_value(row[column], model.features[column])
    for index in model.used_features:
        feature = model.features[index]
        if feature.date_part == DatePart(column, Part.WEEKDAY) and row[index] is not None:
            return f"{text} (a {spell_value(row[index], feature)})"
    return text


def _summary(model: Model, responses: Floats, vote: int) -> str:
    target = model.target
    name = "" if target.name is None else f"{visible(target.name)} = "
    if not model.is_classifier:
        return f"Predicts {name}{phrases.amount(responses[0])}"
    label = phrases.spell(target.classes[vote], target.kind)
    return f"Predicts {name}{label} with probability {phrases.percent(responses[vote])}"


def _scale(model: Model, label: int) -> str:
    """What the score is, as the heading of the contributions."""
    is_boosted = model.method is Method.BOOSTING
    if model.is_classifier:
        noun = "probability"
        if is_boosted:
            noun = "log odds" if len(model.target.classes) <= 2 else "score"
        if model.is_calibrated:
            noun = f"uncalibrated {noun}"
        return f"{noun} of {phrases.spell(model.target.classes[label], model.target.kind)}"
    if is_boosted and model.link is LOG:
        return "log prediction" if model.exposure is None else "log rate"
    return "prediction"
