"""The progress bar of a fit, drawn on standard error."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from sqltree.training.progress import Progress

_QUIET_SECONDS = 1.0


@contextmanager
def progress_bar(enabled: bool | None) -> Iterator[Progress]:
    """A callback that draws a bar until the block ends.

    With None, the bar appears only in a terminal or notebook, and only if the block lasts.
    """
    if enabled is False:
        yield _ignore
        return

    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    if enabled is None and not (console.is_terminal or console.is_jupyter):
        yield _ignore
        return

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=console,
        transient=not enabled,
        redirect_stdout=False,  # or results would end up on standard error
    )
    task = bar.add_task("starting", total=1.0)
    # A timer rather than a check in the callback, because one statement can run for minutes.
    delayed_start = threading.Timer(_QUIET_SECONDS, bar.start)
    delayed_start.start()
    try:
        if enabled:
            delayed_start.cancel()
            bar.start()
        yield lambda phase, share: bar.update(task, description=phase, completed=share)
        bar.update(task, completed=1.0)
    finally:
        delayed_start.cancel()
        delayed_start.join()
        bar.stop()


def _ignore(phase: str, share: float) -> None:
    """The callback of a bar that is not shown."""
