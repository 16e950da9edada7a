"""Decision trees that train where the data lives, and score as SQL."""

from importlib import import_module
from typing import TYPE_CHECKING

from sqltree.errors import EngineError, InputError, ResourceError, SqltreeError, SqltreeWarning

if TYPE_CHECKING:
    from sqltree.backends.csv_options import csv
    from sqltree.checking.run import check
    from sqltree.estimators.ensembles import (
        GradientBoostingClassifier,
        GradientBoostingRegressor,
        RandomForestClassifier,
        RandomForestRegressor,
    )
    from sqltree.estimators.loading import load
    from sqltree.estimators.trees import DecisionTreeClassifier, DecisionTreeRegressor
    from sqltree.estimators.validation import choose_ccp_alpha, cross_validate, holdout
    from sqltree.plugin.functions import install
    from sqltree.plugin.store import load_from

    __version__: str

__all__ = [
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "EngineError",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "InputError",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "ResourceError",
    "SqltreeError",
    "SqltreeWarning",
    "check",
    "choose_ccp_alpha",
    "cross_validate",
    "csv",
    "holdout",
    "install",
    "load",
    "load_from",
]

# Imported on first use, so that `import sqltree` and `sqltree --help` are quick.
_HOMES = {
    "DecisionTreeClassifier": "sqltree.estimators.trees",
    "DecisionTreeRegressor": "sqltree.estimators.trees",
    "GradientBoostingClassifier": "sqltree.estimators.ensembles",
    "GradientBoostingRegressor": "sqltree.estimators.ensembles",
    "RandomForestClassifier": "sqltree.estimators.ensembles",
    "RandomForestRegressor": "sqltree.estimators.ensembles",
    "check": "sqltree.checking.run",
    "choose_ccp_alpha": "sqltree.estimators.validation",
    "cross_validate": "sqltree.estimators.validation",
    "csv": "sqltree.backends.csv_options",
    "holdout": "sqltree.estimators.validation",
    "install": "sqltree.plugin.functions",
    "load": "sqltree.estimators.loading",
    "load_from": "sqltree.plugin.store",
}

if not TYPE_CHECKING:  # or a type checker would accept any misspelt name

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return import_module("importlib.metadata").version("sqltree-ml")
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
