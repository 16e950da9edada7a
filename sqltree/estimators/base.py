"""The base of all six estimators, and what a classifier and a regressor each add to it."""

import copy
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sqltree.analysis.calibration.calibrate import calibrate
from sqltree.errors import InputError
from sqltree.estimators.methods.analyse import AnalysisMethods
from sqltree.estimators.methods.export import ExportMethods
from sqltree.estimators.methods.fit import FitMethods
from sqltree.estimators.methods.predict import PredictMethods
from sqltree.estimators.methods.show import DisplayMethods
from sqltree.model import values
from sqltree.model.classes import checked_threshold
from sqltree.model.model import Task
from sqltree.model.outputs import prediction_output, probability_output, vote_output


class Estimator(FitMethods, PredictMethods, AnalysisMethods, DisplayMethods, ExportMethods):
    """What every estimator can do."""


class Classifier(Estimator):
    """An estimator that predicts labels."""

    _task = Task.CLASSIFICATION

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels in sorted order, which is the order of `predict_proba`'s columns."""
        return values.label_array(self._fitted.target)

    def predict(
        self, X: object, *, threshold: float | None = None, label: object = None
    ) -> NDArray[Any]:
        """Return the most probable label of each row. Of labels that tie, it is the first.

        Args:
            X: The rows, in any form that `fit` takes, or as one record or a list of them.
                A record is a dict, a pandas Series or a named tuple.
            threshold: Of two classes, the class of interest is predicted where its probability is
                above this. By default, 0.5.
            label: The class that `threshold` is about. By default `pos_label`, or else the second.
        """
        if label is not None and threshold is None:
            raise InputError(f"label {label!r} is the class of a threshold; give threshold too")
        checked = checked_threshold(self._fitted, threshold, label)
        votes = self._compute(X, [vote_output(self._fitted, checked)])
        return self.classes_.take(votes[:, 0])

    def predict_proba(self, X: object) -> NDArray[np.float64]:
        """Return each row's probabilities, with a column for each of `classes_`.

        Args:
            X: The rows, in any form that `fit` takes, or as one record or a list of them.
                A record is a dict, a pandas Series or a named tuple.
        """
        model = self._fitted
        classes = range(len(model.target.classes))
        return self._compute(X, [probability_output(model, index) for index in classes])

    def calibrated(
        self, X: object, y: object = None, method: str = "sigmoid", *, sample_weight: object = None
    ) -> Self:
        """Return a new estimator of two classes, whose probabilities are calibrated on `X`.

        Args:
            X: Rows that the model was not trained on, in any form that `fit` takes.
            y: Their targets: a column's name or an array. By default, the column of the fit.
            method: "sigmoid" fits a logistic curve to the score. "isotonic" fits any curve that
                rises, and needs some thousands of rows.
            sample_weight: The weight of each row. By default each counts once.
        """
        estimator = copy.copy(self)
        estimator.model_ = calibrate(self._analysis, X, y, method, sample_weight)
        return estimator


class Regressor(Estimator):
    """An estimator that predicts numbers."""

    _task = Task.REGRESSION

    def predict(self, X: object) -> NDArray[np.float64]:
        """Return the predicted target of each row.

        Args:
            X: The rows, in any form that `fit` takes, or as one record or a list of them.
                A record is a dict, a pandas Series or a named tuple.
        """
        return self._compute(X, [prediction_output(self._fitted)])[:, 0]
