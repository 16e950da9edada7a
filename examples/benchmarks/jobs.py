"""The benchmark's jobs: what is timed, on how many rows, and who takes part."""

from typing import Literal, NamedTuple

from contenders import LIGHTGBM_LAYOUTS

MILLION = 1_000_000

Step = Literal["fit", "second fit", "predict", "predict a frame"]


class Job(NamedTuple):
    shape: str
    rows: tuple[int, ...]
    """Sizes of the standard table. The wide one has as many values, in a 25th of the rows."""
    contenders: tuple[str, ...]
    step: Step = "fit"
    repeats: int = 3


_1M, _10M = (MILLION,), (10 * MILLION,)
_TREE = ("lightgbm", "sqltree", "sqltree-polars")
_XGBOOST = ("xgboost", "xgboost-external")
_BOOSTING = (*LIGHTGBM_LAYOUTS, "sqltree")
_SAMPLED_OR_NOT = ("sqltree-every-row", "sqltree")
_SHORTCUTS = ("lightgbm-goss", "lightgbm-quantized", "lightgbm-fixed-sample")
_OTHER_SHAPES = (
    "ten-classes",
    "500-columns",
    "million-strings",
    "depth-12",
    "sorted-by-feature",
    "sorted-by-target",
    "1000-files",
)

JOBS = {
    "tree-1M": Job("classification", _1M, (*_TREE, "sqltree-exact", "scikit-learn", *_XGBOOST)),
    "tree-10M": Job("classification", _10M, (*_TREE, "sqltree-256MB", "sqltree-512MB", *_XGBOOST)),
    "tree-100M": Job("classification", (100 * MILLION,), ("sqltree-512MB",)),
    "tree-1B": Job("narrow", (1000 * MILLION,), ("sqltree-512MB",)),
    "tree-native": Job("classification", _10M, (*LIGHTGBM_LAYOUTS, "sqltree-native")),
    "tree-regression-1M": Job("regression", _1M, ("lightgbm", "sqltree", "sqltree-exact")),
    "tree-regression-10M": Job("regression", _10M, _TREE),
    **{f"tree-{shape}": Job(shape, _10M, _TREE, repeats=1) for shape in _OTHER_SHAPES},
    "boosting-1M": Job("boosting", _1M, _BOOSTING),
    "boosting-10M": Job(
        "boosting", _10M, (*_BOOSTING, "sqltree-every-row", "sqltree-auto-rate", *_SHORTCUTS)
    ),
    "boosting-shops": Job("boosting-shops", _10M, _SAMPLED_OR_NOT, repeats=1),
    "boosting-rare-positives": Job("boosting-rare-positives", _10M, _SAMPLED_OR_NOT, repeats=1),
    "boosting-regression-1M": Job("boosting-regression", _1M, _BOOSTING),
    "boosting-regression-10M": Job("boosting-regression", _10M, _BOOSTING),
    "boosting-ten-classes": Job("boosting-ten-classes", _1M, _BOOSTING),
    "boosting-500-columns": Job("boosting-500-columns", _10M, _BOOSTING),
    "boosting-small": Job("boosting", (10_000,), _BOOSTING),
    "boosting-small-again": Job(
        "boosting", (10_000,), (*_BOOSTING, "sqltree-auto-rate"), "second fit"
    ),
    "boosting-100M": Job("boosting", (*_10M, 100 * MILLION), ("sqltree-512MB",)),
    "sql-boosting": Job("boosting", _1M, (*LIGHTGBM_LAYOUTS, "sqltree-duckdb", "sqltree-polars")),
    "forest": Job("forest", _1M, ("scikit-learn", "sqltree")),
    "predict-1M": Job("boosting", _1M, ("lightgbm", "sqltree"), "predict"),
    "predict-ten-rows": Job("boosting", (10,), ("lightgbm", "sqltree"), "predict a frame"),
}
