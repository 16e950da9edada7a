"""A regressor's metrics, from the totals that an engine summed. NaN stands for undefined."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sqltree.analysis.metrics.losses import Deviance, OwnLoss, own_loss, own_quantile
from sqltree.analysis.metrics.ranking import Ranking
from sqltree.analysis.metrics.totals import EPSILON, LeafTotals
from sqltree.errors import InputError
from sqltree.expr.arrays import Floats
from sqltree.model.model import Model
from sqltree.training.counted_rows import Labels
from sqltree.training.target_range import exposure_error


@dataclass(frozen=True)
class ResidualTotals:
    """A regressor's summed errors."""

    parts: Sequence[LeafTotals]
    """One for each leaf of a single tree that has rows, or just one for an ensemble."""
    rows: int
    weight: float
    min_target: float
    spread: float
    """The summed squared error of the mean target, which R² compares the model's with."""
    loss: OwnLoss | None
    quantile: float | None

    @property
    def score(self) -> float:
        return self._metrics(self.parts, gini=math.nan)["score"]

    @property
    def exact_share(self) -> float:
        """The share of the targets that equal a quantile's prediction."""
        return math.fsum(part.exact for part in self.parts) / self.weight

    def metrics(self, ranking: Ranking) -> dict[str, float]:
        return self._metrics(self.parts, gini=2 * ranking.area - 1)

    def baseline(self, parts: Sequence[LeafTotals]) -> dict[str, float]:
        """The metrics of a constant, from its totals on the same rows."""
        metrics = self._metrics(parts, gini=0.0)
        # The mean's R² and bias are 0, but for rounding. Adding 0.0 turns -0.0 into 0.0.
        metrics["score"] = metrics["r2"] = round(metrics["r2"], 9) + 0.0
        if "bias" in metrics:
            metrics["bias"] = 0.0
        return metrics

    def r2(self, squared_errors: Floats) -> Floats:
        """R² for each of these sums of squared errors."""
        if self.rows < 2:
            return np.full_like(squared_errors, math.nan)
        if not self.spread:
            return np.where(squared_errors > 0, 0.0, 1.0)
        return 1 - squared_errors / self.spread

    def _metrics(self, parts: Sequence[LeafTotals], gini: float) -> dict[str, float]:
        squares = math.fsum(part.squares for part in parts)
        mse = squares / self.weight
        mae = math.fsum(part.absolute_errors for part in parts) / self.weight
        r2 = float(self.r2(np.array([squares]))[0])
        metrics = {"score": r2, "mse": mse, "rmse": math.sqrt(mse), "mae": mae, "r2": r2}
        if self.quantile is None:
            metrics["bias"] = math.fsum(-part.residuals for part in parts) / self.weight
        else:
            metrics["coverage"] = math.fsum(part.covered for part in parts) / self.weight
        if self.loss:
            metrics[self.loss.metric] = math.fsum(part.losses for part in parts) / self.weight
        if isinstance(self.loss, Deviance):
            metrics["gini"] = gini
        return metrics


def sum_residuals(model: Model, labels: Labels, parts: Sequence[LeafTotals]) -> ResidualTotals:
    """It refuses targets and exposures for which the metrics are not defined."""
    rows, loss = sum(part.rows for part in parts), own_loss(model)
    lowest = min(part.min_target for part in parts)
    highest = max(part.max_target for part in parts)

    bad_targets = round(sum(part.bad_targets for part in parts))
    if isinstance(loss, Deviance) and bad_targets:
        metric = f"the {loss.loss} deviance"
        raise loss.target_range.error(labels.subject, metric, bad_targets, rows, lowest)
    bad_exposures = round(sum(part.bad_exposures for part in parts))
    if model.exposure is not None and bad_exposures:
        raise exposure_error(model.features[model.exposure].name, bad_exposures, rows)
    if not math.isfinite(sum(part.squares for part in parts)):
        raise InputError(
            f"{labels.subject} holds the value {max(lowest, highest, key=abs):g}; "
            "a regression needs finite numbers whose squares are finite too"
        )

    weight = math.fsum(part.weight for part in parts)
    spread = 0.0 if lowest == highest else _spread(parts, weight)
    return ResidualTotals(parts, rows, weight, lowest, spread, loss, own_quantile(model))


def _spread(parts: Sequence[LeafTotals], weight: float) -> float:
    deviations = math.fsum(part.deviations for part in parts)
    squares = math.fsum(part.squared_deviations for part in parts)
    # Rounding must not make a target that varies look constant.
    return max(squares - deviations * (deviations / weight), EPSILON * squares)
