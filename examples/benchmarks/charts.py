"""The benchmark's two charts, of the standard classification."""

import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from contenders import CONTENDERS
from measure import Measurement

Results = Mapping[str, Sequence[Measurement]]


def draw(by_rows: Mapping[int, Results], directory: Path) -> None:
    axes = _axes("From Parquet to a tree of depth 8", "Rows", "Seconds")
    for name in CONTENDERS:
        points = [
            (rows, statistics.median(run.seconds for run in results[name]))
            for rows, results in sorted(by_rows.items())
            if name in results
        ]
        if points:
            axes.loglog(*zip(*points, strict=True), marker="o", label=name, color=_colour(name))
    _save(axes, directory / "time.png")

    rows = max(by_rows, key=lambda rows: ("lightgbm" in by_rows[rows], rows))
    axes = _axes(f"Memory during a fit on {rows:,} rows", "Seconds", "Resident MB")
    for name, runs in by_rows[rows].items():
        seconds = [sample.seconds for sample in runs[0].samples]
        memory = [sample.memory_mb for sample in runs[0].samples]
        axes.plot(seconds, memory, label=name, color=_colour(name))
    axes.set_ylim(bottom=0)
    _save(axes, directory / "memory.png")


def _colour(name: str) -> str:
    return f"C{list(CONTENDERS).index(name)}"


def _axes(title: str, x: str, y: str) -> Axes:
    axes = Figure(figsize=(8, 4), layout="constrained").subplots()
    axes.set(title=title, xlabel=x, ylabel=y)
    axes.grid(alpha=0.3)
    return axes


def _save(axes: Axes, path: Path) -> None:
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    assert isinstance(axes.figure, Figure)
    axes.figure.savefig(path, dpi=110)
