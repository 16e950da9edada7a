"""Reads Universal Binary JSON (ubjson.org), the format in which XGBoost saves by default."""

import struct
from collections.abc import Iterator
from typing import Any

_NUMBERS = {"i": "b", "U": "B", "I": "h", "l": "i", "L": "q", "d": "f", "D": "d"}
"""Each marker's format in `struct`."""
_CONSTANTS = {"Z": None, "T": True, "F": False}


def loads(data: bytes) -> Any:
    """The value that `json.loads` would give for the same document."""
    return _Reader(data).read_value()


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data, self._position = data, 0

    def read_value(self, marker: str | None = None) -> Any:
        """`marker` is given for an item of a container that declares its items' type."""
        marker = marker or self._read_marker()
        if marker in _NUMBERS:
            return self._read_numbers(marker, 1)[0]
        if marker in _CONSTANTS:
            return _CONSTANTS[marker]
        if marker == "S":
            return self._read_text()
        if marker == "[":
            typed, count = self._read_header()
            if typed and count is not None:
                return self._read_numbers(typed, count)
            return [self.read_value() for _ in self._items(count, "]")]
        if marker == "{":
            typed, count = self._read_header()
            return {self._read_text(): self.read_value(typed) for _ in self._items(count, "}")}
        raise ValueError(f"byte {self._position:,} is the unknown marker {marker!r}")

    def _read_header(self) -> tuple[str | None, int | None]:
        """A container may declare the type of its items, and their number."""
        typed = self._read_marker() if self._skip("$") else None
        return typed, self.read_value() if self._skip("#") else None

    def _items(self, count: int | None, end: str) -> Iterator[object]:
        """Yield once before each item: `count` times, or else until the marker `end`."""
        if count is not None:
            yield from range(count)
            return
        while not self._skip(end):
            yield None

    def _read_numbers(self, marker: str, count: int) -> list[Any]:
        code = _NUMBERS[marker]
        data = self._read(count * struct.calcsize(f">{code}"))
        return list(struct.unpack(f">{count}{code}", data))

    def _read_text(self) -> str:
        return self._read(self.read_value()).decode()

    def _read_marker(self) -> str:
        return chr(self._read(1)[0])

    def _skip(self, marker: str) -> bool:
        """Pass over `marker` if it comes next, and say whether it did."""
        is_next = self._data.startswith(marker.encode(), self._position)
        if is_next:
            self._position += 1
        return is_next

    def _read(self, size: int) -> bytes:
        if not 0 <= size <= len(self._data) - self._position:
            raise ValueError("it is cut short")
        self._position += size
        return self._data[self._position - size : self._position]
