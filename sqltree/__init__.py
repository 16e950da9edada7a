"""Decision trees, random forests and boosting that train where the data lives, and score as SQL.

The six estimators, such as `DecisionTreeClassifier`, follow scikit-learn's conventions. They fit
on files, frames and streams that may exceed memory, and `to_sql` exports what they learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from sqltree.errors import EngineError, InputError, ResourceError, SqltreeError, SqltreeWarning

if TYPE_CHECKING:
    from sqltree.analysis.comparison import compare
    from sqltree.analysis.folds.alpha_choice import choose_ccp_alpha
    from sqltree.analysis.folds.validation import cross_validate, holdout
    from sqltree.checking.run import check
    from sqltree.duckdb_plugin.functions import install
    from sqltree.duckdb_plugin.loading import load_from
    from sqltree.estimators.boosting import GradientBoostingClassifier, GradientBoostingRegressor
    from sqltree.estimators.forests import RandomForestClassifier, RandomForestRegressor
    from sqltree.estimators.importing import from_lightgbm, from_sklearn, from_xgboost
    from sqltree.estimators.loading import load
    from sqltree.estimators.trees import DecisionTreeClassifier, DecisionTreeRegressor
    from sqltree.sources.csv.options import csv
    from sqltree.storage.locations import source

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
    "compare",
    "cross_validate",
    "csv",
    "from_lightgbm",
    "from_sklearn",
    "from_xgboost",
    "holdout",
    "install",
    "load",
    "load_from",
    "source",
]

# Imported on first use, so that `import sqltree` and `sqltree --help` are quick.
_MODULES = {
    "DecisionTreeClassifier": "sqltree.estimators.trees",
    "DecisionTreeRegressor": "sqltree.estimators.trees",
    "GradientBoostingClassifier": "sqltree.estimators.boosting",
    "GradientBoostingRegressor": "sqltree.estimators.boosting",
    "RandomForestClassifier": "sqltree.estimators.forests",
    "RandomForestRegressor": "sqltree.estimators.forests",
    "check": "sqltree.checking.run",
    "choose_ccp_alpha": "sqltree.analysis.folds.alpha_choice",
    "compare": "sqltree.analysis.comparison",
    "cross_validate": "sqltree.analysis.folds.validation",
    "csv": "sqltree.sources.csv.options",
    "from_lightgbm": "sqltree.estimators.importing",
    "from_sklearn": "sqltree.estimators.importing",
    "from_xgboost": "sqltree.estimators.importing",
    "holdout": "sqltree.analysis.folds.validation",
    "install": "sqltree.duckdb_plugin.functions",
    "load": "sqltree.estimators.loading",
    "load_from": "sqltree.duckdb_plugin.loading",
    "source": "sqltree.storage.locations",
}

if not TYPE_CHECKING:  # or a type checker would accept any misspelt name

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return import_module("importlib.metadata").version("sqltree-ml")
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
