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
    frame_scorer: Callable[[Any, Any], Callable[[], Any]] | None = None
    """Gives the call that scores a pandas frame with the model."""
    backend: str | None = None
    """sqltree's, or None for another library."""

    def compiles(self, shape: Shape) -> bool:
        return self.backend == "native" or (self.backend == "auto" and shape.trees > 1)


def fit_sqltree(path: object, shape: Shape, **settings: Any) -> Any:
    import sqltree

    role = "Regressor" if shape.task == "regression" else "Classifier"
    if shape.trees > 1:
        settings["n_estimators"] = shape.trees
    if shape.model == "GradientBoosting":
        settings.setdefault("learning_rate", 0.1)  # the peers' rate
    estimator = getattr(sqltree, shape.model + role)
    model = estimator(max_depth=shape.depth, exclude=shape.exclude, progress=False, **settings)
    return model.fit(path, shape.target)


def score_sqltree(model: Any, path: Path, shape: Shape) -> Any:
    return model.predict(path) if shape.task == "regression" else model.predict_proba(path)


def sqltree_frame_scorer(model: Any, frame: Any) -> Callable[[], Any]:
    return partial(model.predict_proba, frame)


def digest_saved_model(model: Any) -> str:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "model.json"
        model.save(path)
        return hashlib.sha256(path.read_bytes()).hexdigest()[:12]


def _sqltree(backend: str = "auto", **settings: Any) -> Contender:
    # Where pandas is installed, pyarrow imports it on first use. The peers import it themselves.
    imports = (
        "polars" if backend == "polars" else "duckdb",
        "pandas",
        "pyarrow.dataset",
        "sqltree.estimators.trees",  # the package itself imports nothing until it is used
    )
    fit = partial(fit_sqltree, backend=backend, **settings)
    return Contender(fit, imports, score_sqltree, digest_saved_model, sqltree_frame_scorer, backend)


def _lightgbm(**settings: Any) -> Contender:
    fit = partial(peers.fit_lightgbm, **settings)
    imports = ("lightgbm", "polars", "pyarrow")
    return Contender(fit, imports, peers.score_lightgbm, frame_scorer=peers.lightgbm_frame_scorer)


# Left to itself, LightGBM spends time on trying both of its layouts. So each is run apart.
LIGHTGBM_LAYOUTS = ("lightgbm", "lightgbm-row-wise")
CONTENDERS = {
    "lightgbm": _lightgbm(row_wise=False),
    "lightgbm-row-wise": _lightgbm(row_wise=True),
    "lightgbm-quantized": _lightgbm(row_wise=True, quantized=True),
    "lightgbm-goss": _lightgbm(row_wise=True, goss=True),
    "lightgbm-fixed-sample": _lightgbm(row_wise=True, one_row_in=10),
    "sqltree": _sqltree(),
    "sqltree-every-row": _sqltree(max_samples=None),
    "sqltree-auto-rate": _sqltree(learning_rate="auto"),
    "sqltree-duckdb": _sqltree("duckdb"),
    "sqltree-native": _sqltree("native"),
    "sqltree-polars": _sqltree("polars"),
    "sqltree-256MB": _sqltree(memory_limit="256MB"),
    "sqltree-512MB": _sqltree(memory_limit="512MB"),
    "sqltree-exact": _sqltree(max_bins=None),
    "xgboost": Contender(peers.fit_xgboost, ("xgboost", "polars"), peers.score_xgboost),
    "xgboost-external": Contender(
        peers.fit_xgboost_external, ("xgboost", "polars"), peers.score_xgboost
    ),
    "scikit-learn": Contender(
        peers.fit_scikit_learn, ("sklearn.ensemble", "polars"), peers.score_scikit_learn
    ),
}
