"""A row's reasons: the columns that raise its score most, as `predict_to` and `to_sql` add them."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from sqltree.errors import InputError
from sqltree.model.classes import check_class_is_clear, named_class
from sqltree.model.model import Model
from sqltree.parameters.values import is_whole


class ContributionMethod(StrEnum):
    """How a score is shared out among the columns."""

    SHAP = "shap"
    PATH = "path"


@dataclass(frozen=True)
class Reasons:
    count: int
    label: int | None
    """The index of their class. By default the second of two, and of more the predicted one."""

    @classmethod
    def parse(cls, model: Model, count: object, label: object) -> Self | None:
        """From a call's `reasons` and `label`. None if it asks for no reason."""
        most = max(len(model.columns), 100)
        if not is_whole(count) or not 0 <= int(count) <= most:
            raise InputError(f"reasons must be a whole number from 0 to {most:,}; got {count!r}")
        if not count:
            return None
        check_class_is_clear(model, label, "reasons")
        return cls(int(count), named_class(model, label))

    @property
    def names(self) -> list[str]:
        """Of the columns that hold them: each reason, and then its contribution."""
        ranks = range(1, self.count + 1)
        return [f"{noun}_{rank}" for rank in ranks for noun in ("reason", "contribution")]
