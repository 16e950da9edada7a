"""Opens the rows that a fitted model is to score or to be evaluated on.

Where scikit-learn has a set phrase for a mistake, the message contains it: callers match on those.
"""

from collections.abc import Collection, Mapping

from sqltree.errors import InputError, listing
from sqltree.matching.adapting import adapt_to_columns
from sqltree.matching.arguments import with_roles
from sqltree.matching.columns import ColumnsByName, is_numeric
from sqltree.matching.empty_columns import check_empty_columns
from sqltree.matching.rows import MatchedRows, match_rows
from sqltree.matching.scales import check_scales
from sqltree.model.matching import is_compatible, name_matcher
from sqltree.model.model import Model
from sqltree.sources import Source, open_source
from sqltree.sources.memory import check_dense
from sqltree.training.counted_rows import Labels


def open_scoring_data(
    X: object,
    model: Model,
    array_width: int | None,
    wanted: Collection[str] = (),
    copied: Collection[str] = (),
) -> MatchedRows:
    """The rows, matched to the model and checked. The arguments are as in `open_unmatched`."""
    return match_rows(*open_unmatched(X, model, array_width, wanted, copied))


def open_unmatched(
    X: object,
    model: Model,
    array_width: int | None,
    wanted: Collection[str] = (),
    copied: Collection[str] = (),
) -> tuple[Source, Model]:
    """The rows, and the model with its columns in the letter case that the rows have.

    It warns, but refuses no column: rows that are scored as records are checked as records.
    `array_width` is that of the array on which the model was fitted, if it is known. `wanted` and
    `copied` are as in `open_source`.
    """
    check_dense(X)
    used = [model.features[index].name for index in model.used_columns]
    source = open_source(X, [*wanted, *used], model, copied=copied)
    source = with_names(source, model, array_width)
    model = adapt_to_columns(model, source.fields)
    # A source that is already open is a part of the training data, such as a fold.
    if isinstance(X, Source):
        return source, model
    return check_scales(check_empty_columns(source, model), model), model


def only_record(table: object, model: Model, array_width: int | None) -> Mapping[str, object]:
    """The row of a frame, table or array that has just one."""
    source, _ = open_unmatched(table, model, array_width)
    if source.rows != 1:
        raise InputError(f"expected one row, but the table has {source.rows:,}")
    usable = [field.name for field in source.fields if field.kind or field.is_untyped]
    record: Mapping[str, object] = source.read_table(usable).to_pylist()[0]
    return record


def with_names(source: Source, model: Model, array_width: int | None) -> Source:
    """Give the columns of an array the names of the model's."""
    if not source.positional:
        return source
    if len(source.fields) == array_width:
        return source
    names = [feature.name for feature in model.inputs]
    if len(source.fields) != len(names):
        raise InputError(
            f"X has {len(source.fields)} features, but {model.estimator} is expecting "
            f"{array_width or len(names)} features as input"
            + ("" if array_width else f": {listing(names)}")
        )
    if names != source.schema.names and set(names) == set(source.schema.names):
        raise InputError(
            f"the model's features are {listing(names)}, so an array's columns could be meant in "
            f"either order; pass a table with named columns"
        )
    return open_source(source.read_table(source.schema.names).rename_columns(names), model=model)


def open_evaluation_data(
    X: object,
    y: object,
    sample_weight: object,
    model: Model,
    array_width: int | None,
    others: Collection[object] = (),
) -> tuple[MatchedRows, Labels]:
    """As `open_scoring_data`, and the columns that hold the true targets and the weights."""
    if y is None:
        y = model.target.name
    if y is None:
        raise InputError(
            "y is None, and the model was fitted on an array of targets, so it knows no column; "
            "pass the name of the target column, or an array of targets"
        )
    named = [argument for argument in (y, sample_weight) if isinstance(argument, str)]
    also_named = [argument for argument in others if isinstance(argument, str)]
    source, model = open_unmatched(X, model, array_width, [*named, *also_named])

    needed = [*named, *(model.features[index].name for index in model.used_columns)]
    match = name_matcher(source.schema.names)
    source = source.without(source.declared.index - set(map(match, needed)))
    source, roles = with_roles(source, y, sample_weight, reserved=needed)
    columns = ColumnsByName(source.fields)
    weight = None if roles.weight is None else columns.get(roles.weight, "sample_weight")
    if weight and not (weight.is_untyped or is_numeric(weight)):
        raise InputError(f"sample_weight is of type {weight.type_name}; weights must be numbers")
    labels = Labels(columns.get(roles.target, "target"), weight, roles.target_is_named)
    _check_target(labels, model)
    return match_rows(source, model), labels


def _check_target(labels: Labels, model: Model) -> None:
    target, trained = labels.target, model.target.kind
    if target.is_untyped:
        raise InputError(
            f"{labels.subject} has no values: there are no rows, or it is missing in all"
        )
    if not (is_compatible(trained, target.kind) if model.is_classifier else is_numeric(target)):
        wanted = "numbers" if trained.is_number else f"{trained} labels"
        raise InputError(
            f"{labels.subject} is of type {target.type_name}, but the model predicts {wanted}; "
            "convert it, or name another column"
        )
