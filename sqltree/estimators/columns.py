"""Chooses the target, the weights and the features among a source's columns, and checks them."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from sqltree.errors import InputError, listing, warn
from sqltree.matching.adapting import adapt_to_columns
from sqltree.matching.columns import ColumnsByName, Roles, is_numeric
from sqltree.model.columns import Field, Kind
from sqltree.model.model import Model
from sqltree.parameters.catalog import PARAMETERS
from sqltree.parameters.limits import MAX_FEATURES
from sqltree.training.keys import Problem

if TYPE_CHECKING:
    from sqltree.sources import Source

_USABLE = "numbers, booleans, strings, dates, times or timestamps"


@dataclass(frozen=True)
class ColumnChoice:
    """The parameters that choose features."""

    features: tuple[str, ...] | None
    exclude: tuple[str, ...]
    categorical: tuple[str, ...]
    paired: tuple[str, ...] = ()
    """The columns that `pair_features` names."""
    exposure: str | None = None
    groups: str | None = None
    """The column by which rows are held out. It is a feature only if `features` names it."""
    init_model: Model | None = None
    """A model that the fit continues. Its columns stay categories, or numbers."""

    @classmethod
    def parse(cls, features: object, exclude: object, categorical_features: object) -> Self:
        """Check all that can be checked without the data."""
        chosen = PARAMETERS["features"].check(features)
        if chosen == ():
            raise InputError("features is empty; name at least one column, or pass None for all")
        categorical = PARAMETERS["categorical_features"].check(categorical_features)
        return cls(chosen, PARAMETERS["exclude"].check(exclude) or (), categorical or ())

    def wanted(self, *roles: object) -> set[str]:
        """The columns asked for by name, given the arguments for the target and the weights."""
        named = (role for role in (*roles, self.exposure, self.groups) if isinstance(role, str))
        return {*named, *(self.features or ()), *self.categorical}

    def open(self, data: object, *roles: object) -> "Source":
        """Open training data. A CSV file with too many features is refused by its header."""
        from sqltree.sources import open_source

        taken = (*self.exclude, *roles, self.exposure, self.groups)
        others = {name.casefold() for name in taken if isinstance(name, str)}

        def check_width(names: Sequence[str]) -> None:
            _check_limit(sum(name.casefold() not in others for name in self.features or names))

        wanted = self.wanted(*roles)
        return open_source(data, wanted, check_width=check_width, init_model=self.init_model)

    def spelt_by(self, match: Callable[[str], str]) -> Self:
        """The same choice, with each name in the letter case that the data has."""

        def respell(names: Sequence[str]) -> tuple[str, ...]:
            return tuple(dict.fromkeys(map(match, names)))

        return type(self)(
            features=None if self.features is None else respell(self.features),
            exclude=respell(self.exclude),
            categorical=respell(self.categorical),
            paired=respell(self.paired),
            exposure=self.exposure and match(self.exposure),
            groups=self.groups and match(self.groups),
            init_model=self.init_model,
        )

    def problem(
        self,
        fields: Sequence[Field],
        roles: Roles,
        declared: Collection[str],
        *,
        is_classifier: bool,
    ) -> Problem:
        """What to fit. The `declared` columns are categorical by the data's own account."""
        columns = ColumnsByName(fields)
        target = _check_target(columns.find(roles.target, "target"), roles, is_classifier)
        weight = None if roles.weight is None else _find_weight(columns, roles)
        exposure = (
            None if self.exposure is None else self._find_exposure(columns, self.exposure, roles)
        )
        for name in self.exclude:
            columns.get(name, "excluded column")
        if self.features is None:
            features = _find_other_features(
                columns, {*self.exclude, roles.target, roles.weight, self.exposure, self.groups}
            )
        else:
            features = [_find_feature(columns, name, roles) for name in self.features]
            features = [field for field in features if field.name not in self.exclude]
        _check_count(features)
        categorical = self._find_categorical(columns, features)
        if self.init_model:
            declared = _inherit_categorical(self.init_model, fields, declared)
        # A column that is named in a pair is meant as a number, whatever the data says of it.
        categorical |= {field.name for field in features if field.name in declared} - {*self.paired}
        typed = tuple(_give_type(field) for field in features)
        return Problem(typed, categorical, target, weight, roles.target_is_named, exposure=exposure)

    def _find_exposure(self, columns: ColumnsByName, name: str, roles: Roles) -> Field:
        field = columns.find(name, "exposure")
        if field.name in (roles.target, roles.weight):
            role = "the target" if field.name == roles.target else "sample_weight"
            raise InputError(f"exposure {name!r} is also {role}; a column can be only one of them")
        if field.name in set(self.features or ()) - set(self.exclude):
            raise InputError(
                f"{name!r} is the exposure, so it cannot be a feature; remove it from features"
            )
        if not (field.kind and field.kind.is_number):
            raise InputError(
                f"exposure {name!r} is of type {field.type_name}; it must hold numbers"
            )
        return field

    def _find_categorical(
        self, columns: ColumnsByName, features: Sequence[Field]
    ) -> frozenset[str]:
        names = {field.name for field in features}
        for name in self.categorical:
            _check_usable(columns.find(name, "categorical feature"), "categorical feature")
            if name not in names:
                raise InputError(
                    f"categorical_features names {name!r}, which is not among the features; "
                    f"choose from {listing(field.name for field in features)}"
                )
        strings = (field.name for field in features if field.kind is Kind.STRING)
        return frozenset({*self.categorical, *strings})


def _inherit_categorical(
    model: Model, fields: Sequence[Field], declared: Collection[str]
) -> set[str]:
    """For the columns that the model splits, its own account replaces the data's."""
    model = adapt_to_columns(model, fields)
    used = [model.features[index] for index in model.used_columns]
    others = set(declared) - {feature.name for feature in used}
    return others | {feature.name for feature in used if feature.categorical}


def _check_target(field: Field, roles: Roles, is_classifier: bool) -> Field:
    subject = f"target {field.name!r}" if roles.target_is_named else "y"
    if field.is_untyped:
        raise InputError(f"{subject} has no values: there are no rows, or it is missing in all")
    if field.kind is None:
        raise InputError(f"{subject} is of type {field.type_name}; it must hold {_USABLE}")
    if not (is_classifier or is_numeric(field)):
        raise InputError(
            f"{subject} is of type {field.type_name}, but a regression needs a numeric target; "
            f"to predict labels, use a classifier"
        )
    return field


def _find_weight(columns: ColumnsByName, roles: Roles) -> Field:
    field = columns.find(str(roles.weight), "sample_weight")
    if field.name == roles.target:
        raise InputError(f"sample_weight {field.name!r} is the target; name another column")
    if field.is_untyped:
        raise InputError("sample_weight is missing in every row; weights must be numbers")
    if not is_numeric(field):
        raise InputError(f"sample_weight is of type {field.type_name}; weights must be numbers")
    return field


def _find_feature(columns: ColumnsByName, name: str, roles: Roles) -> Field:
    field = columns.find(name, "feature")
    if name in (roles.target, roles.weight):
        role = "the target" if name == roles.target else "sample_weight"
        raise InputError(f"{name!r} is {role}, so it cannot be a feature; remove it from features")
    _check_usable(field, "feature")
    return field


def _find_other_features(columns: ColumnsByName, taken: set[str | None]) -> list[Field]:
    fields = [field for field in columns.fields if field.name not in taken]
    skipped = [f"{each.name!r} ({_why_unusable(each)})" for each in fields if _why_unusable(each)]
    if skipped:
        warn(f"skipped columns that a tree cannot use: {', '.join(skipped)}")
    return [columns.find(field.name, "feature") for field in fields if not _why_unusable(field)]


def _why_unusable(field: Field) -> str | None:
    if not field.name:
        return "no name"
    return f"type {field.type_name}" if field.kind is None and not field.is_untyped else None


def _check_usable(field: Field, role: str) -> None:
    why = _why_unusable(field)
    if why:
        raise InputError(
            f"{role} {field.name!r} cannot be used: it has {why}; "
            f"a feature is a named column of {_USABLE}"
        )


def _check_count(features: Sequence[Field]) -> None:
    if not features:
        raise InputError(
            f"no features are left: besides the target, a fit needs a column of {_USABLE}"
        )
    _check_limit(len(features))


def _check_limit(features: int) -> None:
    if features > MAX_FEATURES:
        raise InputError(
            f"there are {features:,} features, and the limit is {MAX_FEATURES:,}; "
            f"choose some with features or exclude"
        )


def _give_type(field: Field) -> Field:
    """An all-NULL column must give the same model whether or not its source calls it a float."""
    return Field(field.name, Kind.FLOAT, "null") if field.is_untyped else field
