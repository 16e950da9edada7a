"""The two gradient boosting estimators."""

from collections.abc import Callable
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sqltree.errors import InputError
from sqltree.estimators.base import Classifier, Regressor
from sqltree.estimators.ensembles import Ensemble
from sqltree.estimators.keywords import with_parameters
from sqltree.model.history import join_history
from sqltree.model.model import Method
from sqltree.parameters.catalog import (
    PARAMETERS,
    BoostingParameters,
    ClassifierParameters,
    LossParameters,
)
from sqltree.parameters.settings import needs_early_stopping, stops_early


class GradientBoosting(Ensemble, BoostingParameters):
    """An estimator that adds up trees, each fitted to the errors of those before it."""

    _method = Method.BOOSTING

    def fit(
        self,
        X: object,
        y: object,
        sample_weight: object = None,
        *,
        groups: object = None,
        time: object = None,
        X_val: object = None,
        y_val: object = None,
        sample_weight_val: object = None,
        callback: Callable[[int, float, float | None], object] | None = None,
        init_model: object = None,
    ) -> Self:
        """Train the model, and return the estimator. A fit that fails leaves it as it was.

        Args:
            X: The rows: a path, glob, directory or list of files; a DuckDB relation; an Arrow
                table, dataset or stream; a Polars, pandas or Spark frame; or a 2-D array.
            y: The name of the target column or, if `X` is in memory, an array of targets.
            sample_weight: The weight of each row, given in the same way as `y`.
            groups: A column, or an array. Early stopping holds out all or none of the rows that
                have the same value. The column is no feature, unless `features` names it.
            time: A column, or an array, of dates or numbers. Early stopping holds out the latest.
            X_val: The rows on which early stopping measures the loss, instead of a share of `X`.
            y_val: Their targets. By default, the column that `y` names.
            sample_weight_val: Their weights. By default each row counts once.
            callback: Called after each round with its number, from 1, the training loss and the
                held-out loss or None. If it returns a true value, no more rounds are run.
            init_model: A boosted model, fitted here or imported, or its file. The result holds its
                rounds, and then `n_estimators` more that are fitted on these rows.
        """
        from sqltree.estimators.validation import ValidationTable

        if callback is not None and not callable(callback):
            raise InputError(f"callback must be a function of three arguments; got {callback!r}")
        fit = partial(self._fit, X, y, sample_weight, callback=callback, init_model=init_model)
        ways = {"groups": groups, "time": time, "X_val": X_val}
        given = [name for name, argument in ways.items() if argument is not None]
        if given and not stops_early(self.get_params()):
            raise needs_early_stopping(given[0])
        if X_val is None:
            if y_val is not None or sample_weight_val is not None:
                raise InputError("y_val and sample_weight_val need X_val, the validation table")
            return fit(groups=groups, time=time)
        if self.validation_fraction != PARAMETERS["validation_fraction"].default:
            given.insert(0, "validation_fraction")
        if len(given) > 1:
            raise InputError(
                f"X_val and {given[0]} both choose the rows that early stopping watches; "
                "give one of them"
            )
        return fit(ValidationTable(X_val, y_val, sample_weight_val))

    @property
    def n_estimators_(self) -> int:
        """The rounds in the model, which early stopping makes fewer than `n_estimators`."""
        return len(self._fitted.trees) // len(self._fitted.baselines)

    @property
    def learning_rate_(self) -> float:
        """The rate of the last fit, which chose it if `learning_rate` was "auto"."""
        rate = self._fitted.parameters.get("learning_rate")
        if not isinstance(rate, int | float):
            raise AttributeError("learning_rate_ is not known: the imported file does not hold it")
        return float(rate)

    @property
    def train_loss_(self) -> NDArray[np.float64]:
        """The mean loss of the training rows, after each round."""
        return self._history("train_loss", needs="a fit")

    @property
    def validation_loss_(self) -> NDArray[np.float64]:
        """The mean loss of the rows that early stopping held out, after each round that it kept.

        It needs a fit with `n_iter_no_change` or `n_estimators="auto"`.
        """
        return self._history("validation_loss", needs="n_iter_no_change")

    @property
    def history_(self) -> dict[str, NDArray[np.float64]]:
        """What was measured after each round, including those that early stopping did not keep.

        It has `train_loss` and, with early stopping, `validation_loss` and any `validation_auc` or
        `validation_average_precision`.
        """
        return {name: np.array(values) for name, values in join_history(self._fitted).items()}


@with_parameters
class GradientBoostingClassifier(GradientBoosting, Classifier, ClassifierParameters):
    """Gradient-boosted trees that predict labels, by lowering the log loss.

    With more than two classes, each round grows a tree for each class.

    {parameters}

    Example:
        >>> import pyarrow as pa, sqltree
        >>> loans = pa.table({"income": range(80), "bad": ["yes"] * 30 + ["no"] * 50})
        >>> model = sqltree.GradientBoostingClassifier(n_estimators=3, learning_rate=0.5)
        >>> model.fit(loans, "bad").predict([{"income": 10}, {"income": 70}]).tolist()
        ['yes', 'no']
    """

    def decision_function(self, X: object) -> NDArray[np.float64]:
        """Return the log odds of the second class or, with more than two, a score for each class.

        Args:
            X: The rows, in any form that `fit` takes, or as a dict or a list of dicts.
        """
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores


@with_parameters
class GradientBoostingRegressor(GradientBoosting, Regressor, LossParameters):
    """Gradient-boosted trees that predict numbers, by lowering the `loss`.

    {parameters}

    Example:
        >>> import pyarrow as pa, sqltree
        >>> homes = pa.table({"area": range(80), "price": [100] * 40 + [300] * 40})
        >>> model = sqltree.GradientBoostingRegressor(n_estimators=2, learning_rate=0.5)
        >>> model.fit(homes, "price").predict([{"area": 10}, {"area": 70}]).tolist()
        [125.0, 275.0]
    """
