"""The trainers that the benchmark compares, each from a Parquet path to a fitted model.

Libraries are imported inside the functions, so that a process holds only its own contender's.
"""

import hashlib
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import peers
from shapes import Shape


@dataclass(frozen=True)
class Contender:
    fit: Callable[[Path, Shape], Any]
    imports: tuple[str, ...]
    """Modules that are loaded before the clock starts."""
    score: Callable[[Any, Path, Shape], Any] | None = None
    """The model's values or probabilities for another table."""
    digest: Callable[[Any], str] | None = None
    """A fingerprint of the fitted model, if it is meant to be reproducible."""


def fit_sqltree(path: Path, shape: Shape, **settings: Any) -> Any:
    import sqltree

    role = "Regressor" if shape.task == "regression" else "Classifier"
    if shape.trees > 1:
        settings["n_estimators"] = shape.trees
    estimator = getattr(sqltree, shape.model + role)
    model = estimator(max_depth=shape.depth, exclude=shape.exclude, progress=False, **settings)
    return model.fit(path, shape.target)


def score_sqltree(model: Any, path: Path, shape: Shape) -> Any:
    return model.predict(path) if shape.task == "regression" else model.predict_proba(path)


def digest_saved_model(model: Any) -> str:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "model.json"
        model.save(path)
        return hashlib.sha256(path.read_bytes()).hexdigest()[:12]


def _sqltree(backend: str, **settings: Any) -> Contender:
    # Where pandas is installed, pyarrow imports it on first use. The peers import it themselves.
    imports = (backend, "pandas", "pyarrow.dataset", "sqltree")
    fit = partial(fit_sqltree, backend=backend, **settings)
    return Contender(fit, imports, score_sqltree, digest_saved_model)


BASELINE = "lightgbm"
CONTENDERS = {
    BASELINE: Contender(
        peers.fit_lightgbm, ("lightgbm", "polars", "pyarrow"), peers.score_lightgbm
    ),
    "sqltree": _sqltree("duckdb"),
    "sqltree-polars": _sqltree("polars"),
    "sqltree-256MB": _sqltree("duckdb", memory_limit="256MB"),
    "sqltree-512MB": _sqltree("duckdb", memory_limit="512MB"),
    "sqltree-exact": _sqltree("duckdb", max_bins=None),
    "xgboost": Contender(peers.fit_xgboost, ("xgboost", "polars"), peers.score_xgboost),
    "xgboost-external": Contender(
        peers.fit_xgboost_external, ("xgboost", "polars"), peers.score_xgboost
    ),
    "scikit-learn": Contender(
        peers.fit_scikit_learn, ("sklearn.ensemble", "polars"), peers.score_scikit_learn
    ),
}
