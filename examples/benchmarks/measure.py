"""The time and memory of one fit, in a process that does nothing else."""

import importlib
import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from contenders import Contender
from shapes import Shape

Result = TypeVar("Result")

_MAXRSS_UNITS_PER_MB = 1024**2 if sys.platform == "darwin" else 1024


@dataclass(frozen=True)
class Measurement:
    seconds: float
    peak_mb: float
    digest: str


def in_fresh_process(function: Callable[..., Result], *arguments: object) -> Result:
    """Call a function in a new interpreter.

    A child's `ru_maxrss` starts from its parent's, so all heavy work, making tables included,
    goes through here and the parent stays smaller than any child.
    """
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def measure(contender: Contender, path: Path, shape: Shape) -> Measurement:
    for module in contender.imports:
        importlib.import_module(module)
    start = time.perf_counter()
    model = contender.fit(path, shape)
    seconds = time.perf_counter() - start
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / _MAXRSS_UNITS_PER_MB
    return Measurement(seconds, peak_mb, contender.digest(model) if contender.digest else "")
