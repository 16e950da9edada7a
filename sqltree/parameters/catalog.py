"""Every parameter of the estimators, declared once.

To add one, add a field to the class of the estimators that take it. The keyword argument, its
check, its help, its flag and its place in the model file follow from that, and training reads the
checked value as an attribute of the settings. A name that scikit-learn has too has its meaning.
"""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from sqltree.model.model import Method, Task
from sqltree.parameters.declaration import Parameter, declare, find_parameters, parameter
from sqltree.parameters.limits import MAX_BINS, MAX_DEPTH, MAX_ESTIMATORS, MAX_SMOOTHING
from sqltree.parameters.values import (
    Between,
    Boolean,
    ClassWeights,
    Count,
    Directions,
    DrawnSeed,
    EngineSetting,
    Integer,
    Label,
    Name,
    Names,
    NamesOrAll,
    Nothing,
    Number,
    Orders,
    Pairs,
    Share,
    Word,
)

LOSSES = ("squared_error", "absolute_error", "quantile", "poisson", "gamma", "tweedie")
LOSSES_WITH_EXPOSURE = ("poisson", "gamma", "tweedie")
LOSS_OF_PARAMETER = {"quantile": "quantile", "tweedie_power": "tweedie"}
"""The parameters that only one loss reads."""
EARLY_STOPPING_PARAMETERS = ("scoring", "tol", "validation_fraction")
"""The parameters that have no effect without early stopping."""


@declare()
class TreeParameters:
    """What shapes every tree."""

    max_depth: int | None = parameter(
        8,
        "The most splits between the root and a leaf. None sets no limit.",
        Count(1, MAX_DEPTH),
        Nothing(),
        defaults={Method.BOOSTING: 6},
    )
    min_samples_split: int | float = parameter(
        2, "The fewest rows that a node needs to be split.", Count(2), Share("rows")
    )
    min_samples_leaf: int | float | Literal["auto"] = parameter(
        "auto",
        "The fewest rows in a leaf. auto is 1, but for boosting 5 where small splits are shrunk "
        "and otherwise 20, or fewer on under 400 rows whose weights or exposures stand for many.",
        Count(1),
        Share("rows", below_one=True),
        Word("auto"),
        defaults={Method.TREE: 1, Method.FOREST: 1},
        saves_default=False,
    )
    max_leaf_nodes: int | None = parameter(
        None, "The most leaves in a tree, which then keeps its best splits.", Count(2), Nothing()
    )
    max_bins: int | Literal["auto"] | None = parameter(
        "auto",
        "The most bins for an ordered column. None tries every value. auto is 255, but for a "
        "single tree on up to 100,000 rows, for which it is None.",
        Count(2, MAX_BINS),
        Word("auto"),
        Nothing(),
    )
    min_samples_category: int = parameter(
        10,
        "Categories with fewer rows in a node are pooled; 1 turns that off.",
        Count(1),
        defaults={Method.BOOSTING: 2},
    )
    # The penalty lowered boosting's held-out loss by 2% over 18 real tables. Shrinking the means
    # alone gained nothing.
    category_smoothing: float = parameter(
        10.0,
        "In a column with over 16 values, shrinks each category's mean as if by so many rows, and "
        "penalises splits that had many ways to fit noise. 0 turns both off.",
        Number(MAX_SMOOTHING),
    )
    monotonic_cst: Mapping[str, int] | Sequence[int] | None = parameter(
        None,
        "1 if the prediction may only rise with a feature, or -1 if it may only fall. For two "
        "classes, that is the probability of pos_label, or else of the second.",
        Directions(),
        Nothing(),
        saves_default=False,
    )
    ordinal_features: Mapping[str, Sequence[Any]] | None = parameter(
        None,
        "Columns whose splits keep an order, each with its values from the lowest. An ordered "
        "pandas categorical or Arrow dictionary declares its own.",
        Orders(),
        Nothing(),
        saves_default=False,
    )
    pair_features: str | Sequence[Sequence[str]] | None = parameter(
        None,
        "Sums and differences of two number columns to split on, besides the columns.",
        Word("sum"),
        Word("sum_and_difference"),
        Pairs(),
        Nothing(),
    )
    date_parts: bool | str | Sequence[str] = parameter(
        "auto",
        "The dates and timestamps whose weekday, month, day of the month, day of the year and hour "
        "are split on too. True is all of them. auto is True, but for a single tree False.",
        Word("auto"),
        NamesOrAll(),
        saves_default=False,
    )


@declare(methods=(Method.TREE, Method.FOREST))
class ImpurityParameters:
    """For trees whose splits lower an impurity, which a boosted tree's do not."""

    criterion: str = parameter(
        "entropy",
        "The impurity that a split lowers.",
        Word("entropy", Task.CLASSIFICATION),
        Word("gini", Task.CLASSIFICATION),
        Word("squared_error", Task.REGRESSION),
        Word("poisson", Task.REGRESSION),
        defaults={Task.REGRESSION: "squared_error"},
    )
    min_weight_fraction_leaf: float = parameter(
        0.0, "The smallest share of all the weight in a leaf.", Number(0.5)
    )
    min_impurity_decrease: float = parameter(
        0.0,
        "The smallest gain of a split, times its node's share of all the weight.",
        Number(),
    )
    ccp_alpha: float = parameter(0.0, "The strength of cost-complexity pruning.", Number())
    leaf_smoothing: float = parameter(
        0.0,
        "Shrinks each node's prediction toward its parent's, as if by so many rows.",
        Number(),
        saves_default=False,
    )


@declare(tasks=(Task.CLASSIFICATION,))
class ClassifierParameters:
    pos_label: Any = parameter(
        None,
        "The class of interest, which thresholds, probabilities, reasons, rules, precision and "
        "recall are about. By default, the second of two.",
        Label(),
        Nothing(),
        saves_default=False,
    )
    class_weight: Mapping[Any, float] | Literal["balanced"] | None = parameter(
        None,
        "Multiplies the weight of each class's rows. A class that is not named weighs 1, and "
        "balanced gives every class the same total.",
        ClassWeights(),
        Word("balanced"),
        Nothing(),
    )


@declare(methods=(Method.FOREST, Method.BOOSTING))
class EnsembleParameters:
    n_estimators: int | Literal["auto"] = parameter(
        100,
        "The trees of a forest, or the rounds of boosting. For boosting, auto gives the best model "
        "without tuning: it stops early on held-out rows, and then refits on all.",
        Count(1, MAX_ESTIMATORS),
        Word("auto"),
    )
    max_features: int | float | Literal["sqrt", "log2", "auto"] | None = parameter(
        "auto",
        "How many features each node draws to split on. None takes all. auto takes half, but at "
        "least 4, on up to 50,000 rows. It takes all on more, and for boosting on a strong signal.",
        Count(1),
        Share("features"),
        Word("sqrt"),
        Word("log2"),
        Word("auto"),
        Nothing(),
        defaults={
            (Method.FOREST, Task.CLASSIFICATION): "sqrt",
            (Method.FOREST, Task.REGRESSION): 1.0,
        },
    )
    max_samples: int | float | Literal["auto"] | None = parameter(
        "auto",
        "The mean size of a forest's resamples, or of the weighted samples on which boosting "
        "grows its trees. None is all the rows. So is auto, but for boosting on over 2 million "
        "rows: a tenth of them, from 1 to 10 million, and at least 1,000 for each category.",
        Count(1),
        Share("rows"),
        Word("auto"),
        Nothing(),
        defaults={Method.FOREST: None},
        saves_default=False,
    )
    random_state: int | None = parameter(
        0, "The seed. None draws one, which the saved model keeps.", Integer(), DrawnSeed()
    )


@declare(methods=(Method.FOREST,))
class ForestParameters:
    bootstrap: bool = parameter(True, "Grow each tree on its own resample of the rows.", Boolean())
    oob_score: bool = parameter(
        False, "Score each row with the trees whose resample left it out.", Boolean()
    )


@declare(methods=(Method.BOOSTING,), tasks=(Task.REGRESSION,))
class LossParameters:
    loss: str = parameter(
        "squared_error",
        "The loss that a regression lowers. poisson suits counts, gamma positive amounts, and "
        "tweedie amounts that are often zero; those three predict only positive values.",
        *map(Word, LOSSES),
        saves_default=False,
    )
    quantile: float = parameter(
        0.5,
        "For loss quantile, the share of the targets that should fall below the prediction.",
        Share(below_one=True),
        saves_default=False,
    )
    tweedie_power: float = parameter(
        1.5,
        "For loss tweedie, the power of the mean that the variance follows. Poisson's is 1, and "
        "gamma's 2.",
        Between(1, 2),
        saves_default=False,
    )
    exposure: str | None = parameter(
        None,
        "For loss poisson, gamma or tweedie, a column such as the years insured. A prediction is "
        "that times the rate that the trees give, so scoring needs the column too.",
        Nothing(),
        Name(),
        saves_default=False,
    )


@declare(methods=(Method.BOOSTING,))
class BoostingParameters:
    learning_rate: float | Literal["auto"] = parameter(
        "auto",
        "Multiplies the step of each leaf. auto is larger with more rows, less noise and fewer "
        "rounds.",
        Share(),
        Word("auto"),
    )
    l2_regularization: float | Literal["auto"] = parameter(
        "auto",
        "Added to the hessian of each leaf, which shrinks its step. auto adds a little for a "
        "classifier or a deviance, shrinks what small nodes' splits change, and makes no split "
        "that gains less than noise would.",
        Number(),
        Word("auto"),
    )
    subsample: float | Literal["auto"] = parameter(
        "auto",
        "The chance that a round uses a row. auto is 1, but 0.7 if n_estimators is auto.",
        Share(),
        Word("auto"),
    )
    n_iter_no_change: int | None = parameter(
        None,
        "Stop once the loss on held-out rows has not fallen for so many rounds, and keep the "
        "rounds up to the best.",
        Count(1),
        Nothing(),
    )
    scoring: str = parameter(
        "loss",
        "What early stopping watches: the loss or, with two classes, how well they are ranked.",
        Word("loss"),
        Word("auc", Task.CLASSIFICATION),
        Word("average_precision", Task.CLASSIFICATION),
        saves_default=False,
    )
    validation_fraction: float = parameter(
        0.1,
        "The share of the rows, and of each class, that early stopping holds out unless it has a "
        "validation table.",
        Share(below_one=True),
    )
    tol: float = parameter(
        1e-4,
        "The least gain that early stopping counts, as a share of the loss, or of 1 less the AUC "
        "or the average precision.",
        Number(),
    )


@declare(saved=False)
class ColumnParameters:
    features: Sequence[str] | None = parameter(
        None,
        "The columns to use. By default, all but the target and the weights.",
        Names(),
        Nothing(),
    )
    exclude: Sequence[str] | None = parameter(None, "Columns to leave out.", Names(), Nothing())
    categorical_features: Sequence[str] | None = parameter(
        None, "Features to treat as categories. Strings always are.", Names(), Nothing()
    )


@declare(saved=False)
class EngineParameters:
    backend: str = parameter(
        "auto",
        "The engine: duckdb, native, polars, spark, or database for the server that holds the "
        "rows. auto is DuckDB for a tree and native for an ensemble, but works inside Spark, "
        "ClickHouse or Trino if the rows are there.",
        EngineSetting("a name"),
    )
    memory_limit: str | int | None = parameter(
        None,
        "The engine's memory, such as 512MB, beyond which it spills to disk. By default, 80% of "
        "the machine's.",
        EngineSetting("a size, a number of bytes, or None"),
    )
    threads: int | None = parameter(
        None,
        "The engine's threads. By default, one for each core.",
        EngineSetting("a whole number, or None"),
    )
    temp_directory: str | os.PathLike[str] | None = parameter(
        None,
        "An existing directory for scratch files. By default, the system's.",
        EngineSetting("a path or None"),
    )
    scratch_schema: str | None = parameter(
        None,
        "An existing schema for the tables that work inside a server makes and drops. By default "
        "they are temporary, or on Trino in the connection's schema.",
        EngineSetting("a name or None"),
    )
    progress: bool | None = parameter(
        None,
        "Draw a progress bar. By default, only for a long fit in a terminal or notebook.",
        Boolean(),
        Nothing(),
    )


_DECLARED = {
    **find_parameters(TreeParameters),
    **find_parameters(ImpurityParameters),
    **find_parameters(ClassifierParameters),
    **find_parameters(EnsembleParameters),
    **find_parameters(ForestParameters),
    **find_parameters(LossParameters),
    **find_parameters(BoostingParameters),
    **find_parameters(ColumnParameters),
    **find_parameters(EngineParameters),
}
# These are shown first, and mix several of the classes above. The rest follow as declared.
_FIRST = (
    "criterion", "max_depth", "min_samples_split", "min_samples_leaf", "min_weight_fraction_leaf",
    "min_impurity_decrease", "max_leaf_nodes", "ccp_alpha", "leaf_smoothing", "max_bins",
    "min_samples_category", "category_smoothing", "monotonic_cst", "pos_label", "class_weight",
)  # fmt: skip

PARAMETERS: Mapping[str, Parameter] = {name: _DECLARED[name] for name in _FIRST} | _DECLARED
"""Every parameter by name, in the order of the signatures and the help."""


def parameters_of(cls: type) -> list[Parameter]:
    """The parameters that a class inherits, in order."""
    inherited = find_parameters(cls)
    return [each for name, each in PARAMETERS.items() if name in inherited]
