"""Other libraries' fastest routes from a Parquet path to a model, and how each scores."""

import tempfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

from shapes import Shape

_CLASSES = 10
_EXTERNAL_BATCH_ROWS = 1_000_000


def categories_of(column: str) -> Any:
    return _holder(column).dtype.categories


@cache
def _holder(column: str) -> Any:
    """Polars forgets codes that no series uses, and held-out rows need those of training."""
    import polars as pl

    return pl.Series([None], dtype=pl.Categorical(pl.Categories(column)))


def _encoded(path: Path, shape: Shape) -> tuple[Any, list[int]]:
    """A lazy frame with codes for strings and the target last, and where the strings are."""
    import polars as pl

    scan = pl.scan_parquet(path).drop(shape.exclude)
    schema = scan.drop(shape.target).collect_schema()
    strings = [name for name, dtype in schema.items() if dtype == pl.String]
    code_type = pl.Int32 if shape.variant == "million-strings" else pl.Int16
    codes = (
        pl.col(name).cast(pl.Categorical(categories_of(name))).to_physical().cast(code_type)
        for name in strings
    )
    frame = scan.with_columns(codes).select(*schema.names(), shape.target)
    return frame, [schema.names().index(name) for name in strings]


def _held_out(path: Path, shape: Shape) -> Any:
    return _encoded(path, shape)[0].drop(shape.target).collect()


def _learning_rate(shape: Shape) -> float:
    """One tree has to make the whole prediction."""
    return 1.0 if shape.trees == 1 else 0.1


def fit_lightgbm(
    path: Path,
    shape: Shape,
    row_wise: bool = False,
    quantized: bool = False,
    goss: bool = False,
    one_row_in: int = 1,
) -> Any:
    """Polars reads and encodes, and LightGBM takes Arrow: faster than NumPy or pandas."""
    import lightgbm

    lazy, strings = _encoded(path, shape)
    frame = (lazy.gather_every(one_row_in) if one_row_in > 1 else lazy).collect()
    features, labels = frame.drop(shape.target).to_arrow(), frame[shape.target].to_numpy()
    parameters = {
        "objective": shape.task,
        "num_class": _CLASSES if shape.task == "multiclass" else 1,
        "max_depth": shape.depth,
        "num_leaves": 2**shape.depth,
        "learning_rate": _learning_rate(shape),
        "force_row_wise" if row_wise else "force_col_wise": True,
        "use_quantized_grad": quantized,
        "data_sample_strategy": "goss" if goss else "bagging",
        "verbosity": -1,
    }
    dataset = lightgbm.Dataset(features, labels, categorical_feature=strings)
    return lightgbm.train(parameters, dataset, num_boost_round=shape.trees)


def score_lightgbm(model: Any, path: Path, shape: Shape) -> Any:
    return model.predict(_held_out(path, shape).to_arrow())


def lightgbm_frame_scorer(model: Any, frame: Any) -> Callable[[], Any]:
    """Tell the model its categories, which a fit on a pandas frame would have stored."""
    strings = frame.select_dtypes("category")
    model.pandas_categorical = [
        categories_of(name).to_series().drop_nulls().to_list() for name in strings
    ]
    return partial(model.predict, frame)


def fit_xgboost(path: Path, shape: Shape) -> Any:
    import xgboost

    lazy, strings = _encoded(path, shape)
    data = _xgboost_data(lazy.collect(), strings, shape)
    return _train_xgboost(xgboost.QuantileDMatrix(**data, enable_categorical=True), shape)


def fit_xgboost_external(path: Path, shape: Shape) -> Any:
    import xgboost

    lazy, strings = _encoded(path, shape)

    class Batches(xgboost.DataIter):
        batches: Iterator[Any] | None = None

        def next(self, input_data: Callable[..., None]) -> bool:
            if self.batches is None:
                self.batches = iter(lazy.collect_batches(chunk_size=_EXTERNAL_BATCH_ROWS))
            if (batch := next(self.batches, None)) is not None:
                input_data(**_xgboost_data(batch, strings, shape))
            return batch is not None

        def reset(self) -> None:
            self.batches = None

    with tempfile.TemporaryDirectory() as directory:
        batches = Batches(cache_prefix=str(Path(directory) / "cache"), on_host=False)
        return _train_xgboost(
            xgboost.ExtMemQuantileDMatrix(batches, enable_categorical=True), shape
        )


def _xgboost_data(frame: Any, strings: list[int], shape: Shape) -> dict[str, Any]:
    features = frame.drop(shape.target)
    kinds = ["c" if index in strings else "q" for index in range(features.width)]
    return {
        "data": _matrix(features),
        "label": frame[shape.target].to_numpy(),
        "feature_types": kinds,
    }


def _train_xgboost(matrix: Any, shape: Shape) -> Any:
    import xgboost

    parameters: dict[str, Any] = {
        "binary": {"objective": "binary:logistic"},
        "multiclass": {"objective": "multi:softprob", "num_class": _CLASSES},
        "regression": {"objective": "reg:squarederror"},
    }
    growth = {"max_depth": shape.depth, "eta": _learning_rate(shape)}
    return xgboost.train(parameters[shape.task] | growth, matrix, shape.trees)


def score_xgboost(model: Any, path: Path, shape: Shape) -> Any:
    return model.inplace_predict(_matrix(_held_out(path, shape)))


def fit_scikit_learn(path: Path, shape: Shape) -> Any:
    """Strings are codes, as one-hot columns would be slower. Only boosting takes them as sets."""
    from sklearn import ensemble, tree

    lazy, strings = _encoded(path, shape)
    frame = lazy.collect()
    role = "Regressor" if shape.task == "regression" else "Classifier"
    criterion = "squared_error" if shape.task == "regression" else "entropy"
    if shape.model == "GradientBoosting":
        model = getattr(ensemble, "HistGradientBoosting" + role)(
            max_iter=shape.trees,
            max_leaf_nodes=None,
            categorical_features=strings,
            early_stopping=False,
        )
    elif shape.model == "RandomForest":
        model = getattr(ensemble, shape.model + role)(shape.trees, criterion=criterion, n_jobs=-1)
    else:
        model = getattr(tree, shape.model + role)(criterion=criterion)
    features = _matrix(frame.drop(shape.target), "fortran")
    return model.set_params(max_depth=shape.depth).fit(features, frame[shape.target].to_numpy())


def score_scikit_learn(model: Any, path: Path, shape: Shape) -> Any:
    features = _matrix(_held_out(path, shape))
    return model.predict(features) if shape.task == "regression" else model.predict_proba(features)


def _matrix(features: Any, order: str = "c") -> Any:
    import polars as pl

    return features.cast(pl.Float32).to_numpy(order=order)
