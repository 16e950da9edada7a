"""Chooses how far to prune a tree, by cross-validation."""

import copy
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from sqltree.analysis.folds.fitter import Fitter, is_fitter
from sqltree.analysis.folds.pruning_curve import candidate_alphas, trace_pruning
from sqltree.analysis.folds.splitting import Scheme, split_rows
from sqltree.analysis.json_values import as_json
from sqltree.analysis.metrics.evaluate import compute_totals
from sqltree.display.phrases import number_text
from sqltree.display.tables import plain_table
from sqltree.errors import InputError, each_warning_once
from sqltree.model.model import Method, Task

_TITLES = {"brier_skill": "Brier skill", "r2": "R²"}
_MAX_ALPHAS_SHOWN = 12
_TIED = 1e-9  # engines' sums of doubles differ in the last bits


@dataclass(frozen=True, repr=False)
class AlphaChoice:
    """The result of `sqltree.choose_ccp_alpha`. `print` shows some of the candidates as a table.

    Attributes:
        alpha: The `ccp_alpha` with the best mean score.
        metric: What the scores are: "brier_skill" or "r2".
        alphas: Every candidate, in rising order.
        scores, stds: The mean and the standard deviation of each candidate's score over the folds.
        leaves: The mean number of leaves in each candidate's trees.

    Example:
        >>> import sqltree
        >>> tree = sqltree.DecisionTreeRegressor()
        >>> sqltree.choose_ccp_alpha(tree, [[1], [2]] * 20, [10, 20] * 20, folds=2)
        AlphaChoice(alpha=0.0, r2=1)
    """

    alpha: float
    metric: str
    alphas: tuple[float, ...]
    scores: tuple[float, ...]
    stds: tuple[float, ...]
    leaves: tuple[float, ...]

    @property
    def score(self) -> float:
        """The chosen alpha's mean score over the folds."""
        return self.scores[self.alphas.index(self.alpha)]

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes and the score as JSON values."""
        values = {field.name: as_json(getattr(self, field.name)) for field in fields(self)}
        return values | {"score": self.score}

    def __repr__(self) -> str:
        return f"AlphaChoice(alpha={self.alpha!r}, {self.metric}={self.score:.6g})"

    def __str__(self) -> str:
        chosen = self.alphas.index(self.alpha)
        shown = sorted(_shown_positions(len(self.alphas)) | {chosen})
        rows = [
            [
                f"{self.alphas[index]:.4g}",
                f"{self.leaves[index]:,.1f}",
                number_text(self.scores[index]),
                number_text(self.stds[index]),
                "chosen" if index == chosen else "",
            ]
            for index in shown
        ]
        heading = f"ccp_alpha {self.alpha:.4g} is the best of {len(self.alphas):,} tried"
        return f"{heading}\n" + plain_table(
            [["alpha", "leaves", _TITLES[self.metric], "std", ""], *rows]
        )


@each_warning_once()
def choose_ccp_alpha(
    estimator: Fitter,
    X: object,
    y: object,
    *,
    folds: int = 5,
    sample_weight: object = None,
    random_state: int = 0,
    groups: object = None,
    stratify: bool = False,
    time: object = None,
) -> AlphaChoice:
    """Find the `ccp_alpha` that scores best on held-out folds. Of alphas that tie, the greatest.

    The score is R², or for a classifier the Brier skill of its probabilities. Only one tree is
    grown for each fold, since pruning it gives the tree of every alpha.

    Args:
        estimator: A `DecisionTreeClassifier` or `DecisionTreeRegressor`. It is left as it was.
        X: The rows, in any form that `fit` takes.
        y: The name of the target column or, if `X` is in memory, an array of targets.
        folds: The number of folds, from 2 to 100.
        sample_weight: The weight of each row, given in the same way as `y`.
        random_state: The seed. A row's place depends on it and on the row's values, not its order.
        groups: A column, or an array, whose rows stay together if they have the same value.
            The column is no feature, unless `features` names it.
        stratify: Whether to give each part the same share of each label.
        time: A column, or an array, of dates or numbers. Each fold then follows all
            the rows that its model is fitted on.

    Example:
        >>> import pyarrow as pa, sqltree
        >>> loans = pa.table({"grade": [1, 2] * 50, "bad": ["no", "yes"] * 50})
        >>> tree = sqltree.DecisionTreeClassifier()
        >>> choice = sqltree.choose_ccp_alpha(tree, loans, "bad", folds=2)
        >>> tree.set_params(ccp_alpha=choice.alpha).fit(loans, "bad").get_n_leaves()
        2
    """
    if not is_fitter(estimator) or estimator._method is not Method.TREE:
        raise InputError(f"estimator must be one of sqltree's single trees; got {estimator!r}")
    scheme = Scheme(random_state, groups, stratify, time)
    with split_rows(estimator, X, y, sample_weight, scheme, scheme.equal_ends(folds)) as split:
        unpruned = copy.copy(estimator).set_params(ccp_alpha=0.0)
        curves = [
            trace_pruning(fitted.model_.trees[0], compute_totals(fitted._analysis, *rows))
            for fitted, rows in split.fit_each(unpruned)
        ]
    alphas = candidate_alphas(curves)
    scores = np.array([curve.scores_at(alphas) for curve in curves])
    means = scores.mean(axis=0)
    best = np.flatnonzero(np.isclose(means, means.max(), rtol=0, atol=_TIED))[-1]
    return AlphaChoice(
        alpha=float(alphas[best]),
        metric="brier_skill" if estimator._task is Task.CLASSIFICATION else "r2",
        alphas=tuple(alphas.tolist()),
        scores=tuple(means.tolist()),
        stds=tuple(scores.std(axis=0).tolist()),
        leaves=tuple(np.mean([curve.leaves_at(alphas) for curve in curves], axis=0).tolist()),
    )


def _shown_positions(count: int) -> set[int]:
    """All of a few. Of many, ever closer toward the small trees, where one cut matters most."""
    if count <= _MAX_ALPHAS_SHOWN:
        return set(range(count))
    last_step = _MAX_ALPHAS_SHOWN - 1
    return {count - round(count ** (step / last_step)) for step in range(_MAX_ALPHAS_SHOWN)}
