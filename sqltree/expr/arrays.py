"""The algebra that computes a formula at once, over NumPy's arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sqltree.expr.algebra import Key

Floats: TypeAlias = NDArray[np.float64]


@dataclass(frozen=True)
class ArrayAlgebra:
    """An `Algebra`, and the `Doubles` of a model's link. Arrays hold no NULL.

    Terms are of any type, because numbers and arrays mix freely in NumPy.
    """

    columns: Mapping[str, Any] = field(default_factory=dict)

    def column(self, name: str) -> Any:
        return self.columns[name]

    def constant(self, value: Key) -> Any:
        return value

    def real(self, whole: Any, *, wide: bool = False) -> Any:
        return whole.astype(np.float64)

    def whole(self, term: Any) -> Any:
        return np.asarray(term).astype(np.int64)

    def times_ln(self, factor: Any, argument: Any) -> Any:
        return factor * np.log(np.where(factor > 0, argument, 1.0))

    def floor(self, real: Any) -> Any:
        return np.floor(real)

    def sqrt(self, real: Any) -> Any:
        return np.sqrt(real)

    def remainder(self, whole: Any, modulus: int) -> Any:
        return whole % modulus

    def is_present(self, term: Any) -> Any:
        return np.ones_like(term, dtype=bool)

    def where(self, condition: Any, then: Any, otherwise: Any) -> Any:
        return np.where(condition, then, otherwise)

    def one_if(self, condition: Any) -> Any:
        return condition.astype(np.uint8)

    def or_else(self, term: Any, if_null: Any) -> Any:
        return term

    def look_up(self, table: Sequence[int | float] | NDArray[np.integer], index: Any) -> Any:
        return np.asarray(table)[index]

    def exp(self, term: Any) -> Any:
        return np.exp(term)

    def greatest(self, terms: Sequence[Any]) -> Any:
        return reduce(np.maximum, terms)

    def clamp(self, term: Any, bound: float) -> Any:
        return np.clip(term, -bound, bound)

    def unless_negative(self, term: Any) -> Any:
        return np.where(term >= 0, term, np.nan)

    def interpolate(self, term: Any, xs: Sequence[float], ys: Sequence[float]) -> Any:
        return np.interp(term, xs, ys)
