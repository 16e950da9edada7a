"""The staged rows in blocks, each a few named arrays that live in memory or in scratch files.

Arrays stay in memory until the budget is used up. The rest are read and written whole, and are not
mapped, since mapped pages count as a process's memory.
"""

import threading
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sqltree.engines.resources import NO_SPACE, disk_full
from sqltree.errors import ResourceError


class MemoryBudget:
    """The bytes that all blocks together may keep in memory."""

    def __init__(self, size: int) -> None:
        self._left = size
        self._lock = threading.Lock()

    @property
    def left(self) -> int:
        return self._left

    def take(self, size: int) -> bool:
        """Reserve so many bytes if they are left, and say whether they were."""
        with self._lock:
            if size > self._left:
                return False
            self._left -= size
            return True

    def give_back(self, size: int) -> None:
        with self._lock:
            self._left += size


class _Spilled(NamedTuple):
    """What is needed to read an array back from its file."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]


class Block:
    """Some of the rows. Only one thread works on a block at a time."""

    def __init__(self, rows: int, budget: MemoryBudget, stem: Path) -> None:
        """The names of the block's files begin with `stem`."""
        self.rows = rows
        self._budget = budget
        self._stem = stem
        self._arrays: dict[str, NDArray[Any] | _Spilled] = {}

    def read(self, name: str) -> NDArray[Any]:
        """The array, or a copy if it is in a file. So `write` it again after a change."""
        held = self._arrays[name]
        if isinstance(held, _Spilled):
            return np.fromfile(self._path(name), held.dtype).reshape(held.shape)
        return held

    def read_range(self, name: str, start: int, stop: int) -> NDArray[Any]:
        """Some items of an array of one dimension."""
        held = self._arrays[name]
        if isinstance(held, _Spilled):
            offset = start * held.dtype.itemsize
            return np.fromfile(self._path(name), held.dtype, stop - start, offset=offset)
        return held[start:stop]

    def buffer(self, name: str, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        """An array to fill and then `write` under this name. It reuses the old one if it can."""
        held = self._arrays.get(name)
        if isinstance(held, np.ndarray) and held.shape == shape and held.dtype == dtype:
            return held
        return np.empty(shape, dtype)

    def write(self, name: str, array: NDArray[Any]) -> None:
        """Keep the array in memory if the budget allows, and otherwise in a file."""
        held = self._arrays.get(name)
        if held is array:
            return
        # Overwriting a file in place costs far less than making it anew.
        if isinstance(held, _Spilled) and held == (array.shape, array.dtype):
            self._write_file(name, array, "r+b")
            return
        self.drop(name)
        if self._budget.take(array.nbytes):
            self._arrays[name] = array
        else:
            self._write_file(name, array, "wb")

    def spill(self) -> None:
        """Move every array to its file, to make room for others."""
        for name, held in list(self._arrays.items()):
            if isinstance(held, np.ndarray):
                self._write_file(name, held, "wb")
                self._budget.give_back(held.nbytes)

    def drop(self, name: str) -> None:
        held = self._arrays.pop(name, None)
        if isinstance(held, _Spilled):
            self._path(name).unlink(missing_ok=True)
        elif held is not None:
            self._budget.give_back(held.nbytes)

    def clear(self) -> None:
        for name in list(self._arrays):
            self.drop(name)

    def _write_file(self, name: str, array: NDArray[Any], mode: str) -> None:
        try:
            with self._path(name).open(mode) as file:
                file.write(array.data)
        except OSError as error:
            if error.strerror in NO_SPACE:
                raise disk_full(str(error)) from None
            raise ResourceError(f"cannot write a scratch file: {error}") from None
        self._arrays[name] = _Spilled(array.shape, array.dtype)

    def _path(self, name: str) -> Path:
        return self._stem.with_suffix(f".{name}")
