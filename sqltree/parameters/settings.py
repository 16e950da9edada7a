"""The checked parameters of one fit, which training reads as attributes. They are immutable.

Every class has the parameters of both tasks, at their defaults where the estimator lacks them.
"""

import math
from collections.abc import Mapping
from typing import TypeVar, dataclass_transform

from sqltree.errors import InputError, listing
from sqltree.model.model import Method, Target, Task
from sqltree.parameters.catalog import (
    EARLY_STOPPING_PARAMETERS,
    LOSS_OF_PARAMETER,
    LOSSES_WITH_EXPOSURE,
    PARAMETERS,
    BoostingParameters,
    ClassifierParameters,
    EnsembleParameters,
    ForestParameters,
    ImpurityParameters,
    LossParameters,
    TreeParameters,
    parameters_of,
)
from sqltree.parameters.declaration import make_dataclass

WITHOUT_EARLY_STOPPING = (
    "turn early stopping off with n_iter_no_change=None and a number for n_estimators"
)

_MAX_ROWS_WITH_DRAWN_FEATURES = 50_000
_MIN_DRAWN_FEATURES = 4
_MAX_ROWS_BOOSTED_IN_FULL = 2_000_000
_MIN_AUTO_SAMPLE, _MAX_AUTO_SAMPLE = 1_000_000, 10_000_000
# With 200, the held-out loss was 2% higher where each category had an effect of its own.
_SAMPLED_ROWS_PER_CATEGORY = 1_000

_MAX_AUTO_ROUNDS = 1_000
_AUTO_PATIENCE = 100
_AUTO_SUBSAMPLE = 0.7  # lowers a long fit's held-out loss by 2%, and a short one's not at all

_Class = TypeVar("_Class", bound=type)


@dataclass_transform(kw_only_default=True, eq_default=False)
def _frozen(cls: _Class) -> _Class:
    make_dataclass(cls, {each.name: each.default for each in parameters_of(cls)}, frozen=True)
    return cls


@_frozen
class Settings(TreeParameters, ImpurityParameters, ClassifierParameters):
    """The settings of a single tree, which each tree of an ensemble has too."""

    def check_all_have_effect(self) -> None:
        """Refuse a parameter that a fit would ignore. A saved model may still hold one."""

    @property
    def leaves_rows_out(self) -> bool:
        """Whether a tree grows on only some of the staged rows."""
        return False


@_frozen
class EnsembleSettings(Settings, EnsembleParameters):
    @property
    def seed(self) -> int:
        assert self.random_state is not None  # the check has drawn one
        return self.random_state

    @property
    def max_rounds(self) -> int:
        """The trees of a forest, or the most rounds that boosting runs."""
        return _MAX_AUTO_ROUNDS if self.n_estimators == "auto" else self.n_estimators

    def features_for_a_node(self, features: int, rows: int) -> int:
        match self.max_features:
            case "auto" if rows <= _MAX_ROWS_WITH_DRAWN_FEATURES:
                half = math.ceil(features / 2)
                return min(max(half, _MIN_DRAWN_FEATURES), features)
            case "auto" | None:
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


@_frozen
class ForestSettings(EnsembleSettings, ForestParameters):
    def __post_init__(self) -> None:
        if self.n_estimators == "auto":
            raise InputError(
                "n_estimators='auto' is for boosting; more trees never make a forest worse, so "
                "give as many as you can afford"
            )
        if not self.bootstrap and (self.oob_score or self.max_samples not in (None, "auto")):
            needless = "oob_score" if self.oob_score else "max_samples"
            raise InputError(
                f"{needless} needs bootstrap=True; without it every tree has every row"
            )

    @property
    def leaves_rows_out(self) -> bool:
        return self.bootstrap


@_frozen
class BoostingSettings(EnsembleSettings, LossParameters, BoostingParameters):
    def __post_init__(self) -> None:
        if self.exposure is not None and self.loss not in LOSSES_WITH_EXPOSURE:
            losses = listing(LOSSES_WITH_EXPOSURE)
            raise InputError(f"exposure needs one of the losses {losses}; got {self.loss!r}")

    def check_all_have_effect(self) -> None:
        changed = {name for name, value in vars(self).items() if value != PARAMETERS[name].default}
        for name, loss in LOSS_OF_PARAMETER.items():
            if name in changed and loss != self.loss:
                raise InputError(f"{name} needs loss={loss!r}; the loss is {self.loss!r}")
        for name in EARLY_STOPPING_PARAMETERS:
            if name in changed and not self.stops_early:
                raise needs_early_stopping(name)

    @property
    def stops_early(self) -> bool:
        return stops_early(vars(self))

    @property
    def likely_rounds(self) -> int:
        """With early stopping, a large `n_estimators` only means "no limit"."""
        return min(self.max_rounds, _MAX_AUTO_ROUNDS) if self.stops_early else self.max_rounds

    @property
    def share_of_rows(self) -> float:
        """The value of `subsample`."""
        if self.subsample != "auto":
            return self.subsample
        return _AUTO_SUBSAMPLE if self.n_estimators == "auto" else 1.0

    @property
    def patience(self) -> int | None:
        """For how many rounds early stopping waits, if it is on."""
        return (self.n_iter_no_change or _AUTO_PATIENCE) if self.stops_early else None

    @property
    def leaves_rows_out(self) -> bool:
        is_sampled = self.max_samples not in (None, "auto")  # a fit has resolved its "auto"
        return is_sampled or self.share_of_rows < 1 or self.stops_early

    def sample_size(self, rows: int, categories: int) -> int | None:
        """The mean size of the samples that trees grow on, or None if they grow on every row."""
        match self.max_samples:
            case "auto":
                return auto_sample_size(rows, categories)
            case float(share) if share < 1:
                return max(1, int(share * rows))
            case int(count) if count < rows:
                return count
        return None


def stops_early(parameters: Mapping[str, object]) -> bool:
    """Whether boosting with these parameters, which need not be checked, holds rows out."""
    rounds = parameters.get("n_estimators")
    is_auto = isinstance(rounds, str) and rounds == "auto"
    return is_auto or parameters.get("n_iter_no_change") is not None


def needs_early_stopping(name: str) -> InputError:
    return InputError(
        f"{name} is for early stopping; turn that on with n_iter_no_change or n_estimators='auto'"
    )


def auto_sample_size(rows: int, categories: int) -> int | None:
    """What `max_samples="auto"` comes to. None is every row."""
    if rows <= _MAX_ROWS_BOOSTED_IN_FULL:
        return None
    tenth = min(max(rows // 10, _MIN_AUTO_SAMPLE), _MAX_AUTO_SAMPLE)
    size = max(tenth, categories * _SAMPLED_ROWS_PER_CATEGORY)
    return size if size <= rows // 2 else None  # a larger one would save no time


_SETTINGS: Mapping[Method, type[Settings]] = {
    Method.TREE: Settings,
    Method.FOREST: ForestSettings,
    Method.BOOSTING: BoostingSettings,
}


def parse_settings(method: Method, task: Task | None, given: Mapping[str, object]) -> Settings:
    """Check an estimator's parameters. Without a task, what either task takes is accepted."""
    checked = {}
    for parameter in parameters_of(_SETTINGS[method]):
        default = parameter.default_for(method, task or Task.CLASSIFICATION)
        checked[parameter.name] = parameter.check(given.get(parameter.name, default), task)
    return _SETTINGS[method](**checked)


def parameters_to_json(checked: Mapping[str, object], target: Target) -> dict[str, object]:
    """What a model file holds of these checked parameters."""
    return {
        name: PARAMETERS[name].to_json(value, target)
        for name, value in checked.items()
        if PARAMETERS[name].is_saved(value)
    }
