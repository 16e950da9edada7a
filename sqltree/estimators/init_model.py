"""The argument `init_model`: which models a fit can continue, and their scores for its rows."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from sqltree.analysis.folds.fitter import Fitter
from sqltree.errors import InputError
from sqltree.estimators.state import EstimatorState
from sqltree.expr.names import unused_name
from sqltree.matching.adapting import adapt_to_columns
from sqltree.matching.rows import MatchedRows, match_rows
from sqltree.model.columns import Kind
from sqltree.model.model import ESTIMATOR_NAMES, Method, Model, Task
from sqltree.model.outputs import Output, score_outputs
from sqltree.parameters.catalog import PARAMETERS
from sqltree.parameters.settings import Settings
from sqltree.sources import Source
from sqltree.sources.parquet import open_parquet
from sqltree.storage.file_sets import find_files
from sqltree.storage.model_files import load_model
from sqltree.training.keys import Problem, key_fields


def open_init_model(given: object, task: Task) -> Model:
    if isinstance(given, EstimatorState):
        model = given._fitted
    elif isinstance(given, str | os.PathLike):
        model = load_model(given)
    else:
        raise InputError(
            "init_model must be a fitted sqltree estimator or its file, not a "
            f"{type(given).__name__}; import another library's with from_lightgbm, from_xgboost or "
            "from_sklearn"
        )
    wanted = ESTIMATOR_NAMES[Method.BOOSTING, task]
    if model.estimator != wanted:
        raise InputError(f"init_model is a {model.estimator}, and only a {wanted} can be continued")
    if model.is_calibrated:
        raise InputError("init_model is calibrated; continue the original, and then calibrate")
    for feature in (model.features[index] for index in model.used_columns):
        if feature.missing_range:
            raise InputError(
                f"init_model counts a number as missing in column {feature.name!r}, which a fit "
                "cannot do; train it again without zero_as_missing or missing"
            )
    return model


def inherit_class(settings: Settings, model: Model) -> Settings:
    """The model's class of interest stays, unless the fit names one."""
    saved = model.parameters.get("pos_label")
    if saved is None or settings.pos_label is not None:
        return settings
    return replace(settings, pos_label=PARAMETERS["pos_label"].from_json(saved, model.target))


@contextmanager
def with_initial_scores(
    estimator: Fitter, source: Source, problem: Problem, model: Model | None
) -> Iterator[tuple[Source, Problem]]:
    """The fit's columns with any model's scores beside them, and the problem that reads those."""
    if model is None:
        yield source, problem
        return
    model = adapt_to_columns(model, source.fields)
    rows = match_rows(source, model)
    _check_columns(model, problem)
    names = list(dict.fromkeys(field.name for field in key_fields(problem).values()))
    untyped = {field.name for field in source.fields if field.is_untyped}
    prefix = unused_name("score", names, as_prefix=True)
    outputs = {f"{prefix}{output.index}": output for output in score_outputs(model)}
    with ExitStack() as stack:
        if source.is_in_server:
            scored = _score_in_server(estimator, rows, names, outputs)
        else:
            directory = Path(stack.enter_context(estimator._resources().scratch_directory()))
            scored = _score_to_file(estimator, rows, names, outputs, directory / "scored.parquet")
        fields = {field.name: field for field in scored.fields if field.name not in untyped}
        problem = problem.with_fields(fields)
        initial = tuple(fields[name] for name in outputs)
        yield scored, replace(problem, init_model=model, initial_scores=initial)


def _check_columns(model: Model, problem: Problem) -> None:
    exposure = None if model.exposure is None else model.features[model.exposure].name
    if exposure != (problem.exposure and problem.exposure.name):
        raise InputError(f"init_model has exposure={exposure!r}; give this fit the same")
    columns = {field.name: field for field in problem.columns}
    for feature in (model.features[i] for i in model.used_columns if i != model.exposure):
        if feature.name not in columns:
            raise InputError(
                f"init_model splits column {feature.name!r}, so that must be a feature of this fit"
            )
        was_categorical = feature.categorical or feature.kind is Kind.STRING
        is_categorical = feature.name in problem.categorical
        if was_categorical != is_categorical and not columns[feature.name].is_untyped:
            raise InputError(
                f"column {feature.name!r} is categorical in only one of init_model and this fit; "
                "change categorical_features, or the column's type"
            )


def _score_to_file(
    estimator: Fitter,
    rows: MatchedRows,
    names: Sequence[str],
    outputs: Mapping[str, Output],
    path: Path,
) -> Source:
    """A column with no type is not written, and is added back."""
    source = rows.source
    typed = [name for name in names if not pa.types.is_null(source.schema.field(name).type)]
    with estimator._engine(source) as engine:
        engine.write_predictions(rows, path, typed, outputs)
    files = open_parquet(find_files([path]))
    types = {field.name: field.type for field in files.schema}
    schema = pa.schema((name, types.get(name, pa.null())) for name in [*names, *outputs])
    return replace(files, schema=schema, owner=source.owner, declared=source.declared)


def _score_in_server(
    estimator: Fitter, rows: MatchedRows, names: Sequence[str], outputs: Mapping[str, Output]
) -> Source:
    """A query, which the fit's first statement runs."""
    from sqltree.engines.server.engine import open_server
    from sqltree.sources.servers.table import as_server_table

    with open_server(estimator._resources(), rows.source) as engine:
        sql = engine.select_predictions(rows, names, outputs)
    return as_server_table(rows.source).derive(sql, [*names, *outputs])
