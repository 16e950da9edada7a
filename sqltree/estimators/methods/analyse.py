"""The methods that measure a model on rows."""

import os
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from sqltree.analysis.contributions.compute import contributions_to_class
from sqltree.analysis.metrics.diagnostics import warn_of_overfitting
from sqltree.analysis.metrics.evaluate import compute_totals, evaluate
from sqltree.analysis.metrics.evaluation import Evaluation
from sqltree.analysis.rules import measure_rules
from sqltree.display.plots import check_picture
from sqltree.display.rules import RuleTable
from sqltree.errors import InputError
from sqltree.estimators.state import EstimatorState
from sqltree.export.reasons import ContributionMethod
from sqltree.parameters.choices import parse_choice

if TYPE_CHECKING:
    import pyarrow as pa
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class AnalysisMethods(EstimatorState):
    def evaluate(
        self,
        X: object,
        y: object = None,
        sample_weight: object = None,
        *,
        label: object = None,
        threshold: float | None = None,
        by: object = None,
        bands: int = 10,
    ) -> Evaluation:
        """Compute the model's metrics on `X`, in the engine.

        Args:
            X: The rows, in any form that `fit` takes.
            y: The true targets: a column's name or an array. By default, the column of the fit.
            sample_weight: The weight of each row: a column's name or an array. By default each
                row counts once, even if the fit was weighted.
            label: The class of interest. By default `pos_label`, or else the second of two.
            threshold: Of two classes, the class of interest counts as predicted where its
                probability is above this. By default, 0.5.
            by: A column's name or an array, for each of whose values to evaluate separately too.
            bands: How many bands of predicted value to divide the rows into.
        """
        evaluation = evaluate(
            self._analysis,
            X,
            y,
            sample_weight,
            label=label,
            threshold=threshold,
            by=by,
            bands=bands,
        )
        warn_of_overfitting([(self._fitted, evaluation)])
        return evaluation

    def score(self, X: object, y: object, sample_weight: object = None) -> float:
        """Return a classifier's accuracy, or a regressor's R². The arguments are as for `fit`."""
        return compute_totals(self._analysis, X, y, sample_weight).score

    def rules(
        self,
        X: object = None,
        y: object = None,
        sample_weight: object = None,
        *,
        label: object = None,
        tree: int | None = None,
    ) -> RuleTable:
        """Return each leaf as a simplified rule, with its size and outcome.

        Args:
            X: Rows on which to measure each rule's share and, if they have the target, its rate.
            y: The true targets, as for `evaluate`.
            sample_weight: The weights of those rows, as for `evaluate`.
            label: The class of interest, whose probability every rule shows.
            tree: For a forest, the tree to show, counting from 0. Boosted trees are refused.
        """
        return measure_rules(self._analysis, X, y, sample_weight, label, tree)

    def contributions(
        self, X: object, *, label: object = None, method: str = "shap"
    ) -> NDArray[np.float64]:
        """Return what each column adds to each row's score: by default, its exact TreeSHAP value.

        There is a column for each of `feature_names_in_`, then one for the base value, and a row
        sums to its score. That is a boosted model's sum before the link, such as the log odds, and
        otherwise the prediction or the probability. Of two classes, it is that of `pos_label`, or
        else of the second; with more, a last axis is for the class. A pair feature's contribution
        goes half to either column.

        Args:
            X: The rows, as for `predict`, but not a Spark DataFrame.
            label: The one class whose score is explained, in place of those.
            method: "shap", or "path", which gives each split's change in the expected score to
                its column (Saabas's method). The reasons of `to_sql` are by "path".
        """
        chosen = parse_choice("method", method, ContributionMethod)
        return contributions_to_class(self._analysis, X, label, chosen)

    def partial_dependence(
        self, X: object, feature: str, *, label: object = None, sample: int | None = None
    ) -> "pa.Table":
        """Return the mean prediction of the rows, had they all the same value of one feature.

        The Arrow table has the columns `value`, a classifier's `label`, and `prediction`. It has a
        row for each of up to 20 quantiles of the feature or its 50 most common categories, and a
        last one for missing.

        Args:
            X: The rows, in any form that `fit` takes. Each is scored once for each value.
            feature: One of `feature_names_in_`.
            label: The class of interest, whose probability is averaged. With none among more than
                two classes, the table has rows for all.
            sample: Use only so many rows, drawn at random. By default, all.
        """
        from sqltree.analysis.dependence.compute import dependence_to_arrow, find_dependence

        return dependence_to_arrow(find_dependence(self._analysis, X, feature, label, sample))

    def plot_partial_dependence(
        self,
        X: object,
        feature: str,
        path: str | os.PathLike[str] | None = None,
        *,
        label: object = None,
        sample: int | None = None,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """Draw `partial_dependence` with matplotlib. The other arguments are as for that.

        Args:
            path: A `.png` or `.svg` file to save the chart to.
            ax: The axes to draw on. By default, those of a new figure.
        """
        from sqltree.analysis.dependence.compute import find_dependence

        check_picture(path, ax)
        from sqltree.analysis.dependence import chart  # only now that matplotlib is known to exist
        from sqltree.display.drawing.figures import save_figure

        found = find_dependence(self._analysis, X, feature, label, sample)
        return save_figure(chart.draw(found, ax), path)

    def drift(self, reference: object = None, new: object = None) -> "pa.Table":
        """Return how far each feature has moved since training, or between two tables.

        `drift(new=X)` compares with the profile that the model keeps of its training rows. The
        Arrow table then has a row for each column that the model uses. With a `reference`, it has
        one for each of `feature_names_in_`, and a last one for the prediction.

        `psi` is the population stability index, of which 0.1 is commonly read as a shift and 0.25
        as a large one. `missing_before` and `missing_after` are shares of the rows, and `unseen` is
        the share of the new rows in a category that the earlier ones lack. A warning names each
        column that has new categories, or that has lost all its values. Where the rows are too few
        to tell a shift from chance, `psi` is null, with a warning. Of two classes, the prediction's
        `label` is the class whose probability is compared.

        Args:
            reference: The rows to compare with, in any form that `fit` takes.
            new: The rows to check. Neither table needs the target.
        """
        from sqltree.analysis.drift import compare

        if new is None:
            raise InputError("drift needs the rows to check; pass them as new=...")
        if reference is None:
            shifts = compare.measure_drift_from_training(self._analysis, new)
            return compare.shifts_to_arrow(shifts, None)
        shifts = compare.measure_drift(self._analysis, reference, new)
        return compare.shifts_to_arrow(shifts, self._fitted)

    def report(
        self,
        X: object,
        path: str | os.PathLike[str],
        *,
        reference: object = None,
        y: object = None,
        sample_weight: object = None,
        label: object = None,
        threshold: float | None = None,
        by: object = None,
    ) -> None:
        """Write the metrics, charts and main effects as one HTML page, with no script or link.

        Args:
            X: The rows to judge the model on, in any form that `fit` takes.
            path: The `.html` file to write, which appears whole or not at all.
            reference: Rows from which to measure the `drift` of `X`, such as the training data.
            y: The true targets. This and the following arguments are as for `evaluate`.
            sample_weight: The weight of each row.
            label: The class of interest. By default `pos_label`, or else the second of two.
            threshold: The probability above which that class counts as predicted.
            by: A column, for each of whose values the page gives the metrics too.
        """
        from sqltree.analysis.report.write import write_report

        write_report(self._analysis, X, path, reference, y, sample_weight, label, by, threshold)
