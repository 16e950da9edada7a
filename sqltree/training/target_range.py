"""The targets that a loss is defined for, and how a fit or an evaluation refuses others."""

from enum import Enum

from sqltree.errors import InputError
from sqltree.expr.algebra import Algebra, T


class TargetRange(Enum):
    """Each member's value is the words for a target outside the range, and for one inside."""

    NOT_NEGATIVE = ("negative", "zero or more")
    POSITIVE = ("zero or negative", "above zero")

    def holds(self, target: float) -> bool:
        return target > 0 if self is TargetRange.POSITIVE else target >= 0

    def excludes(self, a: Algebra[T], target: T) -> T:
        """The condition that a target is outside the range."""
        zero = a.constant(0.0)
        return target <= zero if self is TargetRange.POSITIVE else target < zero

    def error(self, target: str, loss: str, outside: int, rows: int, example: float) -> InputError:
        """`target` and `loss` are how the message refers to them."""
        found, needed = self.value
        has_only_zeros = self is TargetRange.POSITIVE and example == 0
        other = "loss 'tweedie', which takes zeros" if has_only_zeros else "'squared_error'"
        return InputError(
            f"{target} is {found} in {outside:,} of {rows:,} rows, such as {example:g}, but {loss} "
            f"needs values that are {needed}; drop those rows, or fit with {other}"
        )


def exposure_error(name: str, outside: int, rows: int, example: float | None = None) -> InputError:
    such_as = f", such as {example:g}" if example else ""
    return InputError(
        f"exposure {name!r} is missing, zero, negative or infinite in {outside:,} of {rows:,} "
        f"rows{such_as}; drop those rows, or give them a sample_weight of zero"
    )
