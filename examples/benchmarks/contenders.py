"""The trainers that the benchmark compares, each from a Parquet path to one fitted tree.

Libraries are imported inside the functions, so that a process holds only its own contender's.
"""

import hashlib
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from shapes import Shape


@dataclass(frozen=True)
class Contender:
    fit: Callable[[Path, Shape], Any]
    imports: tuple[str, ...]
    """Modules that are loaded before the clock starts."""
    digest: Callable[[Any], str] | None = None
    """A fingerprint of the fitted model, if it is meant to be reproducible."""


def fit_lightgbm(path: Path, shape: Shape) -> Any:
    """Polars reads and encodes, and LightGBM takes Arrow: faster than NumPy or pandas."""
    import lightgbm
    import polars as pl

    scan = pl.scan_parquet(path).drop(shape.exclude)
    schema = scan.drop(shape.target).collect_schema()
    strings = [name for name, dtype in schema.items() if dtype == pl.String]
    encoded = pl.col(strings).cast(pl.Categorical).to_physical().cast(pl.Int16)
    frame = scan.with_columns(encoded).collect()
    dataset = lightgbm.Dataset(
        frame.select(schema.names()).to_arrow(),
        label=frame[shape.target].to_numpy(),
        categorical_feature=[schema.names().index(name) for name in strings],
    )
    parameters = {
        "objective": shape.task,
        "max_depth": shape.depth,
        "num_leaves": 2**shape.depth,
        "force_col_wise": True,  # saves the time that it would spend trying both layouts
        "verbosity": -1,
    }
    return lightgbm.train(parameters, dataset, num_boost_round=1)


def fit_sqltree(path: Path, shape: Shape, **resources: Any) -> Any:
    from sqltree import DecisionTreeClassifier, DecisionTreeRegressor

    estimator = DecisionTreeRegressor if shape.task == "regression" else DecisionTreeClassifier
    tree = estimator(max_depth=shape.depth, exclude=shape.exclude, progress=False, **resources)
    return tree.fit(path, shape.target)


def digest_saved_model(model: Any) -> str:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "model.json"
        model.save(path)
        return hashlib.sha256(path.read_bytes()).hexdigest()[:12]


def _sqltree(backend: str, **resources: Any) -> Contender:
    imports = (backend, "numpy", "pyarrow", "sqltree")
    fit = partial(fit_sqltree, backend=backend, **resources)
    return Contender(fit, imports, digest_saved_model)


BASELINE = "lightgbm"
CONTENDERS = {
    BASELINE: Contender(fit_lightgbm, imports=("lightgbm", "polars", "pyarrow")),
    "sqltree": _sqltree("duckdb"),
    "sqltree-256MB": _sqltree("duckdb", memory_limit="256MB"),
    "sqltree-polars": _sqltree("polars"),
}
