"""The choices of a boosted regressor's `loss`. Each has a class, and one entry here."""

from sqltree.parameters.settings import BoostingSettings, Settings
from sqltree.training.objectives.base import Objective
from sqltree.training.objectives.deviances import GammaLoss, PoissonLoss, TweedieLoss
from sqltree.training.objectives.log_loss import LogLoss
from sqltree.training.objectives.quantile import AbsoluteErrorLoss, QuantileLoss
from sqltree.training.objectives.squared_error import SquaredErrorLoss
from sqltree.training.target_range import TargetRange

OBJECTIVES: dict[str, type[Objective]] = {
    "squared_error": SquaredErrorLoss,
    "absolute_error": AbsoluteErrorLoss,
    "quantile": QuantileLoss,
    "poisson": PoissonLoss,
    "gamma": GammaLoss,
    "tweedie": TweedieLoss,
}


def make_objective(settings: BoostingSettings) -> Objective:
    """The loss that the settings name. It must be adapted to the rows before it is used."""
    is_regression = settings.criterion == "squared_error"
    objective = OBJECTIVES[settings.loss] if is_regression else LogLoss
    return objective(**{name: getattr(settings, name) for name in objective.parameters})


def find_target_range(settings: Settings) -> tuple[str, TargetRange] | None:
    """The choice that limits the target, in words, and the range that it needs."""
    if isinstance(settings, BoostingSettings):
        allowed = OBJECTIVES[settings.loss].target_range
        return (f"loss {settings.loss!r}", allowed) if allowed else None
    if settings.criterion == "poisson":
        return "criterion 'poisson'", TargetRange.NOT_NEGATIVE
    return None
