"""The time, memory and quality of one fit or prediction, in a process that does nothing else."""

import importlib
import multiprocessing
import resource
import sys
import tempfile
import threading
import time
import timeit
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from contenders import Contender
from jobs import Step
from shapes import Shape

Result = TypeVar("Result")

_MB = 1024**2
_MAXRSS_UNITS_PER_MB = _MB if sys.platform == "darwin" else 1024
_SAMPLE_SECONDS = 0.1


@dataclass(frozen=True)
class Measurement:
    seconds: float
    peak_mb: float
    disk_mb: float = 0
    digest: str = ""
    quality: str = ""


def in_fresh_process(function: Callable[..., Result], *arguments: object) -> Result:
    """Call a function in a new interpreter.

    A child's `ru_maxrss` starts from its parent's, so all heavy work, making tables included,
    goes through here and the parent stays smaller than any child.
    """
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def warm_up(contender: Contender, path: Path, shape: Shape) -> None:
    """Fill the cache of compiled code on disk, with a short fit and a prediction."""
    assert contender.score
    contender.score(contender.fit(path, replace(shape, trees=min(shape.trees, 2))), path, shape)


def measure(
    contender: Contender, path: Path, shape: Shape, held_out: Path | None = None
) -> Measurement:
    for module in contender.imports:
        importlib.import_module(module)
    with _scratch_sizes() as sizes:
        start = time.perf_counter()
        model = contender.fit(path, shape)
        seconds = time.perf_counter() - start
    peak_mb = _peak_mb()
    digest = contender.digest(model) if contender.digest else ""
    quality = ""
    if held_out and contender.score:
        quality = _quality(contender.score(model, held_out, shape), held_out, shape)
    return Measurement(seconds, peak_mb, max(sizes, default=0) / _MB, digest, quality)


def measure_second_fit(
    contender: Contender, path: Path, shape: Shape, held_out: Path
) -> Measurement:
    contender.fit(path, shape)
    return measure(contender, path, shape, held_out)


def measure_predict(contender: Contender, path: Path, shape: Shape, other: Path) -> Measurement:
    """From a Parquet path to probabilities, with a model of the other table."""
    assert contender.score
    return _repeated(partial(contender.score, contender.fit(other, shape), path, shape))


def measure_frame(contender: Contender, path: Path, shape: Shape, other: Path) -> Measurement:
    """The same from a pandas frame, whose strings are categoricals as LightGBM requires."""
    import pandas as pd

    assert contender.frame_scorer
    frame = pd.read_parquet(path).drop(columns=[shape.target, *shape.exclude])
    frame = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))
    return _repeated(contender.frame_scorer(contender.fit(other, shape), frame))


STEPS: dict[Step, Callable[[Contender, Path, Shape, Path], Measurement]] = {
    "fit": measure,
    "second fit": measure_second_fit,
    "predict": measure_predict,
    "predict a frame": measure_frame,
}


def _repeated(call: Callable[[], object]) -> Measurement:
    """The mean time of the calls after the first. The peak includes the fit before them."""
    call()
    calls, seconds = timeit.Timer(call).autorange()
    return Measurement(seconds / calls, _peak_mb())


def _peak_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / _MAXRSS_UNITS_PER_MB


@contextmanager
def _scratch_sizes() -> Iterator[list[int]]:
    """Sample the bytes in a temporary directory that is the fit's alone."""
    sizes: list[int] = []
    done = threading.Event()

    def watch(directory: Path) -> None:
        while not done.wait(_SAMPLE_SECONDS):
            with suppress(FileNotFoundError):  # the fit may remove a file meanwhile
                sizes.append(sum(file.stat().st_blocks * 512 for file in directory.rglob("*")))

    with tempfile.TemporaryDirectory() as directory:
        tempfile.tempdir = directory
        watcher = threading.Thread(target=watch, args=[Path(directory)])
        watcher.start()
        try:
            yield sizes
        finally:
            done.set()
            watcher.join()
            tempfile.tempdir = None


def _quality(scores: Any, held_out: Path, shape: Shape) -> str:
    import pyarrow.parquet as pq
    from sklearn import metrics

    labels = pq.read_table(held_out, columns=[shape.target]).column(0).to_numpy()
    if shape.task == "regression":
        return f"RMSE {metrics.root_mean_squared_error(labels, scores):.4f}"
    if shape.task == "multiclass":
        return f"accuracy {metrics.accuracy_score(labels, scores.argmax(axis=1)):.4f}"
    chances = scores.reshape(len(labels), -1)[:, -1]
    auc, loss = metrics.roc_auc_score(labels, chances), metrics.log_loss(labels, chances)
    return f"AUC {auc:.4f}, log loss {loss:.5g}"
