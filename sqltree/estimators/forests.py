"""The two random forests."""

from sqltree.estimators.base import Classifier, Regressor
from sqltree.estimators.ensembles import Ensemble
from sqltree.estimators.keywords import with_parameters
from sqltree.model.model import Method
from sqltree.parameters.catalog import ClassifierParameters, ForestParameters, ImpurityParameters


class RandomForest(Ensemble, ImpurityParameters, ForestParameters):
    """An estimator that averages trees, each grown on a resample of the rows."""

    _method = Method.FOREST

    @property
    def oob_score_(self) -> float:
        """The accuracy or R² when each row is predicted by the trees that never saw it.

        It needs a fit with `oob_score=True`.
        """
        return float(self._history("oob_score", needs="oob_score=True")[0])


@with_parameters
class RandomForestClassifier(RandomForest, Classifier, ClassifierParameters):
    """A random forest that predicts labels, from the mean of its trees' class shares.

    {parameters}

    Example:
        >>> import pyarrow as pa, sqltree
        >>> loans = pa.table({"income": range(80), "bad": ["yes"] * 30 + ["no"] * 50})
        >>> forest = sqltree.RandomForestClassifier(n_estimators=5).fit(loans, "bad")
        >>> forest.predict([{"income": 10}, {"income": 70}]).tolist()
        ['yes', 'no']
    """


@with_parameters
class RandomForestRegressor(RandomForest, Regressor):
    """A random forest that predicts numbers, as the mean of its trees' predictions.

    {parameters}

    Example:
        >>> import pyarrow as pa, sqltree
        >>> homes = pa.table({"area": range(80), "price": [100] * 40 + [300] * 40})
        >>> forest = sqltree.RandomForestRegressor(n_estimators=5).fit(homes, "price")
        >>> forest.predict([{"area": 10}, {"area": 70}]).tolist()
        [100.0, 300.0]
    """
