"""Matching a model's features to the columns of a source, by name and by kind."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from sqltree.errors import InputError, suggest, warn
from sqltree.model.columns import Feature, Field, Kind
from sqltree.model.model import Library, Model

MIN_EMPTY_ROWS = 2
"""A missing value in a single row is ordinary, and no sign of an empty column."""


def name_matcher(
    names: Iterable[str], fold: Callable[[str], str] = str.casefold
) -> Callable[[str], str]:
    """A function that spells a name as the one column among `names` that it can mean.

    The exact name comes first, and then one in another letter case. If none or several fit, the
    name comes back as it was, for the caller to refuse.
    """
    spellings: dict[str, set[str]] = {}
    for name in names:
        spellings.setdefault(fold(name), set()).add(name)
    unique = {folded: found.pop() for folded, found in spellings.items() if len(found) == 1}
    return lambda name: unique.get(fold(name), name)


def feature_matcher(model: Model, names: Iterable[str]) -> Callable[[str], str]:
    """A `name_matcher` for a model's features. LightGBM has made their spaces underscores."""
    if model.imported_from is Library.LIGHTGBM:
        return name_matcher(names, lambda name: name.casefold().replace(" ", "_"))
    return name_matcher(names)


def spelt_as(model: Model, names: Iterable[str]) -> Model:
    """The model with its columns named in the letter case that `names` has them."""
    match = feature_matcher(model, names)
    if all(match(feature.name) == feature.name for feature in model.inputs):
        return model
    features = (f if f.derivation else replace(f, name=match(f.name)) for f in model.features)
    return replace(model, features=tuple(features))


def trained_kinds(model: Model | None, names: Iterable[str]) -> dict[str, Kind]:
    """The kind that each of these columns had in training, if the model knows the column."""
    if model is None:
        return {}
    kinds = {model.target.name: model.target.kind} if model.target.name else {}
    kinds |= {feature.name: feature.kind for feature in model.inputs}
    match = feature_matcher(model, kinds)
    return {name: kinds[match(name)] for name in names if match(name) in kinds}


def never_missing(model: Model) -> list[str]:
    """The columns that the model tests, and in which its trees show no missing training value."""
    if model.imported_from:  # other libraries leave no such sign
        return []
    seen = {model.credited_feature(at) for tree in model.trees for at in tree.features_seen_missing}
    return [model.features[index].name for index in model.used_columns if index not in seen]


def warn_of_no_values(name: str, place: str) -> None:
    """Say that one of the `never_missing` columns is missing in every row of `place`."""
    warn(
        f"column {name!r} is missing in every row of {place}, and the model shows no sign of "
        "missing values there in training; the predictions may be far off"
    )


def check_fields(
    model: Model,
    fields: Iterable[Field],
    is_all_missing: Callable[[Field], bool] = lambda field: False,
) -> dict[int, Field]:
    """The field of each column that the model uses, by its index among the features.

    A column with no values fits any kind, whatever type its source gave it, and comes back as
    untyped. `is_all_missing` may read the data: it is asked only about a column that does not fit.
    """
    by_name = {field.name: field for field in fields}
    matched = {}
    for index in model.used_columns:
        feature = model.features[index]
        if feature.name not in by_name:
            raise InputError(absence(feature, by_name))
        field = by_name[feature.name]
        if field.is_untyped or is_compatible(feature.kind, field.kind):
            matched[index] = field
        elif is_all_missing(field):
            matched[index] = Field(field.name, None, "null")
        else:
            raise InputError(mismatch(feature, f"of type {field.type_name}"))
    return matched


def is_compatible(trained: Kind, found: Kind | None) -> bool:
    """Whether a column of kind `found` can be scored. Any number stands for any other."""
    return found is trained or (found is not None and found.is_number and trained.is_number)


def absence(feature: Feature, names: Iterable[object]) -> str:
    """The message for a feature that is not among `names`."""
    present = list(names)
    advice = suggest(feature.name, present) if present else "there are no columns"
    return f"the model needs column {feature.name!r}, which is absent; {advice}"


def mismatch(feature: Feature, found: str) -> str:
    """The message for a feature that is there, but is `found`."""
    wanted = "a number" if feature.kind.is_number else f"a {feature.kind}"
    return (
        f"column {feature.name!r} is {found}, but the model was trained on "
        f"{feature.kind} values; convert it to {wanted}"
    )
