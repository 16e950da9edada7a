"""The two decision trees, and what only a single tree can do: explain itself and be pruned."""

import copy
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sqltree.analysis.records import read_record
from sqltree.display import notebook
from sqltree.display.explanation import Explanation, explain
from sqltree.errors import InputError
from sqltree.estimators.base import Classifier, Estimator, Regressor
from sqltree.estimators.keywords import with_parameters
from sqltree.model.classes import named_class
from sqltree.model.model import Method
from sqltree.parameters.catalog import PARAMETERS, ClassifierParameters, ImpurityParameters
from sqltree.training.tree.pruning import find_cuts, leaf_impurity, prune


class PruningPath(dict[str, NDArray[np.float64]]):
    """The steps of cost-complexity pruning, from the whole tree down to its root.

    As in scikit-learn, the arrays `ccp_alphas` and `impurities` are both keys and attributes.

    Example:
        >>> import sqltree
        >>> tree = sqltree.DecisionTreeClassifier()
        >>> path = tree.cost_complexity_pruning_path([[1], [2], [3], [4]], [0, 0, 1, 1])
        >>> path.ccp_alphas, path["impurities"]
        (array([0., 1.]), array([0., 1.]))
    """

    @property
    def ccp_alphas(self) -> NDArray[np.float64]:
        """The least `ccp_alpha` that prunes the tree to each step."""
        return self["ccp_alphas"]

    @property
    def impurities(self) -> NDArray[np.float64]:
        """The weighted mean impurity of the leaves at each step."""
        return self["impurities"]


class DecisionTree(Estimator, ImpurityParameters):
    """An estimator that consists of one tree."""

    _method = Method.TREE

    def get_depth(self) -> int:
        """Return the greatest number of splits between the root and a leaf."""
        return max(self._fitted.trees[0].depths)

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        return len(self._fitted.trees[0].leaves)

    def explain(self, record: object, *, label: object = None) -> Explanation:
        """Return the tests that lead one record to its prediction.

        Args:
            record: A dict from column name to value, in which None or NaN is a missing value.
                A pandas Series, a named tuple or a table of one row will do too.
            label: The class whose probability is printed at each node. By default `pos_label`, or
                else the one that the node predicts.
        """
        model = self._fitted
        return explain(model, read_record(self._analysis, record), named_class(model, label))

    def cost_complexity_pruning_path(
        self, X: object, y: object, sample_weight: object = None
    ) -> PruningPath:
        """Grow an unpruned tree, and return the values of `ccp_alpha` at which it would shrink.

        The arguments are as for `fit`. The estimator is left as it was.
        """
        (tree,) = copy.copy(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight).model_.trees
        steps = list(find_cuts(tree))
        return PruningPath(
            ccp_alphas=np.array([0.0, *(cut.alpha for cut in steps)]),
            impurities=np.array([leaf_impurity(tree), *(cut.impurity for cut in steps)]),
        )

    def pruned(self, ccp_alpha: float) -> Self:
        """Return a new estimator that holds the tree which a fit with this `ccp_alpha` would give.

        It reads no data, so `ccp_alpha` must be at least that of the fit.
        """
        model, check = self._fitted, PARAMETERS["ccp_alpha"].check
        alpha, applied = check(ccp_alpha), check(model.parameters.get("ccp_alpha", 0.0))
        if alpha < applied:
            raise InputError(
                f"ccp_alpha is {alpha}, but this tree is already pruned at {applied}; "
                "pass at least that, or fit again"
            )
        parameters = {**model.parameters, "ccp_alpha": alpha}
        model = replace(model, parameters=parameters, trees=(prune(model.trees[0], alpha),))
        if model.profile:
            used = {at: each for at, each in model.profile.items() if at in model.used_columns}
            model = replace(model, profile=used)
        estimator = copy.copy(self).set_params(ccp_alpha=ccp_alpha)
        estimator.model_ = model
        return estimator

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        """Show the tree in a notebook, which applies the two filters itself."""
        is_fitted = hasattr(self, "model_")
        return notebook.bundle(self.model_) if is_fitted else {"text/plain": repr(self)}


@with_parameters
class DecisionTreeClassifier(DecisionTree, Classifier, ClassifierParameters):
    """A decision tree that predicts labels. Each leaf holds the class shares of its training rows.

    It trains where the data lives, and takes strings, dates and missing values as they are.

    {parameters}

    Example:
        >>> import pyarrow as pa, sqltree
        >>> loans = pa.table({"income": [20, 30, 60, 80], "bad": ["yes", "yes", "no", "no"]})
        >>> tree = sqltree.DecisionTreeClassifier(max_depth=2).fit(loans, "bad")
        >>> tree.predict([{"income": 25}, {"income": 70}]).tolist()
        ['yes', 'no']
    """


@with_parameters
class DecisionTreeRegressor(DecisionTree, Regressor):
    """A decision tree that predicts numbers. Each leaf holds the mean target of its training rows.

    It trains where the data lives, and takes strings, dates and missing values as they are.

    {parameters}

    Example:
        >>> import pyarrow as pa, sqltree
        >>> homes = pa.table({"rooms": [1, 2, 5, 6], "price": [100, 120, 300, 340]})
        >>> tree = sqltree.DecisionTreeRegressor(max_depth=1).fit(homes, "price")
        >>> tree.predict([{"rooms": 2}, {"rooms": 7}]).tolist()
        [110.0, 320.0]
    """
