"""The six public estimators, by what they predict and by how they combine trees."""

from collections.abc import Mapping
from typing import TypeAlias

from sqltree.estimators.ensembles import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sqltree.estimators.task import ModelKind, Task
from sqltree.estimators.trees import DecisionTreeClassifier, DecisionTreeRegressor

AnyEstimator: TypeAlias = (
    DecisionTreeClassifier
    | DecisionTreeRegressor
    | RandomForestClassifier
    | RandomForestRegressor
    | GradientBoostingClassifier
    | GradientBoostingRegressor
)

ESTIMATORS: Mapping[tuple[ModelKind, Task], type[AnyEstimator]] = {
    (ModelKind.TREE, Task.CLASSIFICATION): DecisionTreeClassifier,
    (ModelKind.TREE, Task.REGRESSION): DecisionTreeRegressor,
    (ModelKind.FOREST, Task.CLASSIFICATION): RandomForestClassifier,
    (ModelKind.FOREST, Task.REGRESSION): RandomForestRegressor,
    (ModelKind.BOOSTING, Task.CLASSIFICATION): GradientBoostingClassifier,
    (ModelKind.BOOSTING, Task.REGRESSION): GradientBoostingRegressor,
}
