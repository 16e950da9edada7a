"""An estimator's parameters as a model file holds them, and back."""

from collections.abc import Container, Mapping
from dataclasses import fields
from typing import Any

from sqltree.errors import InputError, listing
from sqltree.model.columns import Kind
from sqltree.model.model import Model, Target
from sqltree.model.values import from_text, to_python, to_text
from sqltree.training.settings import Settings


def stored_parameters(
    settings: Settings, target: Target, taken: Container[str]
) -> dict[str, object]:
    """Those that the estimator has `taken`, as JSON that does not depend on how they were spelt."""
    parameters = {f.name: getattr(settings, f.name) for f in fields(settings) if f.name in taken}
    if isinstance(settings.class_weight, Mapping):
        parameters["class_weight"] = _weights_by_text(settings.class_weight, target)
    return parameters


def restored_parameters(model: Model, settings: type[Settings]) -> dict[str, Any]:
    """The arguments with which an estimator would fit this model again."""
    parameters = dict(model.parameters)
    if unknown := sorted(parameters.keys() - {field.name for field in fields(settings)}):
        raise InputError(f"it has unknown parameters: {listing(unknown)}")
    if isinstance(weights := parameters.get("class_weight"), Mapping):
        kind = model.target.kind
        parameters["class_weight"] = {
            to_python(from_text(label, kind), kind): weight for label, weight in weights.items()
        }
    parameters["features"] = [feature.name for feature in model.columns]
    parameters["categorical_features"] = [
        feature.name
        for feature in model.columns
        if feature.categorical and feature.kind is not Kind.STRING
    ] or None
    return parameters


def _weights_by_text(weights: Mapping[Any, float], target: Target) -> dict[str, float]:
    """The weight of every class, under its label as text: JSON has no other kind of key."""
    return {
        to_text(label, target.kind): weights.get(to_python(label, target.kind), 1.0)
        for label in target.classes
    }
