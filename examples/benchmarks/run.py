"""Run the benchmark's jobs, and print a Markdown table of time, memory and quality.

Each fit is timed in a fresh process, from a Parquet path to a model. All the jobs together take
over an hour on two cores, and 25 GB of disk. Needs the bench extra: pip install ".[bench]"

Ratios are to LightGBM's faster layout, or else to scikit-learn, or else to the job's first row.
"""

import argparse
import fnmatch
import statistics
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from contenders import CONTENDERS, LIGHTGBM_LAYOUTS
from jobs import JOBS, Job
from measure import STEPS, Measurement, in_fresh_process, warm_up
from shapes import SHAPES

COLUMNS = (
    "Contender | Median s | Range s | Time ratio | Peak MB | Memory ratio | Disk MB | Held out "
    "| Model |\n|---|--:|---|--:|--:|--:|--:|--:|--:|---|---|"
)
# A contender that is slower than this runs once: noise matters less, and the suite ends sooner.
_MAX_SECONDS_REPEATED = 15
_MAX_ROWS_WARMED_UP = 100_000

Results = dict[str, list[Measurement]]


def main() -> None:
    options = parse_options()
    print(f"| Job | Rows | {COLUMNS}", flush=True)
    for name in options.jobs:
        job = JOBS[name]
        contenders = dict.fromkeys([*(options.contenders or job.contenders), *options.also])
        job = job._replace(contenders=tuple(contenders), repeats=options.repeats or job.repeats)
        first = None
        for rows in options.rows or job.rows:
            results = run(job, rows, options.tables)
            first = first or next(iter(results.values()))
            for cells in report(results, fastest_peer(results) or first):
                print(f"| {name} | {SHAPES[job.shape].rows(rows):,} | {cells} |", flush=True)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Jobs: {', '.join(JOBS)}")
    add = parser.add_argument
    cache = Path(tempfile.gettempdir()) / "sqltree-benchmark"
    add("jobs", nargs="*", type=matching_jobs, help="names, or patterns such as 'tree-*'")
    add("--tables", type=Path, default=cache, help="where tables are kept between runs")
    add("--rows", nargs="+", type=positive, help="sizes of the table, in place of the job's")
    add("--contenders", nargs="+", choices=CONTENDERS, help="in place of the job's")
    add("--also", nargs="+", choices=CONTENDERS, default=[], help="more contenders")
    add("--repeats", type=positive, help="runs of each contender; by default 3 in most jobs")
    options = parser.parse_args()
    options.jobs = [name for names in options.jobs for name in names] or list(JOBS)
    return options


def matching_jobs(pattern: str) -> list[str]:
    if not (names := fnmatch.filter(JOBS, pattern)):
        raise argparse.ArgumentTypeError(f"no job matches {pattern!r}; see --help")
    return names


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1; got {text}")
    return int(text)


def run(job: Job, rows: int, tables: Path) -> Results:
    """Contenders take turns, so that a slow spell of the machine falls on all of them."""
    shape = SHAPES[job.shape]
    path = in_fresh_process(shape.table, tables, rows)
    held_out = in_fresh_process(shape.held_out, tables)
    for name in job.contenders:
        if CONTENDERS[name].compiles(shape):
            # A small table has loops of its own.
            sample = path if rows < _MAX_ROWS_WARMED_UP else held_out
            in_fresh_process(warm_up, CONTENDERS[name], sample, shape)
    results: Results = {name: [] for name in job.contenders}
    for name in job.contenders * job.repeats:
        runs = results[name]
        if not runs or runs[0].seconds <= _MAX_SECONDS_REPEATED:
            runs.append(in_fresh_process(STEPS[job.step], CONTENDERS[name], path, shape, held_out))
            print(f"{job.shape}, {name}: {runs[-1].seconds:.4g} s", file=sys.stderr)
    return results


def fastest_peer(results: Results) -> Sequence[Measurement] | None:
    """The runs of LightGBM's faster layout, or else scikit-learn's."""
    layouts = [results[name] for name in LIGHTGBM_LAYOUTS if name in results]
    return min(layouts, key=median_seconds, default=results.get("scikit-learn"))


def median_seconds(runs: Sequence[Measurement]) -> float:
    return statistics.median(run.seconds for run in runs)


def report(results: Results, baseline: Sequence[Measurement]) -> Iterator[str]:
    """A row of COLUMNS for each contender. Its memory and disk are the most of any run."""
    for name, runs in results.items():
        seconds = [run.seconds for run in runs]
        peak = max(run.peak_mb for run in runs)
        cells = [
            name,
            f"{median_seconds(runs):.4g}",
            f"{min(seconds):.4g} to {max(seconds):.4g}" if len(runs) > 1 else "",
            f"{median_seconds(runs) / median_seconds(baseline):.2f}",
            f"{peak:,.0f}",
            f"{peak / max(run.peak_mb for run in baseline):.2f}",
            f"{max(run.disk_mb for run in runs):,.0f}",
            runs[0].quality,
            ", ".join(sorted({run.digest for run in runs})),
        ]
        yield " | ".join(cells)


if __name__ == "__main__":
    main()
