"""Keeping Numba from loading a cached kernel that is stale or damaged.

Numba notices a change only in the kernel's own file, not in what it inlines, and it runs whatever
machine code the cache holds. So a checksum of the sources and of a kernel's files lies beside them.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import numba

from sqltree.training import draws


@contextmanager
def checked_cache(function: Callable[..., object]) -> Iterator[None]:
    """Delete the function's cached files unless their checksum holds, and renew it afterwards."""
    folder = Path(numba.njit(cache=True)(function).stats.cache_path)
    stem = f"{Path(function.__code__.co_filename).stem}.{function.__qualname__}"
    pattern, record = f"{stem}-*.nb[ci]", folder / f"{stem}.sha256"
    recorded = None
    with suppress(FileNotFoundError):
        recorded = record.read_bytes()
    if _checksum(folder.glob(pattern), _checksum_of_sources()) != recorded:
        for file in folder.glob(pattern):
            file.unlink(missing_ok=True)
    yield
    checksum = _checksum(folder.glob(pattern), _checksum_of_sources())
    if checksum != recorded:
        record.write_bytes(checksum)


@cache
def _checksum_of_sources() -> bytes:
    """From outside this package, kernels inline only the draws of features."""
    return _checksum([*Path(__file__).parent.glob("*.py"), Path(draws.__file__)])


def _checksum(files: Iterable[Path], seed: bytes = b"") -> bytes:
    digest = hashlib.sha256(seed)
    for file in sorted(files):
        digest.update(file.read_bytes())
    return digest.digest()
