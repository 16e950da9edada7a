"""The problems that the benchmark poses."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

_HELD_OUT_ROWS = 200_000
_WIDE_ROWS_DIVISOR = 25  # 500 columns then hold as many values as 20 do


@dataclass(frozen=True)
class Shape:
    """What to predict, from which variant of the table, and with what model."""

    task: Literal["binary", "multiclass", "regression"] = "binary"
    variant: str = "standard"
    depth: int = 8
    model: Literal["DecisionTree", "RandomForest", "GradientBoosting"] = "DecisionTree"
    trees: int = 1

    @property
    def target(self) -> str:
        return "r" if self.task == "regression" else "y"

    @property
    def exclude(self) -> tuple[str, ...]:
        if self.variant == "narrow":
            return ()
        return ("y",) if self.task == "regression" else ("r",)

    def rows(self, nominal: int) -> int:
        return nominal // _WIDE_ROWS_DIVISOR if self.variant == "wide" else nominal

    def table(self, directory: Path, rows: int, seed: int = 1) -> Path:
        """The path of this shape's table, which is made if it is not there yet."""
        from tables import write_table  # here, to keep the engines out of the parent process

        name = f"{self.variant}-{rows}" + ("" if seed == 1 else f"-seed{seed}")
        path = directory / (name if self.variant == "small-files" else f"{name}.parquet")
        if not path.exists():
            directory.mkdir(parents=True, exist_ok=True)
            write_table(self.variant, self.rows(rows), seed, path)
        return path

    def held_out(self, directory: Path) -> Path:
        """Other rows from the same distribution, ten times as many where positives are rare."""
        same_rows = self.variant in ("small-files", "sorted-by-feature", "sorted-by-target")
        shape = replace(self, variant="standard") if same_rows else self
        scale = {"wide": _WIDE_ROWS_DIVISOR, "rare-positives": 10}.get(self.variant, 1)
        return shape.table(directory, _HELD_OUT_ROWS * scale, seed=2)


_BOOSTING = Shape(depth=6, model="GradientBoosting", trees=100)
SHAPES = {
    "classification": Shape(),
    "regression": Shape("regression"),
    "ten-classes": Shape("multiclass", "ten-classes"),
    "500-columns": Shape(variant="wide"),
    "million-strings": Shape(variant="million-strings"),
    "depth-12": Shape(depth=12),
    "sorted-by-feature": Shape(variant="sorted-by-feature"),
    "sorted-by-target": Shape(variant="sorted-by-target"),
    "1000-files": Shape(variant="small-files"),
    "narrow": Shape(variant="narrow"),
    "boosting": _BOOSTING,
    "boosting-regression": replace(_BOOSTING, task="regression"),
    "boosting-ten-classes": replace(_BOOSTING, task="multiclass", variant="ten-classes"),
    "boosting-500-columns": replace(_BOOSTING, variant="wide"),
    "boosting-shops": replace(_BOOSTING, variant="shops"),
    "boosting-rare-positives": replace(_BOOSTING, variant="rare-positives"),
    "forest": Shape(model="RandomForest", trees=100),
}
