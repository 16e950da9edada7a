"""The two decision trees: their parameters, and how they are fitted."""

import copy
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray

from sqltree.backends.engine import open_engine
from sqltree.display.progress import progress_bar
from sqltree.errors import InputError
from sqltree.estimators.columns import ColumnChoice
from sqltree.estimators.fitted_tree import FittedTree
from sqltree.estimators.pairs import with_pairs
from sqltree.estimators.parameters import parse_ccp_alpha, parse_progress, parse_settings
from sqltree.estimators.pruning_path import PruningPath
from sqltree.estimators.stored import stored_parameters
from sqltree.model.model import Model
from sqltree.model.values import label_array
from sqltree.training.pruning import pruned


class DecisionTree(FittedTree):
    """What the classifier and the regressor share."""

    _public_name: ClassVar[str]
    """Written to the model file, also by a user's subclass."""
    _criteria: ClassVar[tuple[str, ...]]

    features: Sequence[str] | None
    exclude: Sequence[str] | None
    categorical_features: Sequence[str] | None
    progress: bool | None

    def fit(self, X: object, y: object, sample_weight: object = None) -> Self:
        """Grow the tree. A fit that fails leaves the estimator as it was.

        `X` is a path, glob, directory or list of files; a DuckDB relation; an Arrow table, dataset
        or stream; a Polars, pandas or Spark frame; or a 2-D array. `y` and `sample_weight` are
        column names or, if `X` is in memory, arrays.
        """
        from sqltree.estimators.inputs import open_training_data
        from sqltree.training.fit import fit_tree

        settings = parse_settings(self.get_params(), self._criteria)
        choice = ColumnChoice.parse(self.features, self.exclude, self.categorical_features)
        shows_progress = parse_progress(self.progress)
        resources = self._resources()

        data = open_training_data(X, y, sample_weight, choice)
        problem = choice.problem(data.source.fields, data.roles, is_classifier=self._is_classifier)
        problem = with_pairs(problem, settings.pair_features)
        with (
            open_engine(self.backend, resources, data.source) as engine,
            progress_bar(shows_progress) as report,
        ):
            trainer = engine.trainer(data.source, problem)
            target, features, tree = fit_tree(trainer, problem, settings, report)

        parameters = stored_parameters(settings, target)
        self.model_ = Model(self._public_name, parameters, target, features, (tree,))
        self._array_width = data.array_width
        return self

    def cost_complexity_pruning_path(
        self, X: object, y: object, sample_weight: object = None
    ) -> PruningPath:
        """Grow an unpruned tree and list its cuts. The estimator is left as it was."""
        unpruned = copy.copy(self).set_params(ccp_alpha=0.0)
        return PruningPath.of(unpruned.fit(X, y, sample_weight)._tree)

    def pruned(self, ccp_alpha: float) -> Self:
        """A new estimator, with the model that a fit with this `ccp_alpha` gives. Reads no data."""
        model, alpha = self._fitted, parse_ccp_alpha(ccp_alpha)
        if alpha < (applied := parse_ccp_alpha(model.parameters.get("ccp_alpha", 0.0))):
            raise InputError(
                f"ccp_alpha is {alpha}, but this tree is already pruned at {applied}; "
                "pass at least that, or fit again"
            )
        estimator = copy.copy(self).set_params(ccp_alpha=ccp_alpha)
        estimator.model_ = replace(
            model,
            parameters={**model.parameters, "ccp_alpha": alpha},
            trees=(pruned(self._tree, alpha),),
        )
        return estimator

    def _adopt(self, model: Model) -> None:
        """Take a model that was read from a file, if this estimator could have fitted it."""
        parse_settings(self.get_params(), self._criteria)
        if model.is_classifier != self._is_classifier:
            raise InputError(f"its target does not suit a {self._public_name}")
        self.model_ = model


class DecisionTreeClassifier(DecisionTree):
    """A classification tree, trained by SQL. See docs/python.md for the parameters."""

    _public_name = "DecisionTreeClassifier"
    _is_classifier = True
    _criteria = ("entropy", "gini")

    def __init__(
        self,
        *,
        criterion: str = "entropy",
        max_depth: int | None = 8,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_leaf_nodes: int | None = None,
        ccp_alpha: float = 0.0,
        class_weight: Mapping[Any, float] | Literal["balanced"] | None = None,
        max_bins: int | Literal["auto"] | None = "auto",
        features: Sequence[str] | None = None,
        exclude: Sequence[str] | None = None,
        categorical_features: Sequence[str] | None = None,
        min_samples_category: int = 10,
        pair_features: str | Sequence[Sequence[str]] | None = None,
        backend: str = "auto",
        memory_limit: str | int | None = None,
        threads: int | None = None,
        temp_directory: str | os.PathLike[str] | None = None,
        progress: bool | None = None,
    ) -> None:
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.min_impurity_decrease = min_impurity_decrease
        self.max_leaf_nodes = max_leaf_nodes
        self.ccp_alpha = ccp_alpha
        self.class_weight = class_weight
        self.max_bins = max_bins
        self.features = features
        self.exclude = exclude
        self.categorical_features = categorical_features
        self.min_samples_category = min_samples_category
        self.pair_features = pair_features
        self.backend = backend
        self.memory_limit = memory_limit
        self.threads = threads
        self.temp_directory = temp_directory
        self.progress = progress

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels in sorted order, which is the order of `predict_proba`'s columns."""
        return label_array(self._fitted.target)

    def predict(self, X: object) -> NDArray[Any]:
        """The heaviest class in each row's leaf."""
        votes = np.array([node.vote for node in self._tree.nodes])
        return self.classes_.take(votes[self.apply(X)])

    def predict_proba(self, X: object) -> NDArray[np.float64]:
        """The classes' shares of the weight in each row's leaf, one column for each class."""
        shares = np.array([node.shares for node in self._tree.nodes], dtype=np.float64)
        return shares[self.apply(X)]


class DecisionTreeRegressor(DecisionTree):
    """A regression tree, trained by SQL. See docs/python.md for the parameters."""

    _public_name = "DecisionTreeRegressor"
    _is_classifier = False
    _criteria = ("squared_error",)

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = 8,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_leaf_nodes: int | None = None,
        ccp_alpha: float = 0.0,
        max_bins: int | Literal["auto"] | None = "auto",
        features: Sequence[str] | None = None,
        exclude: Sequence[str] | None = None,
        categorical_features: Sequence[str] | None = None,
        min_samples_category: int = 10,
        pair_features: str | Sequence[Sequence[str]] | None = None,
        backend: str = "auto",
        memory_limit: str | int | None = None,
        threads: int | None = None,
        temp_directory: str | os.PathLike[str] | None = None,
        progress: bool | None = None,
    ) -> None:
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.min_impurity_decrease = min_impurity_decrease
        self.max_leaf_nodes = max_leaf_nodes
        self.ccp_alpha = ccp_alpha
        self.max_bins = max_bins
        self.features = features
        self.exclude = exclude
        self.categorical_features = categorical_features
        self.min_samples_category = min_samples_category
        self.pair_features = pair_features
        self.backend = backend
        self.memory_limit = memory_limit
        self.threads = threads
        self.temp_directory = temp_directory
        self.progress = progress

    def predict(self, X: object) -> NDArray[np.float64]:
        """The weighted mean target of each row's leaf."""
        means = np.array([node.value[0] for node in self._tree.nodes], dtype=np.float64)
        return means[self.apply(X)]
