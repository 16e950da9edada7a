"""A regressor's metrics, from the totals that an engine summed. NaN stands for undefined."""

import math
from collections.abc import Sequence

import numpy as np

from sqltree.analysis.evaluation.losses import Deviance, own_loss, own_quantile
from sqltree.analysis.evaluation.ranking import Ranking
from sqltree.analysis.evaluation.totals import EPSILON, Floats, LeafTotals
from sqltree.errors import InputError
from sqltree.model.model import Model
from sqltree.training.counted_rows import Labels
from sqltree.training.target_range import exposure_error


class ResidualTotals:
    """A regressor's summed errors, and the spread of the target that R² compares them with."""

    def __init__(self, model: Model, labels: Labels, groups: Sequence[LeafTotals]) -> None:
        self.rows = sum(group.rows for group in groups)
        _check_ranges(model, labels, groups)
        self._loss, self._quantile, self._groups = own_loss(model), own_quantile(model), groups
        lowest, highest = min(g.min_target for g in groups), max(g.max_target for g in groups)
        if not math.isfinite(sum(group.squares for group in groups)):
            raise InputError(
                f"{labels.subject} holds the value {max(lowest, highest, key=abs):g}; "
                "a regression needs finite numbers whose squares are finite too"
            )
        self.lowest = lowest
        self._weight = math.fsum(group.weight for group in groups)
        sums = math.fsum(group.deviations for group in groups)
        squares = math.fsum(group.squared_deviations for group in groups)
        # Rounding must not make a target that varies look constant.
        spread = squares - sums * (sums / self._weight)
        self._spread = 0.0 if lowest == highest else max(spread, EPSILON * squares)

    @property
    def score(self) -> float:
        return self._metrics(self._groups, math.nan)["score"]

    @property
    def exact_share(self) -> float:
        """The share of the targets that equal a quantile's prediction."""
        return math.fsum(group.exact for group in self._groups) / self._weight

    def metrics(self, ranking: Ranking) -> dict[str, float]:
        return self._metrics(self._groups, 2 * ranking.area - 1)

    def baseline(self, groups: Sequence[LeafTotals]) -> dict[str, float]:
        """The metrics of a constant, from its totals on the same rows."""
        metrics = self._metrics(groups, 0.0)
        r2 = round(metrics["r2"], 9) + 0.0  # the mean's R² and bias are 0, but for rounding
        metrics |= {"score": r2, "r2": r2}
        return metrics | ({"bias": 0.0} if "bias" in metrics else {})

    def _metrics(self, groups: Sequence[LeafTotals], gini: float) -> dict[str, float]:
        squares = math.fsum(group.squares for group in groups)
        mse, r2 = squares / self._weight, float(self.scores(np.array([squares]))[0])
        mae = math.fsum(group.absolute_errors for group in groups) / self._weight
        metrics = {"score": r2, "mse": mse, "rmse": math.sqrt(mse), "mae": mae, "r2": r2}
        if self._quantile is None:
            metrics["bias"] = math.fsum(-group.residuals for group in groups) / self._weight
        else:
            metrics["coverage"] = math.fsum(group.covered for group in groups) / self._weight
        if self._loss:
            metrics[self._loss.metric] = math.fsum(group.losses for group in groups) / self._weight
        return metrics | ({"gini": gini} if isinstance(self._loss, Deviance) else {})

    def scores(self, errors: Floats) -> Floats:
        """R² for each of these total squared errors."""
        if self.rows < 2:
            return np.full_like(errors, math.nan)
        return 1 - errors / self._spread if self._spread else np.where(errors > 0, 0.0, 1.0)


class TreeResidualTotals(ResidualTotals):
    """The residuals at each node of a regression tree, measured from that node's prediction."""

    def __init__(self, model: Model, labels: Labels, groups: Sequence[LeafTotals]) -> None:
        super().__init__(model, labels, groups)
        (self.tree,) = model.trees

    def by_leaf(self) -> dict[int, tuple[float, tuple[float, ...]]]:
        """The weight that reached each leaf, and its mean target alone."""
        return {
            g.leaf: (g.weight, (self.tree.nodes[g.leaf].value[0] + g.residuals / g.weight,))
            for g in self._groups
        }

    def node_errors(self) -> Floats:
        """The squared error that each node would have if it were a leaf."""
        nodes = self.tree.nodes
        weights, residuals, squares = ([0.0] * len(nodes) for _ in range(3))
        for g in self._groups:
            weights[g.leaf], residuals[g.leaf], squares[g.leaf] = g.weight, g.residuals, g.squares
        # From the leaves upward, shift each child's sums to its parent's prediction.
        for index, node in reversed(list(enumerate(nodes))):
            for child in (node.left, node.right) if node.split else ():
                shift = nodes[child].value[0] - node.value[0]
                shifted = residuals[child] + shift * weights[child]
                weights[index] += weights[child]
                residuals[index] += shifted
                squares[index] += squares[child] + shift * (residuals[child] + shifted)
        return np.array(squares)


def _check_ranges(model: Model, labels: Labels, groups: Sequence[LeafTotals]) -> None:
    rows, loss = sum(group.rows for group in groups), own_loss(model)
    if isinstance(loss, Deviance) and (outside := round(sum(g.bad_targets for g in groups))):
        lowest, metric = min(g.min_target for g in groups), f"the {loss.loss} deviance"
        raise loss.target_range.error(labels.subject, metric, outside, rows, lowest)
    if model.exposure is not None and (outside := round(sum(g.bad_exposures for g in groups))):
        raise exposure_error(model.features[model.exposure].name, outside, rows)
