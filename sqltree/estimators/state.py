"""What an estimator holds: its parameters and, once it is fitted, its model."""

import inspect
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from sqltree.analysis.context import AnalysisContext
from sqltree.engines.protocol import Engine
from sqltree.engines.resources import Resources
from sqltree.engines.selection import check_backend, open_engine
from sqltree.errors import InputError, suggest
from sqltree.model import format as model_format
from sqltree.model.history import kept_history
from sqltree.model.importances import column_importances
from sqltree.model.model import Method, Model, Task
from sqltree.parameters.catalog import ColumnParameters, EngineParameters, TreeParameters

if TYPE_CHECKING:
    from sklearn.utils import Tags

    from sqltree.sources import Source


class EstimatorState(TreeParameters, ColumnParameters, EngineParameters):
    """Follows scikit-learn's conventions without importing it. A fit learns only `model_`."""

    _method: ClassVar[Method]
    _task: ClassVar[Task]

    model_: Model
    _array_width: int | None = None
    """The width of the 2-D array that was fitted, of which the features may be only a part."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters by name, as they were given. `deep` has no effect."""
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **parameters: Any) -> Self:
        """Change parameters, and return the estimator. The next `fit` checks their values."""
        known = self.get_params()
        for name in parameters:
            if name not in known:
                raise InputError(
                    f"{name!r} is not a parameter of {type(self).__name__}; {suggest(name, known)}"
                )
        vars(self).update(parameters)
        return self

    def __repr__(self) -> str:
        declared = inspect.signature(type(self)).parameters
        changed = (
            f"{name}={value!r}"
            for name, value in sorted(self.get_params().items())
            if repr(value) != repr(declared[name].default)
        )
        return f"{type(self).__name__}({', '.join(changed)})"

    def __getstate__(self) -> dict[str, Any]:
        """The model goes as its file's text, which skops can hold and later releases can read."""
        state = dict(vars(self))
        if "model_" in state:
            state["model_"] = model_format.dumps(self.model_)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if isinstance(state.get("model_"), str):
            self.model_ = model_format.loads(state["model_"])

    def __copy__(self) -> Self:
        """A copy shares the model, which is immutable, and so need not go through its text."""
        copied = object.__new__(type(self))
        vars(copied).update(vars(self))
        return copied

    def __sklearn_tags__(self) -> "Tags":
        """Only scikit-learn calls this, so it is there to be imported."""
        from sklearn.utils import ClassifierTags, InputTags, RegressorTags, Tags, TargetTags

        is_classifier = self._task is Task.CLASSIFICATION
        return Tags(
            estimator_type="classifier" if is_classifier else "regressor",
            target_tags=TargetTags(required=True),
            input_tags=InputTags(allow_nan=True),
            classifier_tags=ClassifierTags() if is_classifier else None,
            regressor_tags=None if is_classifier else RegressorTags(),
        )

    @property
    def n_features_in_(self) -> int:
        """The number of columns that the model was trained on."""
        return len(self._fitted.columns)

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The columns that the model was trained on, whether or not a split uses them."""
        return np.array([feature.name for feature in self._fitted.columns], dtype=object)

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each column's share of the gain of all splits, in the order of `feature_names_in_`.

        The gain of a pair feature goes half to either of its columns, and a date part's to its own.
        """
        return np.array(column_importances(self._fitted), dtype=np.float64)

    @property
    def _fitted(self) -> Model:
        if not hasattr(self, "model_"):
            from sqltree.estimators.sklearn_exceptions import NotFittedError

            raise NotFittedError(
                f"this {type(self).__name__} is not fitted; call fit first, or use sqltree.load"
            )
        return self.model_

    def _history(self, name: str, *, needs: str) -> NDArray[np.float64]:
        history = kept_history(self._fitted)
        if name not in history:
            raise AttributeError(f"this model has no {name}_; that needs {needs}")
        return np.array(history[name], dtype=np.float64)

    def _resources(self) -> Resources:
        check_backend(self.backend)
        return Resources.parse(
            self.memory_limit, self.threads, self.temp_directory, self.scratch_schema
        )

    def _engine(self, source: "Source") -> AbstractContextManager[Engine]:
        return open_engine(self.backend, self._resources(), source, self._method)

    @property
    def _analysis(self) -> AnalysisContext:
        return AnalysisContext(self._fitted, self._array_width, self.backend, self._resources())
