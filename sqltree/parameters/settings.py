"""Every parameter of the estimators, declared once.

To add a parameter, add a field here. The keyword argument, its check, its help, its flag and its
place in the model file follow from that. Training reads the checked values as attributes.
"""

import math
import os
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, TypeAlias

from sqltree.errors import InputError, listing
from sqltree.model.links import LOG
from sqltree.model.model import Method, Task
from sqltree.parameters.declaration import (
    BOOLEAN,
    CLASS_WEIGHTS,
    DIRECTIONS,
    INTEGER,
    LABEL,
    NAME,
    NAMES,
    NONE,
    ORDERS,
    PAIRS,
    Parameter,
    between,
    engine_setting,
    number,
    parameter,
    share,
    whole,
    word,
)
from sqltree.training.objectives import OBJECTIVES
from sqltree.training.objectives.base import Objective, TrainingRows
from sqltree.training.objectives.log_loss import LogLoss
from sqltree.training.target_range import TargetRange

MAX_FEATURES = 2_000
MAX_CLASSES = 1_000
MAX_BINS = 65_535
MAX_CATEGORIES = 65_535
MAX_SMOOTHING = 10**12
MAX_DEPTH = 10_000
MAX_NODES = 2_000_000
MAX_ESTIMATORS = 100_000

Progress: TypeAlias = Callable[[str, float], None]
"""Told the phase that is starting, and the share of the whole fit that is done."""

_MAX_ROWS_WITH_DRAWN_FEATURES = 50_000
_BY_IMPURITY = (Method.TREE, Method.FOREST)
# The model keeps the seed that None drew, so that the fit can be repeated.
_DRAWN_SEED = replace(NONE, normalize=lambda _: secrets.randbits(31))


@dataclass(kw_only=True)
class Settings:
    """The parameters that shape a tree. A name that scikit-learn has too has its meaning."""

    criterion: str = parameter(
        "entropy",
        "The impurity that a split lowers.",
        word("entropy", Task.CLASSIFICATION),
        word("gini", Task.CLASSIFICATION),
        word("squared_error", Task.REGRESSION),
        word("poisson", Task.REGRESSION),
        kinds=_BY_IMPURITY,
        defaults={Task.REGRESSION: "squared_error"},
    )
    max_depth: int | None = parameter(
        8,
        "The most splits between the root and a leaf. None sets no limit.",
        whole(1, MAX_DEPTH),
        NONE,
        defaults={Method.BOOSTING: 6},
    )
    min_samples_split: int | float = parameter(
        2, "The fewest rows that a node needs to be split.", whole(2), share("rows")
    )
    min_samples_leaf: int | float | Literal["auto"] = parameter(
        "auto",
        "The fewest rows in a leaf. auto is 1, but for boosting 20, or fewer on under 400 rows "
        "whose weights or exposures stand for many.",
        whole(1),
        share("rows", below_one=True),
        word("auto"),
        defaults={Method.TREE: 1, Method.FOREST: 1},
        saves_default=False,
    )
    min_weight_fraction_leaf: float = parameter(
        0.0, "The smallest share of all the weight in a leaf.", number(0.5), kinds=_BY_IMPURITY
    )
    min_impurity_decrease: float = parameter(
        0.0,
        "The smallest gain of a split, times its node's share of all the weight.",
        number(),
        kinds=_BY_IMPURITY,
    )
    max_leaf_nodes: int | None = parameter(
        None, "The most leaves in a tree, which then keeps its best splits.", whole(2), NONE
    )
    ccp_alpha: float = parameter(
        0.0, "The strength of cost-complexity pruning.", number(), kinds=_BY_IMPURITY
    )
    leaf_smoothing: float = parameter(
        0.0,
        "Shrinks each node's prediction toward its parent's, as if by so many rows.",
        number(),
        kinds=_BY_IMPURITY,
        saves_default=False,
    )
    max_bins: int | Literal["auto"] | None = parameter(
        "auto",
        "The most bins for an ordered column. None tries every value. auto is 255, but for a "
        "single tree on up to 100,000 rows, for which it is None.",
        whole(2, MAX_BINS),
        word("auto"),
        NONE,
    )
    min_samples_category: int = parameter(
        10, "Categories with fewer rows in a node are pooled; 1 turns that off.", whole(1)
    )
    category_smoothing: float = parameter(
        10.0,
        "In a column with over 16 values, shrinks each category's mean as if by so many rows, and "
        "penalises splits that had many ways to fit noise. 0 turns both off.",
        number(MAX_SMOOTHING),
    )
    monotonic_cst: Mapping[str, int] | Sequence[int] | None = parameter(
        None,
        "1 if the prediction may only rise with a feature, or -1 if it may only fall. For two "
        "classes, that is the probability of pos_label, or else of the second.",
        DIRECTIONS,
        NONE,
        saves_default=False,
    )
    pos_label: Any = parameter(  # noqa: RUF009
        None,
        "The class of interest, which thresholds, probabilities, reasons, rules, precision and "
        "recall are about. By default, the second of two.",
        LABEL,
        NONE,
        tasks=(Task.CLASSIFICATION,),
        saves_default=False,
    )
    class_weight: Mapping[Any, float] | Literal["balanced"] | None = parameter(
        None,
        "Multiplies the weight of each class's rows. A class that is not named weighs 1, and "
        "balanced gives every class the same total.",
        CLASS_WEIGHTS,
        word("balanced"),
        NONE,
        tasks=(Task.CLASSIFICATION,),
    )
    ordinal_features: Mapping[str, Sequence[Any]] | None = parameter(
        None,
        "Columns whose splits keep an order, each with its values from the lowest. An ordered "
        "pandas categorical or Arrow dictionary declares its own.",
        ORDERS,
        NONE,
        saves_default=False,
    )
    pair_features: str | Sequence[Sequence[str]] | None = parameter(
        None,
        "Sums and differences of two number columns to split on, besides the columns.",
        word("sum"),
        word("sum_and_difference"),
        PAIRS,
        NONE,
    )

    def check_all_have_effect(self) -> None:
        """Refuse a parameter that a fit would ignore. A saved model may still hold one."""

    @property
    def leaves_rows_out(self) -> bool:
        """Whether a tree grows on only some of the staged rows."""
        return False

    @property
    def target_range(self) -> tuple[str, TargetRange] | None:
        """The choice that limits the target, in words, and the range that it needs."""
        is_poisson = self.criterion == "poisson"
        return ("criterion 'poisson'", TargetRange.NOT_NEGATIVE) if is_poisson else None


@dataclass(kw_only=True)
class EnsembleSettings(Settings):
    n_estimators: int = parameter(
        100, "The trees of a forest, or the rounds of boosting.", whole(1, MAX_ESTIMATORS)
    )
    max_features: int | float | Literal["sqrt", "log2", "auto"] | None = parameter(
        "auto",
        "How many features each node draws to split on. None takes all. auto takes half, but at "
        "least 4, on up to 50,000 rows, and all on more.",
        whole(1),
        share("features"),
        word("sqrt"),
        word("log2"),
        word("auto"),
        NONE,
        defaults={
            (Method.FOREST, Task.CLASSIFICATION): "sqrt",
            (Method.FOREST, Task.REGRESSION): 1.0,
        },
    )
    random_state: int | None = parameter(
        0, "The seed. None draws one, which the saved model keeps.", INTEGER, _DRAWN_SEED
    )

    @property
    def seed(self) -> int:
        assert self.random_state is not None  # the check has drawn one
        return self.random_state

    def draws_rows(self, has_validation_table: bool) -> bool:
        """Whether chance decides which rows a tree grows on."""
        return self.leaves_rows_out

    def features_for_a_node(self, features: int, rows: int) -> int:
        match self.max_features:
            case "auto":
                is_small = rows <= _MAX_ROWS_WITH_DRAWN_FEATURES
                return min(max(-(-features // 2), 4), features) if is_small else features
            case None:
                return features
            case "sqrt":
                return math.isqrt(features)
            case "log2":
                return max(1, features.bit_length() - 1)
            case float(share):
                return max(1, int(share * features))
            case int(count) if count <= features:
                return count
        raise InputError(f"max_features is {self.max_features}, but there are {features} features")


@dataclass(kw_only=True)
class ForestSettings(EnsembleSettings):
    bootstrap: bool = parameter(True, "Grow each tree on its own resample of the rows.", BOOLEAN)
    max_samples: int | float | None = parameter(
        None, "The mean size of a resample. None is all the rows.", whole(1), share("rows"), NONE
    )
    oob_score: bool = parameter(
        False, "Score each row with the trees whose resample left it out.", BOOLEAN
    )

    @property
    def leaves_rows_out(self) -> bool:
        return self.bootstrap

    def __post_init__(self) -> None:
        if not self.bootstrap and (self.oob_score or self.max_samples is not None):
            needless = "oob_score" if self.oob_score else "max_samples"
            raise InputError(
                f"{needless} needs bootstrap=True; without it every tree has every row"
            )


@dataclass(kw_only=True)
class BoostingSettings(EnsembleSettings):
    loss: str = parameter(
        "squared_error",
        "The loss that a regression lowers. poisson suits counts, gamma positive amounts, and "
        "tweedie amounts that are often zero; those three predict only positive values.",
        *map(word, OBJECTIVES),
        tasks=(Task.REGRESSION,),
        saves_default=False,
    )
    quantile: float = parameter(
        0.5,
        "For loss quantile, the share of the targets that should fall below the prediction.",
        share(below_one=True),
        tasks=(Task.REGRESSION,),
        saves_default=False,
    )
    tweedie_power: float = parameter(
        1.5,
        "For loss tweedie, the power of the mean that the variance follows. Poisson's is 1, and "
        "gamma's 2.",
        between(1, 2),
        tasks=(Task.REGRESSION,),
        saves_default=False,
    )
    exposure: str | None = parameter(
        None,
        "For loss poisson, gamma or tweedie, a column such as the years insured. A prediction is "
        "that times the rate that the trees give, so scoring needs the column too.",
        NONE,
        NAME,
        tasks=(Task.REGRESSION,),
        saves_default=False,
    )
    learning_rate: float = parameter(0.1, "Multiplies the step of each leaf.", share())
    l2_regularization: float | Literal["auto"] = parameter(
        "auto",
        "Added to the hessian of each leaf, which shrinks its step. auto adds a little for a "
        "classifier or a deviance, and makes no split that gains less than noise would.",
        number(),
        word("auto"),
    )
    subsample: float = parameter(1.0, "The chance that a round uses a row.", share())
    n_iter_no_change: int | None = parameter(
        None,
        "Stop once the loss on held-out rows has not fallen for so many rounds, and keep the "
        "rounds up to the best.",
        whole(1),
        NONE,
    )
    validation_fraction: float = parameter(
        0.1,
        "The share of the rows, and of each class, that early stopping holds out unless it has a "
        "validation table.",
        share(below_one=True),
    )
    tol: float = parameter(
        1e-4, "The least fall that early stopping counts, as a share of the loss.", number()
    )

    def __post_init__(self) -> None:
        if self.exposure is not None and OBJECTIVES[self.loss].link is not LOG:
            losses = listing(name for name, loss in OBJECTIVES.items() if loss.link is LOG)
            raise InputError(f"exposure needs one of the losses {losses}; got {self.loss!r}")

    def check_all_have_effect(self) -> None:
        changed = {name for name, value in vars(self).items() if value != PARAMETERS[name].default}
        for loss, objective in OBJECTIVES.items():
            if loss != self.loss and (idle := changed.intersection(objective.parameters)):
                raise InputError(f"{min(idle)} needs loss={loss!r}; the loss is {self.loss!r}")
        if self.n_iter_no_change is None and (idle := changed & {"tol", "validation_fraction"}):
            raise InputError(
                f"{min(idle)} is for early stopping; turn that on with n_iter_no_change"
            )

    def objective(self, rows: TrainingRows) -> Objective:
        loss = OBJECTIVES[self.loss] if self.criterion == "squared_error" else LogLoss
        return loss(rows, **{name: getattr(self, name) for name in loss.parameters})

    @property
    def target_range(self) -> tuple[str, TargetRange] | None:
        allowed = OBJECTIVES[self.loss].target_range
        return allowed and (f"loss {self.loss!r}", allowed)

    @property
    def leaves_rows_out(self) -> bool:
        return self.subsample < 1 or self.n_iter_no_change is not None

    def draws_rows(self, has_validation_table: bool) -> bool:
        return self.subsample < 1 if has_validation_table else self.leaves_rows_out


@dataclass(kw_only=True)
class FitOptions:
    """The parameters that choose the columns and the engine. A model file does not hold them."""

    features: Sequence[str] | None = parameter(
        None, "The columns to use. By default, all but the target and the weights.", NAMES, NONE
    )
    exclude: Sequence[str] | None = parameter(None, "Columns to leave out.", NAMES, NONE)
    categorical_features: Sequence[str] | None = parameter(
        None, "Features to treat as categories. Strings always are.", NAMES, NONE
    )
    backend: str = parameter(
        "auto",
        "The engine: duckdb, native, polars or spark. auto is DuckDB for a tree, native for an "
        "ensemble, and Spark for a Spark DataFrame.",
        engine_setting("a name", "NAME"),
    )
    memory_limit: str | int | None = parameter(
        None,
        "The engine's memory, such as 512MB, beyond which it spills to disk. By default, 80% of "
        "the machine's.",
        engine_setting("a size, a number of bytes, or None", "SIZE"),
    )
    threads: int | None = parameter(
        None,
        "The engine's threads. By default, one for each core.",
        engine_setting("a whole number, or None", "N", int),
    )
    temp_directory: str | os.PathLike[str] | None = parameter(  # noqa: RUF009
        None,
        "An existing directory for scratch files. By default, the system's.",
        engine_setting("a path or None", "DIR"),
    )
    progress: bool | None = parameter(
        None,
        "Draw a progress bar. By default, only for a long fit in a terminal or notebook.",
        BOOLEAN,
        NONE,
    )


SETTINGS: Mapping[Method, type[Settings]] = {
    Method.TREE: Settings,
    Method.FOREST: ForestSettings,
    Method.BOOSTING: BoostingSettings,
}


def _declared(record: type[Any], **scope: Any) -> dict[str, Parameter]:
    return {
        f.name: Parameter(f.name, f.type, f.default, **{**scope, **f.metadata})
        for f in fields(record)
    }


PARAMETERS: Mapping[str, Parameter] = (
    _declared(ForestSettings, kinds=(Method.FOREST,))
    | _declared(BoostingSettings, kinds=(Method.BOOSTING,))
    | _declared(EnsembleSettings, kinds=(Method.FOREST, Method.BOOSTING))
    | _declared(Settings)
    | _declared(FitOptions, saved=False)
)
"""Every parameter by name. A class's own fields replace those that its subclasses inherit."""


def parse_settings(kind: Method, task: Task | None, given: Mapping[str, object]) -> Settings:
    """Check an estimator's parameters. Without a task, what either task takes is accepted."""
    record, checked = SETTINGS[kind], {}
    for name in (field.name for field in fields(record)):
        default = PARAMETERS[name].default_for(kind, task or Task.CLASSIFICATION)
        checked[name] = PARAMETERS[name].check(given.get(name, default), task)
    return record(**checked)
