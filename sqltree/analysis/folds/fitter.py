"""What holding rows out needs of an estimator, whose package is above this one."""

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self

from sqltree.analysis.context import AnalysisContext
from sqltree.engines.protocol import Engine
from sqltree.engines.resources import Resources
from sqltree.model.model import Method, Model, Task
from sqltree.training.keys import Problem

if TYPE_CHECKING:
    from sqltree.matching.columns import Roles
    from sqltree.sources import Source


class OpenedData(Protocol):
    """The arguments of `fit`, as one source."""

    @property
    def source(self) -> "Source": ...

    @property
    def roles(self) -> "Roles": ...

    @property
    def array_width(self) -> int | None: ...


class Fitter(Protocol):
    """Any of sqltree's six estimators."""

    _method: ClassVar[Method]
    _task: ClassVar[Task]

    backend: str
    model_: Model
    _array_width: int | None

    def set_params(self, **parameters: Any) -> Self: ...

    def _open_problem(
        self, X: object, y: object, sample_weight: object, groups: object
    ) -> tuple[object, OpenedData, Problem]: ...

    def _fit(
        self, X: object, y: object, sample_weight: object, *, groups: object, time: object
    ) -> Self: ...

    def _resources(self) -> Resources: ...

    def _engine(self, source: "Source") -> AbstractContextManager[Engine]: ...

    @property
    def _analysis(self) -> AnalysisContext: ...


def is_fitter(estimator: object) -> bool:
    """It asks the type, so that a class which was passed in place of an instance fails."""
    return hasattr(type(estimator), "_open_problem")


def adopt_model(estimator: Fitter, fitted: Fitter) -> None:
    """Give the estimator what its copy learnt, and leave its parameters as they are."""
    estimator.model_ = fitted.model_
    estimator._array_width = fitted._array_width
