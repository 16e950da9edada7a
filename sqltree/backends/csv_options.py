"""A CSV source with its options. Imports no engine, so that `import sqltree` stays quick."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from sqltree.errors import InputError

Location: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True)
class Csv:
    """Where CSV files are and how they are written. An option that is None is detected."""

    locations: tuple[Location, ...] = ()
    delimiter: str | None = None
    decimal: str = "."
    encoding: str = "utf-8"
    date_format: str | None = None
    null_values: tuple[str, ...] = ()


def csv(
    path: Location | Sequence[Location],
    *,
    delimiter: str | None = None,
    decimal: str = ".",
    encoding: str = "utf-8",
    date_format: str | None = None,
    null_values: str | Sequence[str] | None = None,
) -> Csv:
    """A source for CSV files whose format cannot be detected.

    Args:
        path: A file, glob or directory, or a list of them. The suffix does not matter.
        delimiter: What separates fields; detected by default.
        decimal: The decimal separator, "." or ",".
        encoding: "utf-8", "utf-16" or "latin-1".
        date_format: A strptime pattern such as "%d/%m/%Y"; detected by default.
        null_values: Texts that mean a missing value, besides the empty field.
    """
    locations = tuple(path) if isinstance(path, list | tuple) else (path,)
    if not locations or not all(isinstance(item, str | os.PathLike) for item in locations):
        raise InputError(f"path must be a path or a list of paths, not {path!r}")
    if decimal not in (".", ","):
        raise InputError(f"decimal must be '.' or ',', not {decimal!r}")
    texts = {"delimiter": delimiter, "encoding": encoding, "date_format": date_format}
    for name, value in texts.items():
        if value is not None and not (isinstance(value, str) and value):
            raise InputError(f"{name} must be a non-empty string, not {value!r}")
    return Csv(locations, delimiter, decimal, encoding, date_format, _texts(null_values))


def _texts(null_values: object) -> tuple[str, ...]:
    if null_values is None:
        return ()
    texts = tuple(null_values) if isinstance(null_values, list | tuple) else (null_values,)
    if not all(isinstance(text, str) for text in texts):
        raise InputError(f"null_values must be a string or a list of strings, not {null_values!r}")
    return texts
