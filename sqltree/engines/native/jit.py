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
from importlib import import_module
from typing import TypeAlias, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numpy.typing import NDArray

from sqltree.engines.native.kernel_cache import checked_cache
from sqltree.engines.sql.interrupts import wait_or_cancel

_Function = TypeVar("_Function", bound=Callable[..., object])

Ints: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float64]
Flags: TypeAlias = NDArray[np.bool_]
Codes: TypeAlias = NDArray[np.unsignedinteger]
RowIndices: TypeAlias = NDArray[np.uint16]

CODE_TYPES = ("u1", "u2", "u4")
"""The unsigned types that staged codes may have, as a signature names them."""


def kernel(*signatures: str) -> Callable[[_Function], _Function]:
    """Compile a function for these argument types as its module is imported, or load it."""

    def compile_now(function: _Function, *, cache: bool) -> _Function:
        jit = numba.njit(list(signatures), cache=cache, nogil=True, error_model="numpy")
        return cast(_Function, jit(function))

    def decorate(function: _Function) -> _Function:
        if numba.config.DISABLE_JIT:
            return function
        try:
            with checked_cache(function):
                return compile_now(function, cache=True)
        except (RuntimeError, OSError):  # neither the package's folder nor the user's is writable
            return compile_now(function, cache=False)

    return decorate


def load_kernels(module: str) -> None:
    """Import a module of this package, in a way that Ctrl-C can stop while it compiles.

    LLVM calls back into Python, and would swallow a KeyboardInterrupt that was raised there. So
    another thread does the work, and gives up between two of the compiler's passes.
    """
    name = f"{__package__}.{module}"
    if name in sys.modules:
        return
    cancelled = threading.Event()

    def load() -> None:
        loader = threading.current_thread()

        def stop_if_cancelled() -> None:
            if cancelled.is_set() and threading.current_thread() is loader:
                raise KeyboardInterrupt

        with _calling_on("numba:run_pass", stop_if_cancelled):
            import_module(name)

    with ThreadPoolExecutor(1, "sqltree") as pool:
        wait_or_cancel(pool.submit(load), cancelled.set)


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
