"""A fitted model: its trees, and what their numbers refer to."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property

from sqltree.model.calibration import Calibration
from sqltree.model.columns import Feature, Kind, Value
from sqltree.model.links import IDENTITY, LOGIT, Link
from sqltree.model.profile import Profile
from sqltree.model.tree import ThresholdSplit, Tree

SCORE_UNIT = 2.0**-32
"""A boosted classifier's baselines and steps are multiples of it, so that their sums are exact."""
AFTER_BEST = "later_"
"""Begins the name of a history's rounds that early stopping did not keep."""
REFIT_LOSS = "refit_loss"
"""In a history, the training loss of a fit on all rows that followed early stopping."""


class Method(StrEnum):
    """How a model's trees make one prediction. The values are those of `--model`."""

    TREE = "tree"
    FOREST = "forest"
    """The mean of the trees' means, or of their class shares."""
    BOOSTING = "boosting"
    """Tree `i` adds its leaf's value to score `i % len(baselines)`."""


class Task(StrEnum):
    """Whether a model predicts labels or numbers."""

    CLASSIFICATION = "classification"
    REGRESSION = "regression"


ESTIMATOR_NAMES: Mapping[tuple[Method, Task], str] = {
    (Method.TREE, Task.CLASSIFICATION): "DecisionTreeClassifier",
    (Method.TREE, Task.REGRESSION): "DecisionTreeRegressor",
    (Method.FOREST, Task.CLASSIFICATION): "RandomForestClassifier",
    (Method.FOREST, Task.REGRESSION): "RandomForestRegressor",
    (Method.BOOSTING, Task.CLASSIFICATION): "GradientBoostingClassifier",
    (Method.BOOSTING, Task.REGRESSION): "GradientBoostingRegressor",
}
"""The public classes. A model records its method and task as one of these names."""
METHOD_OF_ESTIMATOR = {name: method for (method, _), name in ESTIMATOR_NAMES.items()}
TASK_OF_ESTIMATOR = {name: task for (_, task), name in ESTIMATOR_NAMES.items()}


class Library(StrEnum):
    """Another library, whose models can be imported."""

    LIGHTGBM = "LightGBM"
    XGBOOST = "XGBoost"
    SCIKIT_LEARN = "scikit-learn"


@dataclass(frozen=True)
class Target:
    """What a model predicts."""

    name: str | None
    """None if the target was given as an array."""
    kind: Kind
    classes: tuple[Value, ...] = ()
    """The sorted labels; empty for a regression, whose kind is always float."""

    @property
    def task(self) -> Task:
        return Task.CLASSIFICATION if self.classes else Task.REGRESSION


@dataclass(frozen=True)
class Holdout:
    """Which rows a fit left out. The fields are the arguments of `sqltree.holdout`."""

    fraction: float
    random_state: int
    stratify: bool
    groups: str | None
    time: str | None

    def covers(self, other: "Holdout") -> bool:
        """Whether it holds out every row that the other does, of a table with the same columns."""
        seed = other.random_state if self.time else self.random_state  # time alone decides
        alike = replace(self, fraction=other.fraction, random_state=seed)
        return alike == other and self.fraction >= other.fraction


@dataclass(frozen=True)
class Model:
    """Everything that a model file holds."""

    estimator: str
    """The public class that fitted it, such as "DecisionTreeClassifier"."""
    parameters: Mapping[str, object]
    """The settings that shaped it, as JSON values. Never resources, a backend or column choices."""
    target: Target
    features: tuple[Feature, ...]
    """The columns, then the pairs and date parts, and last any exposure."""
    trees: tuple[Tree, ...]
    baselines: tuple[float, ...] = ()
    """Where a boosted model's scores start.

    With more than two classes there is a score for each. Any other model has one.
    """
    history: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    """What an ensemble's fit measured, such as the loss after each round."""
    ensemble_rows: int = 0
    """An ensemble's `training_rows`, which its roots do not tell: a tree may see only a sample."""
    link: Link = IDENTITY
    """What turns an ensemble's scores into predictions."""
    weight_column: str | None = None
    """The column that weighted the training rows. None if an array did, or nothing."""
    imported_from: Library | None = None
    """The library that fitted it, if sqltree did not."""
    class_weights: tuple[float, ...] = ()
    """What `class_weight` came to for each class. Empty without one, or in an old file."""
    unshared_settings: tuple[str, ...] = ()
    """Of an imported model, the library's settings that sqltree lacks, such as "reg_alpha=2"."""
    automatic: tuple[str, ...] = ()
    """The `parameters` that were given as "auto", and hold what the fit chose."""
    profile: Profile | None = field(default=None, compare=False)
    """It changes no prediction. None in an imported model, or in an old file."""
    holdout: Holdout | None = field(default=None, compare=False)
    """None if the fit left no rows out, or in an old file."""

    @property
    def training_rows(self) -> int:
        return self.ensemble_rows or self.trees[0].nodes[0].rows

    @property
    def method(self) -> Method:
        return METHOD_OF_ESTIMATOR[self.estimator]

    @property
    def task(self) -> Task:
        return self.target.task

    def with_method(self, method: Method) -> "Model":
        """The same trees, combined in another way."""
        return replace(self, estimator=ESTIMATOR_NAMES[method, self.task])

    @property
    def implied_link(self) -> Link:
        """The link of a model whose file names none."""
        return LOGIT if self.method is Method.BOOSTING and self.is_classifier else IDENTITY

    @property
    def is_calibrated(self) -> bool:
        """Whether its link is a calibration. A single tree's is in its nodes instead."""
        return isinstance(self.link, Calibration)

    @property
    def is_classifier(self) -> bool:
        return bool(self.target.classes)

    @cached_property
    def columns(self) -> tuple[Feature, ...]:
        """The columns that a split may test. Each has the same index here as in `features`."""
        return tuple(feature for feature in self.inputs if not feature.is_exposure)

    @cached_property
    def inputs(self) -> tuple[Feature, ...]:
        """The `columns` and any exposure: all that a table to be scored may have to supply."""
        return tuple(feature for feature in self.features if not feature.derivation)

    @property
    def exposure(self) -> int | None:
        """The index among the `features` of the column that multiplies the prediction."""
        return len(self.features) - 1 if self.features and self.features[-1].is_exposure else None

    @cached_property
    def used_features(self) -> tuple[int, ...]:
        """The features that some split tests."""
        splits = (node.split for tree in self.trees for node in tree.nodes)
        return tuple(sorted({split.feature for split in splits if split}))

    @cached_property
    def used_columns(self) -> tuple[int, ...]:
        """The columns that some split tests, or a feature derived from them, and any exposure."""
        used = set() if self.exposure is None else {self.exposure}
        for index in self.used_features:
            derivation = self.features[index].derivation
            used.update(derivation.columns if derivation else [index])
        return tuple(sorted(used))

    def credited_feature(self, index: int) -> int:
        """The feature that a split on this one counts for: a date part's column, or itself."""
        date_part = self.features[index].date_part
        return date_part.column if date_part else index

    @cached_property
    def most_even_splits(self) -> Mapping[int, tuple[ThresholdSplit, tuple[float, float]]]:
        """By feature, the threshold whose smaller side has the greatest share of a tree's rows.

        With it come the shares of its left and its right side.
        """
        found: dict[int, tuple[ThresholdSplit, tuple[float, float]]] = {}
        for tree in self.trees:
            sizes = [node.rows or node.weight for node in tree.nodes]  # XGBoost records no rows
            for node in tree.nodes:
                split = node.split
                if not sizes[0] or not isinstance(split, ThresholdSplit):
                    continue
                shares = sizes[node.left] / sizes[0], sizes[node.right] / sizes[0]
                if split.feature not in found or min(shares) > min(found[split.feature][1]):
                    found[split.feature] = split, shares
        return found
