"""Waiting for a statement in a way that Ctrl-C can stop."""

from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

_Result = TypeVar("_Result")
_POLL_SECONDS = 0.05


def wait_or_cancel(running: Future[_Result], cancel: Callable[[], object]) -> _Result:
    """The result of work in another thread. If this thread is interrupted, the work is cancelled.

    A thread that is inside an engine's driver may not see a signal for minutes.
    """
    try:
        while not running.done():
            wait([running], _POLL_SECONDS)
    finally:
        while not running.done():  # repeated, in case the work had not yet begun
            cancel()
            wait([running], _POLL_SECONDS)
    return running.result()
