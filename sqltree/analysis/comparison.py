"""Two models side by side on the same rows: metrics, changed predictions and importances."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from sqltree.analysis.folds.fitter import Fitter, is_fitter
from sqltree.analysis.folds.validation import evaluate_rival
from sqltree.analysis.json_values import as_json
from sqltree.analysis.metrics.evaluate import evaluate
from sqltree.analysis.metrics.evaluation import Evaluation
from sqltree.analysis.metrics.tables import TITLES, metrics_of, subject_note
from sqltree.analysis.prediction_changes import find_changes
from sqltree.display import phrases
from sqltree.display.tables import plain_table
from sqltree.display.text import visible
from sqltree.errors import InputError, each_warning_once, warn
from sqltree.model.importances import column_importances
from sqltree.model.matching import name_matcher
from sqltree.model.model import Model

if TYPE_CHECKING:
    import pyarrow as pa

    from sqltree.sources import Source

_MAX_SHOWN = 10


@dataclass(frozen=True, repr=False)
class Comparison:
    """The result of `sqltree.compare`. It prints as three tables.

    Attributes:
        old, new: Each model's `Evaluation`. None if the rows have no target.
        rows: How many rows were scored.
        changed: How many of them get another prediction.
        changes: An Arrow table of up to 1,000 of those: the `row`, counting from 0, and its `old`
            and `new` prediction. They are the first ones or, in a regression, the greatest.
        transitions: A classifier's changed rows, counted by their old and their new label.
        mean_change, mean_absolute_change: Of a regression's prediction, over all rows.
        importances: For each column of either model, its old and its new share of the gain. The
            one that moved most comes first.

    Example:
        >>> import sqltree
        >>> X = [[1], [2], [3], [4]]
        >>> old = sqltree.DecisionTreeClassifier().fit(X, ["no", "no", "no", "yes"])
        >>> new = sqltree.DecisionTreeClassifier().fit(X, ["no", "no", "yes", "yes"])
        >>> comparison = sqltree.compare(old, new, X)
        >>> comparison.transitions, comparison.changes["row"].to_pylist()
        ({('no', 'yes'): 1}, [2])
    """

    old: Evaluation | None
    new: Evaluation | None
    rows: int
    changed: int
    changes: "pa.Table" = field(compare=False)
    transitions: Mapping[tuple[Any, Any], int] | None
    mean_change: float | None
    mean_absolute_change: float | None
    importances: Mapping[str, tuple[float, float]]

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes as JSON values, without those that are None."""
        values = vars(self) | {
            "old": self.old and self.old.to_dict(),
            "new": self.new and self.new.to_dict(),
            "changes": self.changes.to_pylist(),
            "importances": [
                {"feature": name, "old": old, "new": new}
                for name, (old, new) in self.importances.items()
            ],
        }
        if self.transitions is not None:
            values["transitions"] = [
                {"old": old, "new": new, "rows": rows}
                for (old, new), rows in self.transitions.items()
            ]
        return {name: as_json(value) for name, value in values.items() if value is not None}

    def __repr__(self) -> str:
        parts = [self._describe_changes(), self._describe_importances()]
        if self.old and self.new:
            parts.insert(0, _describe_metrics(self.old, self.new))
        return "\n\n".join(parts)

    def _describe_changes(self) -> str:
        share = phrases.percent(self.changed / self.rows)
        heading = f"The prediction changes in {self.changed:,} of {self.rows:,} rows ({share})"
        if not self.changed:
            return f"{heading}."
        if self.transitions is None:
            assert self.mean_change is not None and self.mean_absolute_change is not None
            size, mean = map(phrases.amount, (self.mean_absolute_change, self.mean_change))
            heading += f", by {size} on average and by {mean} in the mean. The greatest changes:"
            rows = [["row", "old", "new"]]
            for row in self.changes[:_MAX_SHOWN].to_pylist():
                rows.append([str(row["row"]), *map(phrases.amount, (row["old"], row["new"]))])
            return f"{heading}\n{plain_table(rows)}"
        rows = [["old", "new", "rows"]]
        for labels, count in list(self.transitions.items())[:_MAX_SHOWN]:
            rows.append([*map(phrases.label_text, labels), f"{count:,}"])
        return f"{heading}:\n{plain_table(rows)}"

    def _describe_importances(self) -> str:
        rows = [["importance", "old", "new", "change"]]
        for name, (old, new) in list(self.importances.items())[:_MAX_SHOWN]:
            rows.append([visible(name), f"{old:.1%}", f"{new:.1%}", f"{new - old:+.1%}"])
        hidden = len(self.importances) - _MAX_SHOWN
        return plain_table(rows) + (f"\n({hidden:,} more moved less)" if hidden > 0 else "")


@each_warning_once()
def compare(
    old: Fitter,
    new: Fitter,
    X: object,
    y: object = None,
    sample_weight: object = None,
    *,
    label: object = None,
    threshold: float | None = None,
) -> Comparison:
    """Score the same rows with two fitted models, and return a `Comparison` of them.

    Args:
        old: The model in use.
        new: The model that might replace it. Its backend and resources serve both.
        X: The rows, in any form that `fit` takes but a Spark DataFrame.
        y: The true targets: a column's name or an array. By default the column of the new model's
            fit, and if `X` has no value of it, there are no metrics.
        sample_weight: The weight of each row in the metrics, given in the same way as `y`.
        label: The class of interest. By default the new model's.
        threshold: Of two classes, the class of interest is predicted where its probability is
            above this. By default, 0.5.

    Example:
        >>> import sqltree
        >>> X, y = [[1], [2], [3], [4]], [10, 20, 30, 40]
        >>> old = sqltree.DecisionTreeRegressor(max_depth=1).fit(X, y)
        >>> comparison = sqltree.compare(old, sqltree.DecisionTreeRegressor().fit(X, y), X, y)
        >>> comparison.old.mae, comparison.new.mae, comparison.changed
        (5.0, 0.0, 4)
    """
    for role, estimator in (("old", old), ("new", new)):
        if not is_fitter(estimator):
            raise InputError(f"{role} must be a fitted estimator of sqltree's; got {estimator!r}")
    context, earlier = new._analysis, old._analysis.model
    if earlier.task is not context.model.task:
        raise InputError(f"a {earlier.task} cannot be compared with a {context.model.task}")
    _warn_of_odd_pair(earlier, context.model)
    roles = [context.model.target.name if y is None else y, sample_weight]
    names = [role for role in roles if isinstance(role, str)]
    for model in (earlier, context.model):
        names += [model.features[index].name for index in model.used_columns]
    source, _ = context.open_unmatched(X, names)
    source = source.bring_here("comparing two models' predictions")
    if source.is_in_engine:
        raise InputError(
            "predictions are compared in this process, so not for a Spark DataFrame; "
            "pass its toArrow(), or write it to Parquet"
        )
    with context.rereadable(source, list(dict.fromkeys(names))) as source:
        changes = find_changes(context, earlier, source, label, threshold)
        ours = theirs = None
        if y is not None or _has_outcomes(source, context.model.target.name):
            ours = evaluate(context, source, y, sample_weight, label=label, threshold=threshold)
            theirs = evaluate_rival(old, (source, roles[0], sample_weight), ours, context)
    importances = _pair_importances(earlier, context.model)
    return Comparison(theirs, ours, **vars(changes), importances=importances)


def _warn_of_odd_pair(old: Model, new: Model) -> None:
    if old == new:
        warn("the old and the new model are the same")
    elif old.target.name and new.target.name and old.target.name.lower() != new.target.name.lower():
        warn(f"the old model was fitted on {old.target.name!r}, and the new on {new.target.name!r}")


def _has_outcomes(source: "Source", target: str | None) -> bool:
    """Rows whose outcome is not known yet often have the target's column, with no value in it."""
    names = source.schema.names
    if target is None or (name := name_matcher(names)(target)) not in names:
        return False
    return any(
        batch.column(0).is_null(nan_is_null=True).false_count for batch in source.batches([name])
    )


def _pair_importances(old: Model, new: Model) -> dict[str, tuple[float, float]]:
    before, after = (
        dict(zip((each.name for each in model.columns), column_importances(model), strict=True))
        for model in (old, new)
    )
    pairs = {name: (before.get(name, 0.0), after.get(name, 0.0)) for name in before | after}
    return dict(sorted(pairs.items(), key=lambda item: -abs(item[1][1] - item[1][0])))


def _describe_metrics(old: Evaluation, new: Evaluation) -> str:
    before, rows = metrics_of(old), [[f"{new.rows:,} rows", "old", "new", "change"]]
    for name, value in metrics_of(new).items():
        theirs = before.get(name, math.nan)
        change = ("+" if value > theirs else "") + phrases.number_text(value - theirs)
        rows.append([TITLES[name], *map(phrases.number_text, (theirs, value)), change])
    return f"{plain_table(rows)}\n{subject_note(new)}"
