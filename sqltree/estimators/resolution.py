"""Settles the parameters that name columns or labels, once the training data is open."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from sqltree.errors import InputError
from sqltree.estimators.date_parts import with_date_parts
from sqltree.estimators.inputs import TrainingData
from sqltree.estimators.monotonic import with_directions
from sqltree.estimators.ordinals import saved_orders, with_orders
from sqltree.estimators.pairs import with_pairs
from sqltree.model.columns import Kind
from sqltree.model.matching import name_matcher
from sqltree.model.model import Model, Task
from sqltree.model.values import from_label, to_python
from sqltree.parameters.catalog import PARAMETERS
from sqltree.parameters.settings import EnsembleSettings, Settings
from sqltree.training.keys import Problem


def resolve(settings: Settings, data: TrainingData, task: Task) -> tuple[Settings, Problem]:
    """Return the settings as training reads them and a model file holds them, and the problem.

    Names take the letter case that the data has, so that one table gives one model.
    """
    pairs = _match_pairs(settings.pair_features, data.source.schema.names)
    date_parts = _match_dates(settings.date_parts, data.source.schema.names)
    problem = data.problem(is_classifier=task is Task.CLASSIFICATION)
    problem = with_orders(problem, settings.ordinal_features, data)
    directions = settings.monotonic_cst
    if directions is None and data.choice.init_model:
        directions = _inherit_directions(data.choice.init_model, problem)
    problem = with_directions(problem, directions)
    resolved: dict[str, Any] = {
        "pair_features": pairs,
        "date_parts": date_parts,
        "ordinal_features": saved_orders(problem),
        "monotonic_cst": dict(problem.directions) or None,
    }
    if isinstance(settings.class_weight, Mapping):
        kind = problem.target.usable_kind
        resolved["class_weight"] = {
            _to_class(label, kind): weight for label, weight in settings.class_weight.items()
        }
    if problem.exposure:
        resolved["exposure"] = problem.exposure.name
    is_ensemble = isinstance(settings, EnsembleSettings)
    problem = with_date_parts(with_pairs(problem, pairs), date_parts, is_ensemble=is_ensemble)
    return replace(settings, **resolved), problem


def _inherit_directions(model: Model, problem: Problem) -> Mapping[str, int] | None:
    """A continued model's monotonic constraints, on the columns that are still features."""
    saved = model.parameters.get("monotonic_cst")
    if not isinstance(saved, Mapping):
        return None
    features = {field.name.casefold() for field in problem.features}
    return {name: sign for name, sign in saved.items() if name.casefold() in features} or None


def _match_dates(dates: bool | str | Sequence[str], names: Sequence[str]) -> Any:
    if isinstance(dates, bool | str):
        return dates
    return list(dict.fromkeys(map(name_matcher(names), dates)))


def _match_pairs(pairs: str | Sequence[Sequence[str]] | None, names: Sequence[str]) -> Any:
    if pairs is None or isinstance(pairs, str):
        return pairs
    match = name_matcher(names)
    matched = [(match(left), operator, match(right)) for left, operator, right in pairs]
    # Names that differed only in their case are now equal, so a pair may be a repeat.
    return PARAMETERS["pair_features"].check(matched)


def _to_class(label: object, kind: Kind) -> object:
    """A date or time in the one type that training knows a class by. NumPy's hash differently."""
    if kind.has_clock or kind is Kind.DATE:
        with suppress(InputError):  # training reports it, with the classes
            return to_python(from_label(label, kind), kind)
    return label
