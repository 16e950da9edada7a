"""Stopping on Ctrl-C or SIGTERM, in time to clean up."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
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


@contextmanager
def exiting_on_sigterm() -> Iterator[None]:
    """Within the context SIGTERM raises SystemExit, unless the program handles it by itself."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
