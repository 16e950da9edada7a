"""Loading cached kernels quickly, and never one that is stale or damaged.

Numba notices a change only in the kernel's own file, not in what it inlines, and it runs whatever
machine code the cache holds. So a checksum of the sources and of a kernel's files lies beside them.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache

from sqltree.model import flat_model
from sqltree.training import draws


class _QuickCache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba's own first imports the whole compiler, which takes half a second."""
        return self._load_overload(signature, context)


@contextmanager
def checked_cache(function: Callable[..., object], *, allocates: bool) -> Iterator[Any]:
    """The function's cache. Its files are deleted unless their checksum holds, which is renewed.

    Only the compiler's start-up provides the functions by which a kernel `allocates`.
    """
    kept = FunctionCache(function) if allocates else _QuickCache(function)
    folder = Path(kept.cache_path)
    stem = f"{Path(function.__code__.co_filename).stem}.{function.__qualname__}"
    pattern, record = f"{stem}-*.nb[ci]", folder / f"{stem}.sha256"
    recorded = None
    with suppress(FileNotFoundError):
        recorded = record.read_bytes()
    if _checksum(folder.glob(pattern), _checksum_of_sources()) != recorded:
        for file in folder.glob(pattern):
            file.unlink(missing_ok=True)
    yield kept
    checksum = _checksum(folder.glob(pattern), _checksum_of_sources())
    if checksum != recorded:
        record.write_bytes(checksum)


@cache
def _checksum_of_sources() -> bytes:
    """From outside this package, kernels inline only the draws of features and a node's layout."""
    inlined = [Path(draws.__file__), Path(flat_model.__file__)]
    return _checksum([*Path(__file__).parent.glob("*.py"), *inlined])


def _checksum(files: Iterable[Path], seed: bytes = b"") -> bytes:
    digest = hashlib.sha256(seed)
    for file in sorted(files):
        digest.update(file.read_bytes())
    return digest.digest()
