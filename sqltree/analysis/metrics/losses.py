"""A regression's own loss, the one that it was fitted by, as a metric."""

from dataclasses import dataclass
from typing import ClassVar, TypeAlias

from sqltree.expr.algebra import T
from sqltree.expr.relation import RowAlgebra
from sqltree.model.model import Model
from sqltree.parameters.catalog import PARAMETERS
from sqltree.training.target_range import TargetRange

_MIN_MEAN = 1e-300


@dataclass(frozen=True)
class Deviance:
    """The Tweedie deviance, which is Poisson's for a power of 1 and gamma's for 2."""

    metric: ClassVar[str] = "deviance"
    loss: str
    power: float

    @property
    def target_range(self) -> TargetRange:
        return TargetRange.POSITIVE if self.power == 2 else TargetRange.NOT_NEGATIVE

    def row_loss(self, a: RowAlgebra[T], target: T, prediction: T) -> T:
        """It must not fail on a row that is outside the range, which is refused afterwards."""
        zero, one, two, least = map(a.constant, (0.0, 1.0, 2.0, _MIN_MEAN))
        y = a.where(target > zero, target, one if self.power == 2 else zero)
        mean = a.where(prediction > least, prediction, least)
        p = self.power
        if p == 1:
            return two * (a.times_ln(y, y / mean) - y + mean)
        if p == 2:
            return two * (a.times_ln(one, mean / y) + y / mean - one)
        return two * (
            a.power(y, 2 - p) * a.constant(1 / ((1 - p) * (2 - p)))
            + y * a.power(mean, 1 - p) * a.constant(1 / (p - 1))
            + a.power(mean, 2 - p) * a.constant(1 / (2 - p))
        )


@dataclass(frozen=True)
class Pinball:
    """The loss whose best prediction is a quantile of the target."""

    metric: ClassVar[str] = "pinball_loss"
    quantile: float

    def row_loss(self, a: RowAlgebra[T], target: T, prediction: T) -> T:
        above, below = a.constant(self.quantile), a.constant(self.quantile - 1)
        return (target - prediction) * a.where(target > prediction, above, below)


OwnLoss: TypeAlias = Deviance | Pinball


def own_loss(model: Model) -> OwnLoss | None:
    """None for squared and absolute error, which every regression reports."""

    def number(name: str) -> float:
        return float(PARAMETERS[name].check(model.parameters.get(name, PARAMETERS[name].default)))

    match model.parameters.get("loss", model.parameters.get("criterion")):
        case "poisson":
            return Deviance("poisson", power=1.0)
        case "gamma":
            return Deviance("gamma", power=2.0)
        case "tweedie":
            return Deviance("tweedie", number("tweedie_power"))
        case "quantile":
            return Pinball(number("quantile"))
    return None


def own_quantile(model: Model) -> float | None:
    """The quantile of the target that the model predicts, or None if it predicts the mean."""
    loss = own_loss(model)
    if isinstance(loss, Pinball):
        return loss.quantile
    return 0.5 if model.parameters.get("loss") == "absolute_error" else None
