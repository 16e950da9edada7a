"""Defines keys: the uniform form in which every engine shows a column to the training code.

A key sorts as its value does, and is NULL where the value is missing.

| Kind            | Key                                                    |
|-----------------|--------------------------------------------------------|
| float           | a double; NaN is NULL and -0.0 is 0.0                  |
| string          | the text, compared by its bytes                        |
| boolean         | 0 or 1                                                 |
| date            | days since 1970-01-01                                  |
| every other one | an integer count of units of `10 ** -field.scale`      |

Integer keys have 64 bits, or 128 if the field is wide. The key columns are named by `key_name`,
`TARGET`, `WEIGHT` and so on, so that no user's name travels past the first projection.

An engine computes the keys of the source's columns. A derived feature's key is a formula over them.
"""

import dataclasses
import math
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal

from sqltree.errors import InputError
from sqltree.expr.algebra import Algebra, Key, T
from sqltree.expr.relation import RowAlgebra
from sqltree.model.columns import DOUBLE_DIGITS, Derivation, Field, Kind, Pair, Part, Value
from sqltree.model.date_parts import infinity_of, part_of_hours
from sqltree.model.model import Model

TARGET = "y"
WEIGHT = "w"
HELD_OUT = "held_out"
EXPOSURE = "exposure"

_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896  # 0001-01-01 and 9999-12-31
_NANOSECONDS_PER_DAY = 86_400 * 10**9


@dataclass(frozen=True)
class Problem:
    """The columns of a source that a fit reads. All are of a usable kind."""

    features: tuple[Field, ...]
    """The columns, and then one for each of the `derived` features."""
    categorical: frozenset[str]
    """Names of the features that are categories; all strings are among them."""
    target: Field
    weight: Field | None = None
    target_is_named: bool = True
    """False if the caller gave an array, in which a missing value is an error."""
    derived: tuple[Derivation, ...] = ()
    orders: Mapping[str, tuple[Value, ...]] = dataclasses.field(default_factory=dict)
    """The declared values, from the lowest, of each categorical feature that is ordinal."""
    directions: Mapping[str, int] = dataclasses.field(default_factory=dict)
    """1 for each feature with which the prediction may only rise, and -1 if it may only fall."""
    held_out: Field | None = None
    """If the source includes a validation table: a column with 1.0 in its rows, and else 0.0."""
    set_aside: Field | None = None
    """Such a column for a held-out part of the training data, which still shapes the bins."""
    exposure: Field | None = None
    init_model: Model | None = None
    """A boosted model that the fit continues."""
    initial_scores: tuple[Field, ...] = ()
    """The columns that hold its scores."""

    @property
    def carried(self) -> dict[str, Field]:
        """The key columns that are staged as they are, for boosting to read."""
        fields = {HELD_OUT: self.held_out or self.set_aside, EXPOSURE: self.exposure}
        fields |= {initial_name(index): field for index, field in enumerate(self.initial_scores)}
        return {name: field for name, field in fields.items() if field}

    @property
    def row_fields(self) -> dict[str, Field]:
        """The source's column behind each key column that is not a feature."""
        fields = {TARGET: self.target}
        if self.weight:
            fields[WEIGHT] = self.weight
        return fields | self.carried

    @property
    def columns(self) -> tuple[Field, ...]:
        """The features that are not derived."""
        return self.features[: len(self.features) - len(self.derived)]

    def with_fields(self, fields: Mapping[str, Field]) -> "Problem":
        """The same problem in a copy of the source, which may store these columns otherwise."""

        def find(field: Field | None) -> Field | None:
            return field and fields.get(field.name, field)

        return dataclasses.replace(
            self,
            features=tuple(fields.get(field.name, field) for field in self.features),
            target=fields.get(self.target.name, self.target),
            weight=find(self.weight),
            held_out=find(self.held_out),
            set_aside=find(self.set_aside),
            exposure=find(self.exposure),
        )


def initial_name(score: int) -> str:
    return f"initial{score}"


def key_name(feature: int) -> str:
    return f"x{feature}"


def key_fields(problem: Problem) -> dict[str, Field]:
    """The source's column behind each key column. Derived features have none."""
    fields = {key_name(index): field for index, field in enumerate(problem.columns)}
    return fields | problem.row_fields


def source_keys(problem: Problem, names: Iterable[str]) -> list[str]:
    """The source columns' keys that are needed to compute the key columns `names`."""
    derived = derived_by_key(problem)
    needed: list[str] = []
    for name in names:
        if name in derived:
            needed += map(key_name, derived[name].columns)
        else:
            needed.append(name)
    return list(dict.fromkeys(needed))


def key_terms(a: RowAlgebra[T], problem: Problem, names: Iterable[str]) -> dict[str, T]:
    """The key columns `names`, as terms over a table of their `source_keys`."""
    terms = {name: a.column(name) for name in names}
    for name, derivation in derived_by_key(problem).items():
        if name in terms:
            columns = [(a.column(key_name(at)), problem.features[at]) for at in derivation.columns]
            terms[name] = derived_key(a, derivation, columns)
    return terms


def derived_key(a: RowAlgebra[T], derivation: Derivation, columns: Iterable[tuple[T, Field]]) -> T:
    """A derived feature's key, from the key and the field of each of its columns."""
    if isinstance(derivation, Pair):
        return pair_key(a, derivation, columns)
    [(key, field)] = columns
    return _date_part_key(a, derivation.part, key, field)


def pair_key(a: RowAlgebra[T], pair: Pair, sides: Iterable[tuple[T, Field]]) -> T:
    """A pair's key, from each side's key and field. No side is -0.0, so neither is the result."""
    return a.unless_nan(pair.combine(*(_nearest_double(a, key, field) for key, field in sides)))


def derived_by_key(problem: Problem) -> dict[str, Derivation]:
    numbered = enumerate(problem.derived, start=len(problem.columns))
    return {key_name(index): derivation for index, derivation in numbered}


def _date_part_key(a: RowAlgebra[T], part: Part, key: T, field: Field) -> T:
    if field.kind is Kind.DATE:
        hours = a.whole(key) * a.constant(24)
    else:
        hours = _floor_quotient(a, key, 3_600 * 10**field.scale)
    infinity = infinity_of(field.usable_kind)
    is_finite = (key > a.constant(-infinity)) & (key < a.constant(infinity))
    return a.only_if(is_finite, part_of_hours(a, part, hours))


def _floor_quotient(a: RowAlgebra[T], whole: T, divisor: int) -> T:
    """Engines disagree on the quotient of a negative number, so it is mirrored first."""
    last = a.constant(-1)
    mirrored = last - a.quotient(last - whole, divisor)
    return a.where(whole > last, a.quotient(whole, divisor), mirrored)


def _nearest_double(a: RowAlgebra[T], key: T, field: Field) -> T:
    """Unlike `as_double`, it never rounds twice, so records and exported SQL can agree with it."""
    if field.scale and field.digits > DOUBLE_DIGITS:
        return a.parsed(key, -field.scale)
    return as_double(a, key, field)


def as_double(a: Algebra[T], key: T, field: Field) -> T:
    """A numeric key as a double. Engines' own casts of a decimal differ in the last bit."""
    if field.kind is Kind.FLOAT:
        return key
    unscaled = a.real(key, wide=field.is_wide)
    return unscaled / a.constant(float(10**field.scale)) if field.scale else unscaled


def nanoseconds_per_key(field: Field) -> int:
    """The unit of a time or timestamp key, and 1 for any other kind."""
    return int(10 ** (9 - field.scale)) if field.kind and field.kind.has_clock else 1


def value_of(key: Key, field: Field) -> Value:
    """The value that a key stands for, in the form that a model holds."""
    match field.kind:
        case Kind.FLOAT | Kind.STRING:
            return key
        case Kind.BOOLEAN:
            return bool(key)
        case Kind.DECIMAL:
            digits, scale = int(key), field.scale
            while scale and digits % 10 == 0:
                digits, scale = digits // 10, scale - 1
            return Decimal(f"{digits}e-{scale}")
        case _:
            return int(key) * nanoseconds_per_key(field)


def threshold_between(left: Key, right: Key, field: Field) -> Value:
    """A threshold of the column's own kind that separates two neighbouring keys."""
    if field.kind is Kind.FLOAT:
        return _double_between(float(left), float(right))
    if field.kind is Kind.DATE:
        day = (int(left) + int(right)) // 2
        return _clamp_to_calendar(day, int(left), int(right), field, units_per_day=1)
    if field.kind and field.kind.has_clock:
        low, high = (int(key) * nanoseconds_per_key(field) for key in (left, right))
        # The threshold is as round as its two neighbours: whole seconds if both are, and so on.
        unit = next(unit for unit in (10**9, 10**6, 10**3, 1) if low % unit == high % unit == 0)
        return _clamp_to_calendar(
            (low + high) // (2 * unit) * unit, low, high, field, _NANOSECONDS_PER_DAY
        )
    return value_of((int(left) + int(right)) // 2, field)


def _double_between(left: float, right: float) -> float:
    """A finite threshold from `left` up to but not `right`. Adding 0.0 turns -0.0 into 0.0."""
    if math.isinf(left):
        return 0.0 if math.isinf(right) else math.nextafter(right, -math.inf) + 0.0
    if math.isinf(right):
        return left
    may_overflow = max(-left, right) > sys.float_info.max / 2
    middle = left / 2 + right / 2 if may_overflow else (left + right) / 2
    return middle + 0.0 if middle < right else left


def _clamp_to_calendar(middle: int, low: int, high: int, field: Field, units_per_day: int) -> int:
    """Keep a threshold within the years that SQL can write, even beside an infinite date."""
    tick = 1 if units_per_day == 1 else 1000  # a day or a microsecond: the finest that SQL writes
    last = (_LAST_DAY + 1) * units_per_day - tick
    threshold = min(max(middle, _FIRST_DAY * units_per_day), last)
    if not low <= threshold < high:
        raise InputError(
            f"column {field.name!r} has to be split outside the years 1 to 9999, which SQL "
            "cannot spell; make such values missing, or exclude the column"
        )
    return threshold
