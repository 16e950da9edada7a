"""Restates a model in terms of the columns that it is to read."""

from collections.abc import Sequence

from sqltree.model.columns import Field, Kind
from sqltree.model.importers.booleans import with_booleans
from sqltree.model.matching import spelt_as
from sqltree.model.model import Model


def adapt_to_columns(model: Model, fields: Sequence[Field]) -> Model:
    """The model with its names spelt as the columns' and, if it is imported, their booleans."""
    model = spelt_as(model, [field.name for field in fields])
    if not model.imported_from:
        return model
    return with_booleans(model, {field.name for field in fields if field.kind is Kind.BOOLEAN})
