"""The function `sqltree.csv`, which checks a CSV source's options and reads nothing yet."""

import codecs
import io
import os
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sqltree.errors import InputError
from sqltree.masking import mask_secrets
from sqltree.storage.locations import Location

# What Windows calls Latin-1 has letters, such as €, where the standard has control codes.
_ALIASES = {"utf-8-sig": "utf-8", "iso8859-1": "cp1252"}


@dataclass(frozen=True, repr=False)
class Csv:
    """Where CSV files are and how they are written. An option that is None is detected."""

    locations: tuple[Location, ...] = ()
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    date_format: str | None = None
    null_values: tuple[str, ...] = ()
    header: bool | None = None

    def __repr__(self) -> str:
        return f"csv({mask_secrets(repr(list(self.locations)))})"


def csv(
    path: Location | Sequence[Location],
    *,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    date_format: str | None = None,
    null_values: str | Sequence[str] | None = None,
    header: bool | None = None,
) -> Csv:
    """Describe CSV files, to pass as the data of `fit`, `predict` or any other method.

    A plain path that ends in .csv, .tsv or .txt is read as CSV too. This function is for other
    names, and for a file that is ambiguous: the error then names the option to pass here.

    Args:
        path: A file, glob or directory, or a list of them. Files may be gzip or Zstandard.
        delimiter: The character between fields. By default a comma, semicolon, tab or bar.
        decimal: The decimal mark, "." or ",". By default it is the one that the numbers show.
        encoding: Any codec of Python's, such as "cp1252", "utf-16" or "shift_jis".
        date_format: A strptime pattern such as "%d/%m/%Y", for dates that are ambiguous.
        null_values: Texts that mean a missing value in any column, besides the empty field.
        header: False if the first row holds values; the columns are then column0, column1, ...
            True if it holds names, although they look like values.

    Example:
        >>> import pathlib, sqltree
        >>> _ = pathlib.Path("loans.dat").write_text("debt;bad\\n1,250;0\\n7,500;1\\n?;1\\n")
        >>> loans = sqltree.csv("loans.dat", decimal=",", null_values="?")
        >>> sqltree.DecisionTreeClassifier().fit(loans, "bad").predict(loans).tolist()
        [0, 1, 1]
    """
    locations, missing = _as_tuple(path), _as_tuple(() if null_values is None else null_values)
    if not locations or not all(isinstance(item, str | os.PathLike) for item in locations):
        raise InputError(f"path must be a path or a list of paths, not {path!r}")
    if delimiter is not None and not (
        isinstance(delimiter, str) and len(delimiter) == 1 and delimiter not in '"\r\n'
    ):
        raise InputError(f"delimiter must be one character, such as ';', not {delimiter!r}")
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal must be '.' or ',', not {decimal!r}")
    if date_format is not None and not (isinstance(date_format, str) and "%" in date_format):
        raise InputError(f"date_format must be a pattern such as '%d/%m/%Y', not {date_format!r}")
    if not all(isinstance(text, str) for text in missing):
        raise InputError(f"null_values must be a string or a list of strings, not {null_values!r}")
    if not isinstance(header, bool | None):
        raise InputError(f"header must be True, False or None, not {header!r}")
    return Csv(locations, delimiter, decimal, _encoding(encoding), date_format, missing, header)


def advice(option: str, *values: str) -> str:
    """Spell values of an option for a message, both as in Python and as on the command line."""
    flag = "--" + option.replace("_", "-")
    return " or ".join(f"{option}={value!r} ({flag} {shlex.quote(value)})" for value in values)


def _as_tuple(value: object) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, list | tuple) else (value,)


def _encoding(name: str) -> str:
    with suppress(LookupError, TypeError, ValueError):
        io.TextIOWrapper(io.BytesIO(), name)  # which refuses codecs that give no text
        codec = codecs.lookup(name).name
        return _ALIASES.get(codec, codec)
    raise InputError(f"encoding must be a text codec of Python's, such as 'cp1252', not {name!r}")
