"""Keeps what is prepared for a model beside it, and so out of its pickles and its copies."""

import weakref
from collections.abc import Callable
from functools import wraps
from typing import TypeVar

from sqltree.model.model import Model

_Prepared = TypeVar("_Prepared")


def once_per_model(prepare: Callable[[Model], _Prepared]) -> Callable[[Model], _Prepared]:
    """Remember a function's result for as long as the model lives.

    The result must not refer to the model, which could then never be collected. Threads that come
    at once may each prepare one, and all get the same.
    """
    by_identity: dict[int, _Prepared] = {}

    @wraps(prepare)
    def look_up(model: Model) -> _Prepared:
        key = id(model)
        if key not in by_identity:
            by_identity.setdefault(key, prepare(model))
            weakref.finalize(model, by_identity.pop, key, None).atexit = False
        return by_identity[key]

    return look_up
