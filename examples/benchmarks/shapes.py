"""The problems that the benchmark poses."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class Shape:
    """What to predict from the table, and with how deep a tree."""

    task: Literal["binary", "regression"]
    target: str
    exclude: tuple[str, ...]
    depth: int = 8

    def table(self, directory: Path, rows: int) -> Path:
        """The path of this shape's table, which is made if it is not there yet."""
        from tables import write_table  # here, to keep the engines out of the parent process

        path = directory / f"standard-{rows}.parquet"
        if not path.exists():
            directory.mkdir(parents=True, exist_ok=True)
            write_table(rows, path)
        return path


SHAPES = {
    "classification": Shape("binary", target="y", exclude=("r",)),
    "regression": Shape("regression", target="r", exclude=("y",)),
}
