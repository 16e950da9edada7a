"""Makes SIGTERM and SIGHUP stop a command as Ctrl-C does, so that its scratch files are removed."""

import os
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_RETRY_SECONDS = 0.05
# Windows has no SIGHUP.
_STOPS = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """Run the rest of the process's work. If a signal stops it, exit with 128 plus its number.

    Python runs a handler only between its own instructions, and a query in Polars can be cut short
    only by SIGINT. So a thread learns of each signal at once from a socket, and sends SIGINT.
    """
    received: list[int] = []
    heeds_ctrl_c = signal.getsignal(signal.SIGINT) != signal.SIG_IGN

    def interrupt(_: int, frame: FrameType | None) -> None:
        if not (heeds_ctrl_c or received):
            return
        if not _is_importing(frame):
            raise KeyboardInterrupt
        # pyarrow imports pandas on first use, and would swallow an exception from inside that.
        retry = threading.Timer(_RETRY_SECONDS, os.kill, (os.getpid(), signal.SIGINT))
        retry.daemon = True
        retry.start()

    def forward() -> None:
        """Only the first is passed on, so that a second cannot interrupt the clean-up."""
        number = reader.recv(1)[0]
        while number == signal.SIGINT:
            number = reader.recv(1)[0]
        received.append(number)
        os.kill(os.getpid(), signal.SIGINT)

    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.detach(), warn_on_full_buffer=False)
    signal.signal(signal.SIGINT, interrupt)
    for stop in _STOPS:
        if signal.getsignal(stop) != signal.SIG_IGN:  # nohup, for one, has SIGHUP ignored
            signal.signal(stop, lambda *_: None)
    threading.Thread(target=forward, daemon=True).start()
    try:
        yield
    finally:
        if received:
            sys.exit(128 + received[0])


def _is_importing(frame: FrameType | None) -> bool:
    """Whether the command itself is in the middle of an import."""
    for caller, _ in traceback.walk_stack(frame):
        module = caller.f_globals.get("__name__")
        if module == __package__:  # what lies beyond is whatever started the command
            return False
        if module == "importlib._bootstrap":
            return True
    return False
