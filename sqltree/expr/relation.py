"""The few relational steps in which analyses and folds are written, once for every engine."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, Self, TypeAlias

from sqltree.expr.algebra import Algebra, Layer, T

ROWS = "n"
"""The column in which `Relation.grouped` counts rows."""

END_DIGITS = 18
"""How many of a text's hexadecimal digits are read at either end, to hash it."""
HEX_LETTERS, LETTER_DIGITS = "abcdef", "135790"
"""Each letter among those digits is replaced by a decimal digit, which every engine can parse."""

Aggregates: TypeAlias = Mapping[str, tuple[str, T]]
"""For each new column, "sum", "min" or "max" and its argument."""


class RowAlgebra(Algebra[T], Protocol[T]):
    """What a query engine can do besides, and the compiled loops need not.

    The last digits of `power` and `exp` vary by engine, so only a metric may use them.
    """

    def parsed(self, whole: T, exponent: int) -> T:
        """The nearest double to `whole * 10 ** exponent`, by way of its text."""

    def unless_nan(self, real: T) -> T:
        """NULL in place of NaN."""

    def only_if(self, condition: T, term: T) -> T:
        """NULL where the condition does not hold."""

    def quotient(self, whole: T, divisor: int) -> T:
        """Without the remainder. Engines disagree on it if `whole` is negative."""

    def power(self, base: T, exponent: float) -> T: ...

    def exp(self, term: T) -> T: ...

    def array(self, terms: Sequence[T]) -> T: ...

    def element(self, array: T, index: T) -> T:
        """Counting from 0."""

    def argmax(self, terms: Sequence[T]) -> T:
        """The index of the first of the greatest."""

    def text_words(self, text: T) -> Sequence[T]:
        """Three integers from the text's UTF-8 in hexadecimal: its length and both of its ends.

        An end is read as a decimal number, after `HEX_LETTERS` are replaced by `LETTER_DIGITS`.
        """


class Relation(Protocol):
    """A table inside an engine. Each step gives a new one, and only `stored` and `fetch` run."""

    @property
    def a(self) -> RowAlgebra[Any]:
        """The algebra that writes terms over its columns."""

    def with_columns(self, *layers: Layer[Any]) -> Self: ...

    def select(self, *names: str) -> Self: ...

    def filter(self, condition: Any) -> Self: ...

    def grouped(self, keys: Sequence[str], aggregates: Aggregates[Any]) -> Self:
        """A row for each combination of the keys, with the aggregates and its count as `ROWS`.

        An aggregate that is named `ROWS` replaces the count.
        """

    def unpivoted(self, kept: Sequence[str], key: str, value: str, array: Any, length: int) -> Self:
        """The `kept` columns once for each element, with its index as `key`, itself as `value`."""

    def numbered(self, name: str, partition: str, order: Sequence[str]) -> Self:
        """Count the rows of each partition from 1, in this order with NULL last."""

    def accumulated(self, partition: Sequence[str], order: str, names: Sequence[str]) -> Self:
        """Add the `running` and the `overall` sum of each named column, within its partition.

        No two rows of a partition may tie in `order`.
        """

    def joined(self, other: Self, keys: Sequence[str]) -> Self:
        """A left join with a smaller relation, in which NULL matches NULL."""

    def stored(self) -> Self:
        """The same rows, fit to be read many times even if their source is a stream."""

    def fetch(self, limit: int | None = None) -> list[dict[str, Any]]:
        """Bring the rows to Python, in no particular order."""


def running(name: str) -> str:
    """The column in which `Relation.accumulated` sums a column up to and including each row."""
    return f"running_{name}"


def overall(name: str) -> str:
    """The column in which `Relation.accumulated` sums a column over the whole partition."""
    return f"overall_{name}"


def sums(a: Algebra[T], *names: str) -> dict[str, tuple[str, T]]:
    """The aggregates that sum these columns under their own names."""
    return {name: ("sum", a.column(name)) for name in names}
