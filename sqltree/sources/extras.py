"""Importing the optional libraries that some sources need."""

from importlib import import_module
from typing import Any

from sqltree.errors import InputError


def import_extra(module: str, extra: str, subject: str) -> Any:
    """Import a module that one of sqltree's extras installs, which `subject` needs."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"{subject} needs the extra {extra!r}; run pip install 'sqltree-ml[{extra}]' ({error})"
        ) from None
