"""What forests and boosting have in common."""

import copy
from dataclasses import replace
from typing import Self

from sqltree.analysis.contributions.attribution import Attribution, attribute_score
from sqltree.analysis.records import read_record
from sqltree.errors import InputError
from sqltree.estimators.base import Estimator
from sqltree.export.reasons import ContributionMethod
from sqltree.model.classes import named_class
from sqltree.model.model import AFTER_BEST
from sqltree.parameters.catalog import EnsembleParameters
from sqltree.parameters.choices import parse_choice
from sqltree.parameters.values import is_whole


class Ensemble(Estimator, EnsembleParameters):
    """An estimator that combines several trees."""

    def explain(self, record: object, *, label: object = None, method: str = "shap") -> Attribution:
        """Return the `contributions` to one record's score, the largest first.

        Args:
            record: A dict from column name to value, in which None or NaN is a missing value.
                A pandas Series, a named tuple or a table of one row will do too.
            label: The class whose score is explained. By default `pos_label`; or else the second
                of two, and of more the predicted one.
            method: "shap", or "path" for the contributions that exported SQL gives.
        """
        chosen = parse_choice("method", method, ContributionMethod)
        record = read_record(self._analysis, record)
        return attribute_score(self._analysis, record, named_class(self._fitted, label), chosen)

    def truncated(self, n: int) -> Self:
        """Return a new estimator that holds the first `n` rounds of boosting, or trees of a forest.

        It reads no data, so a smaller forest has no `oob_score_`.
        """
        model = self._fitted
        scores = len(model.baselines) or 1
        size = len(model.trees) // scores
        if not is_whole(n) or not 1 <= int(n) <= size:
            things = "rounds" if model.baselines else "trees"
            raise InputError(
                f"n must be a whole number from 1 to the model's {size} {things}; got {n!r}"
            )
        if n == size:
            return copy.copy(self)
        if model.is_calibrated:
            raise InputError(
                "the calibration holds for all the trees; truncate, and then calibrate"
            )
        changes: dict[str, object] = {"n_estimators": int(n)}
        # What "auto" chose for more rounds, it would not choose for these.
        for name in model.automatic:
            if name == "learning_rate" or (name == "subsample" and self.n_estimators == "auto"):
                changes[name] = model.parameters[name]
        removed = size - int(n)  # counted from the end, as a continued model's history begins late
        history = {
            name: by_round[:-removed]
            for name, by_round in model.history.items()
            if not name.startswith(AFTER_BEST) and len(by_round) > removed
        }
        if "oob_score" in model.history:
            changes["oob_score"] = False
        estimator = copy.copy(self).set_params(**changes)
        estimator.model_ = replace(
            model,
            parameters={**model.parameters, **changes},
            trees=model.trees[: int(n) * scores],
            history=history,
            automatic=tuple(name for name in model.automatic if name not in changes),
        )
        return estimator
