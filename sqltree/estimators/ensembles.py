"""The random forests and the boosted trees."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sqltree.estimators.fitted_ensemble import (
    BoostedClassifier,
    EnsembleClassifier,
    EnsembleRegressor,
    FittedEnsemble,
)
from sqltree.estimators.learner import ClassWeight, ImpurityLearner, Learner
from sqltree.training.settings import BoostingSettings, ForestSettings

MaxFeatures: TypeAlias = int | float | Literal["sqrt", "log2"] | None


@dataclass(kw_only=True, eq=False, repr=False)
class RandomForest(ImpurityLearner, FittedEnsemble):
    """What the classifier and the regressor share."""

    _settings_type = ForestSettings

    n_estimators: int = 100
    max_features: MaxFeatures = 1.0
    bootstrap: bool = True
    max_samples: int | float | None = None
    oob_score: bool = False
    random_state: int | None = 0

    @property
    def oob_score_(self) -> float:
        """The accuracy or R² of each row's prediction by the trees that never saw it."""
        return float(self._measured("oob_score", needs="oob_score=True")[0])


@dataclass(kw_only=True, eq=False, repr=False)
class RandomForestClassifier(RandomForest, EnsembleClassifier):
    """A forest of classification trees, trained by SQL. See docs/ensembles.md."""

    _public_name = "RandomForestClassifier"
    _criteria = ("entropy", "gini")

    criterion: str = "entropy"
    max_features: MaxFeatures = "sqrt"
    class_weight: ClassWeight = None


@dataclass(kw_only=True, eq=False, repr=False)
class RandomForestRegressor(RandomForest, EnsembleRegressor):
    """A forest of regression trees, trained by SQL. See docs/ensembles.md."""

    _public_name = "RandomForestRegressor"
    _criteria = ("squared_error",)

    criterion: str = "squared_error"


@dataclass(kw_only=True, eq=False, repr=False)
class GradientBoosting(Learner, FittedEnsemble):
    """What the classifier and the regressor share."""

    _settings_type = BoostingSettings

    n_estimators: int = 100
    learning_rate: float = 0.1
    max_depth: int | None = 6
    min_samples_leaf: int | float = 20
    l2_regularization: float = 0.0
    subsample: float = 1.0
    max_features: MaxFeatures = None
    n_iter_no_change: int | None = None
    validation_fraction: float = 0.1
    tol: float = 1e-4
    random_state: int | None = 0

    @property
    def n_estimators_(self) -> int:
        """The rounds that were run, which early stopping makes fewer than `n_estimators`."""
        return len(self._fitted.trees) // len(self._fitted.baselines)

    @property
    def train_loss_(self) -> NDArray[np.float64]:
        """The mean log loss or squared error of the training rows, after each round."""
        return self._measured("train_loss", needs="a fit")

    @property
    def validation_loss_(self) -> NDArray[np.float64]:
        """The same loss on the rows that early stopping held out."""
        return self._measured("validation_loss", needs="n_iter_no_change")


@dataclass(kw_only=True, eq=False, repr=False)
class GradientBoostingClassifier(GradientBoosting, BoostedClassifier):
    """Boosted trees that lower the log loss, trained by SQL. See docs/ensembles.md."""

    _public_name = "GradientBoostingClassifier"
    _criteria = ("entropy",)

    class_weight: ClassWeight = None


class GradientBoostingRegressor(GradientBoosting, EnsembleRegressor):
    """Boosted trees that lower the squared error, trained by SQL. See docs/ensembles.md."""

    _public_name = "GradientBoostingRegressor"
    _criteria = ("squared_error",)
