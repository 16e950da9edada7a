"""Compiling the native engine's loops with Numba.

Two rules hold for every kernel. It releases the GIL and runs on ordinary Python threads, since
Numba's own pools are not all safe under concurrent calls or a fork. And it never uses `fastmath`,
so its doubles are those of SQL.

Hot loops index with `uint64`, which spares Numba's check for a negative index. Their constants are
converted too, since an unsigned integer and a signed one do not add up to an unsigned one.
"""

import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import partial
from importlib import import_module
from typing import Any, Generic, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.core.sigutils import normalize_signature
from numpy.typing import NDArray

from sqltree.engines.native.kernel_cache import checked_cache
from sqltree.interrupts import wait_or_cancel

_Function = TypeVar("_Function", bound=Callable[..., object])
_Result = TypeVar("_Result")

Ints: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float64]
Flags: TypeAlias = NDArray[np.bool_]
Codes: TypeAlias = NDArray[np.unsignedinteger]
RowIndices: TypeAlias = NDArray[np.uint16]

_NO_C_CALLERS = {"no_cfunc_wrapper": True}


def types_of(names: str) -> tuple[Any, ...]:
    """Numba's types for names such as "i8[::1], f8", as a signature is written."""
    return tuple(normalize_signature(f"({names},)")[0])


def record_type(kind: type, names: str) -> Any:
    """Numba's type for a named tuple whose fields have these types."""
    return numba.types.BaseTuple.from_types(types_of(names), kind)


def kernel(
    *signatures: str | tuple[Any, ...], allocates: bool = True, is_brief: bool = False
) -> Callable[[_Function], _Function]:
    """Compile a function for these argument types as its module is imported, or load it.

    Unless it `allocates` arrays, it counts no references to them. That makes slices free, and
    leaves far less to compile. If it `is_brief` it keeps the GIL, which takes long to get back.
    """
    options = {"nogil": not is_brief, "error_model": "numpy", "_nrt": allocates, **_NO_C_CALLERS}

    def compile_now(function: _Function, cache: object = None) -> _Function:
        dispatcher = numba.njit(function, **options)
        if cache:
            dispatcher._cache = cache
        for signature in signatures:
            dispatcher.compile(signature)
        dispatcher.disable_compile()
        return cast(_Function, dispatcher)

    def decorate(function: _Function) -> _Function:
        if numba.config.DISABLE_JIT:
            return function
        try:
            with checked_cache(function, allocates=allocates) as cache:
                return compile_now(function, cache)
        except (RuntimeError, OSError):  # neither the package's folder nor the user's is writable
            return compile_now(function)

    return decorate


def part(function: _Function) -> _Function:
    """Mark a function that only kernels call. It is compiled with them, and allocates nothing."""
    options = {"error_model": "numpy", "_nrt": False, "no_cpython_wrapper": True, **_NO_C_CALLERS}
    return cast(_Function, numba.njit(function, **options))


class CodeKernel(Generic[_Function]):
    """A kernel whose first argument is a block's codes, which may have one, two or four bytes.

    It is compiled for a type of code when a fit first has that type, since few need them all.
    It allocates nothing.
    """

    def __init__(self, function: _Function, other_types: tuple[Any, ...]) -> None:
        self._function = function
        self._other_types = other_types
        self._by_type: dict[np.dtype[Any], _Function] = {}

    def load(self, code_type: np.dtype[Any]) -> _Function:
        """Call this from the thread that sees Ctrl-C, and hand the result to the others."""
        if code_type not in self._by_type:
            signature = (numba.from_dtype(code_type)[:, ::1], *self._other_types)
            compile_it = kernel(signature, allocates=False)
            self._by_type[code_type] = _compile_until_cancelled(partial(compile_it, self._function))
        return self._by_type[code_type]


def load_kernels(module: str) -> None:
    """Import a module of this package, which compiles its kernels or loads them."""
    name = f"{__package__}.{module}"
    if name not in sys.modules:
        _compile_until_cancelled(partial(import_module, name))


def _compile_until_cancelled(work: Callable[[], _Result]) -> _Result:
    """Do work that compiles, in a way that Ctrl-C can stop.

    LLVM calls back into Python, and would swallow a KeyboardInterrupt that was raised there. So
    another thread does the work, and gives up between two of the compiler's passes.
    """
    cancelled = threading.Event()

    def load() -> _Result:
        loader = threading.current_thread()

        def stop_if_cancelled() -> None:
            if cancelled.is_set() and threading.current_thread() is loader:
                raise KeyboardInterrupt

        with _calling_on("numba:run_pass", stop_if_cancelled):
            return work()

    with ThreadPoolExecutor(1, "sqltree") as pool:
        return wait_or_cancel(pool.submit(load), cancelled.set)


def announcing_compilation(announce: Callable[[], None]) -> AbstractContextManager[object]:
    """Calls `announce` whenever a kernel has to be compiled, and not if the cache has it."""
    return _calling_on("numba:compile", announce)


def _calling_on(kind: str, call: Callable[[], None]) -> AbstractContextManager[object]:
    """Within the context, `call` is called as each Numba event of this kind starts."""

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            call()

        def on_end(self, _: object) -> None:
            pass

    return event.install_listener(kind, Listener())  # type: ignore[no-any-return]
