"""Time each contender from a Parquet path to a fitted tree, and print a Markdown table.

Needs the bench extra: pip install ".[bench]"
"""

import argparse
import itertools
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from contenders import BASELINE, CONTENDERS
from measure import Measurement, in_fresh_process, measure
from shapes import SHAPES, Shape

HEADER = (
    "| Shape | Rows | Contender | Median s | Range s | Ratio to LightGBM | Peak MB | Model |\n"
    "|---|--:|---|--:|--:|--:|--:|---|"
)

Results = dict[str, list[Measurement]]


def main() -> None:
    options = parse_options()
    lines = [HEADER]
    for name, rows in itertools.product(options.shapes, options.rows):
        print(f"{name}, {rows:,} rows", file=sys.stderr)
        path = in_fresh_process(SHAPES[name].table, options.tables, rows)
        results = race(options.contenders, path, SHAPES[name], options.repeats)
        lines.extend(f"| {name} | {rows:,} | {' | '.join(cells)} |" for cells in report(results))
    print("\n".join(lines))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    cache = Path(tempfile.gettempdir()) / "sqltree-benchmark"
    add("--tables", type=Path, default=cache, help="where tables are kept between runs")
    add("--rows", nargs="+", type=positive, default=[10_000_000], help="sizes of the table")
    add("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES), help="problems to pose")
    add("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS), help="trainers")
    add("--repeats", type=positive, default=3, help="fits for each contender")
    return parser.parse_args()


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1; got {text}")
    return int(text)


def race(contenders: list[str], path: Path, shape: Shape, repeats: int) -> Results:
    """Contenders take turns, so that a slow spell of the machine falls on all of them."""
    results: Results = {name: [] for name in contenders}
    for name in contenders * repeats:
        run = in_fresh_process(measure, CONTENDERS[name], path, shape)
        print(f"  {name}: {run.seconds:.2f} s, {run.peak_mb:,.0f} MB", file=sys.stderr)
        results[name].append(run)
    return results


def report(results: Results) -> Iterator[list[str]]:
    """The cells of one row for each contender. Its memory is the highest peak of any run."""
    seconds = {name: [run.seconds for run in runs] for name, runs in results.items()}
    medians = {name: statistics.median(times) for name, times in seconds.items()}
    for name, runs in results.items():
        yield [
            name,
            f"{medians[name]:.2f}",
            f"{min(seconds[name]):.2f} to {max(seconds[name]):.2f}",
            f"{medians[name] / medians[BASELINE]:.2f}" if BASELINE in medians else "",
            f"{max(run.peak_mb for run in runs):,.0f}",
            ", ".join(sorted({run.digest for run in runs})),
        ]


if __name__ == "__main__":
    main()
