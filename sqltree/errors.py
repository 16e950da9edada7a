"""The errors and the warning that sqltree raises on purpose."""

import difflib
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType

from sqltree.masking import mask_secrets

_MAX_CHOICES_SHOWN = 20
_OWN_PACKAGES = ("sqltree", "contextlib")  # the second runs sqltree's context managers
_issued: ContextVar[list[str] | None] = ContextVar("issued", default=None)
"""Inside `each_warning_once`, the messages that have been issued so far."""


class SqltreeError(Exception):
    """The base of every error that sqltree raises on purpose. Its message names the cause.

    Args:
        args: The message, in which any password or key is masked.

    Example:
        >>> import sqltree
        >>> try:
        ...     sqltree.load("absent.json")
        ... except sqltree.SqltreeError as error:
        ...     print(error)
        there is no model file 'absent.json'
    """

    def __init__(self, *args: object) -> None:
        super().__init__(*(mask_secrets(arg) if isinstance(arg, str) else arg for arg in args))


class InputError(SqltreeError, ValueError):
    """The data, a parameter or a model file cannot be used.

    It is a ValueError, and for a path that matches no file also a FileNotFoundError.

    Args:
        args: The message, in which any password or key is masked.

    Example:
        >>> import sqltree
        >>> sqltree.DecisionTreeClassifier(min_samples_category=0).fit([[1], [2]], [0, 1])
        Traceback (most recent call last):
        sqltree.errors.InputError: min_samples_category must be a whole number of at least 1; got 0
    """


class PathNotFoundError(InputError, FileNotFoundError):
    """A path or pattern matches no file."""


class ResourceError(SqltreeError, OSError):
    """There is too little memory or disk. The message says what to raise or free. It is an OSError.

    Args:
        args: The message, in which any password or key is masked.

    Example:
        >>> import sqltree
        >>> tree = sqltree.DecisionTreeClassifier(memory_limit="256MB")
        >>> try:
        ...     tree = tree.fit([[1], [2]], [0, 1])
        ... except sqltree.ResourceError:
        ...     tree = tree.set_params(memory_limit="2GB").fit([[1], [2]], [0, 1])
    """


class DiskFullError(ResourceError):
    """A write found no room."""


class EngineError(SqltreeError, RuntimeError):
    """An engine or a server failed, and not for want of memory or disk. It is a RuntimeError.

    Args:
        message: What the engine reported.
        sql: The statement that failed, if there is one. It is kept as the attribute `sql`.

    Example:
        >>> import sqltree
        >>> try:
        ...     tree = sqltree.DecisionTreeClassifier().fit([[1], [2]], [0, 1])
        ... except sqltree.EngineError as error:
        ...     print(error.sql)
    """

    def __init__(self, message: str, sql: str | None = None) -> None:
        super().__init__(message)
        self.sql = mask_secrets(sql) if sql else sql


class SqltreeWarning(UserWarning):
    """Something was skipped or looks wrong, and the work went on.

    Example:
        >>> import warnings, pyarrow as pa, sqltree
        >>> loans = pa.table({"income": [20, 80], "tags": [["a"], []], "bad": [1, 0]})
        >>> with warnings.catch_warnings(action="error", category=sqltree.SqltreeWarning):
        ...     sqltree.DecisionTreeClassifier().fit(loans, "bad")
        Traceback (most recent call last):
        sqltree.errors.SqltreeWarning: skipped columns that a tree cannot use: 'tags' (...)
    """


def warn(message: str | Warning) -> None:
    """Issue a SqltreeWarning, or the given warning, that points at the caller's own line."""
    text = mask_secrets(str(message))
    warning = type(message)(text) if isinstance(message, Warning) else SqltreeWarning(text)
    frame, level = sys._getframe(), 1
    while frame.f_back and _module_of(frame).partition(".")[0] in _OWN_PACKAGES:
        frame, level = frame.f_back, level + 1
    issued = _issued.get()
    if issued is None:
        warnings.warn(warning, stacklevel=level)
    elif text not in issued:
        issued.append(text)
        # With no registry, Python does not mute it for having come from this line before.
        file, line = frame.f_code.co_filename, frame.f_lineno
        warnings.warn_explicit(warning, type(warning), file, line, _module_of(frame), registry=None)


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


@contextmanager
def each_warning_once() -> Iterator[list[str]]:
    """Drop repeated warnings in a call that fits several times, whatever the caller's filters.

    It gives the list to which each message is added. A call inside another shares that one's.
    """
    issued = _issued.get()
    if issued is None:
        issued = []
    token = _issued.set(issued)
    try:
        yield issued
    finally:
        _issued.reset(token)


def suggest(received: object, choices: Iterable[object]) -> str:
    """Suggest the choice that is closest to what was received, or else list the choices."""
    options = list(choices)
    by_spelling = {str(option).casefold(): option for option in options}
    if close := difflib.get_close_matches(str(received).casefold(), by_spelling, n=1):
        return f"did you mean {by_spelling[close[0]]!r}?"
    return f"choose from {listing(options)}"


def listing(items: Iterable[object]) -> str:
    """List items for a message, and count the rest where there are many."""
    shown = [repr(item) for item in items]
    text = ", ".join(shown[:_MAX_CHOICES_SHOWN])
    hidden = len(shown) - _MAX_CHOICES_SHOWN
    return f"{text} and {hidden:,} more" if hidden > 0 else text
