"""An imported model's features, and its splits in terms of the columns' own values."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqltree.errors import InputError, listing, suggest
from sqltree.model.columns import Feature, Kind, Value
from sqltree.model.records import is_missing, plain_value
from sqltree.model.tree import CategorySplit, MissingSplit, Split, ThresholdSplit
from sqltree.model.values import from_python, kind_of

_MAX_FEATURES = 2**20  # a damaged file may claim any number


@dataclass(frozen=True)
class Hints:
    """What the caller knows of the columns, and the library may not have recorded."""

    feature_names: Sequence[str] | None = None
    categories: Mapping[str, Sequence[object]] = field(default_factory=dict)
    """The values that a column's codes 0, 1, ... stand for."""
    booleans: Collection[str] = ()

    def names(self, recorded: Iterable[object], count: int) -> list[str]:
        """The features' names. Without any, they are x0, x1, ..., like an array's columns."""
        if not 0 < count <= _MAX_FEATURES:
            raise InputError(f"it has {count:,} features; the limit is {_MAX_FEATURES:,}")
        given = recorded if self.feature_names is None else self.feature_names
        names = list(map(str, given)) or [f"x{position}" for position in range(count)]
        if len(names) != count:
            raise InputError(f"there are {len(names):,} feature names for {count:,} features")
        if repeated := [name for name, uses in Counter(names).items() if uses > 1]:
            raise InputError(f"several features are named {repeated[0]!r}; give feature_names")
        for argument, named in (("categories", self.categories), ("booleans", self.booleans)):
            if unknown := [name for name in named if name not in names]:
                raise InputError(
                    f"{argument} names {unknown[0]!r}, which is not among the features; "
                    + suggest(unknown[0], names)
                )
        return names


class Column:
    """One input of the library: a number, a category's code, or the value that a code stands for.

    The library's tests are on numbers or codes. Where the codes have values, a test is run on each
    code, and becomes a set of values. Any other value is missing, as it is when pandas finds codes.
    """

    def __init__(
        self,
        index: int,
        name: str,
        *,
        values: Iterable[object] | None = None,
        is_code: bool = False,
        missing_range: tuple[float, float] | None = None,
    ) -> None:
        self._index = index
        self._as_number = self.feature = Feature(name, Kind.FLOAT, missing_range=missing_range)
        self._values: tuple[Value, ...] | None = None
        if values is not None:
            kind, self._values = typed_values(values, f"the categories of {name!r}")
            self.feature = Feature(name, kind, categorical=True)
        elif is_code:
            self.feature = Feature(name, Kind.INTEGER, categorical=True)

    def up_to(self, threshold: float, *, missing_left: bool) -> Split:
        """The split that sends numbers up to and including `threshold` left."""
        if math.isnan(threshold):
            raise InputError(f"a threshold of {self.feature.name!r} is NaN")
        if self._values is not None:
            return self._by_value(lambda code: code <= threshold, missing_left)
        if self.feature.categorical:
            raise InputError(f"{self.feature.name!r} is split both as a number and as a category")
        if threshold == math.inf and not missing_left:
            return MissingSplit(self._index)
        return ThresholdSplit(self._index, threshold, missing_left)

    def among(self, codes: Iterable[int], *, left: bool, missing_left: bool) -> CategorySplit:
        """The split that sends these codes to the `left` or not, and other codes the other way."""
        listed = set(codes)
        if self._values is not None:
            if listed and max(listed) >= len(self._values):
                raise InputError(
                    f"a split of {self.feature.name!r} tests code {max(listed)}, but it has only "
                    f"{len(self._values)} categories; list them all, in the order of their codes"
                )
            return self._by_value(lambda code: (code in listed) == left, missing_left)
        if not self.feature.categorical:
            raise InputError(f"{self.feature.name!r} is split both as a number and as a category")
        if ends := self._as_number.missing_range:
            code = round(sum(ends) / 2)  # the only one that can count as missing
            if self._is_missing(code):
                listed = listed | {code} if missing_left == left else listed - {code}
        return CategorySplit(self._index, tuple(sorted(listed)), left, missing_left)

    def _by_value(self, goes_left: Callable[[int], bool], missing_left: bool) -> CategorySplit:
        """Lists the side that missing values do not take, so that unseen values go with them."""
        listed: list[Any] = [
            value
            for code, value in enumerate(self._values or ())
            if goes_left(code) != missing_left and not self._is_missing(code)
        ]
        return CategorySplit(self._index, tuple(sorted(listed)), not missing_left, missing_left)

    def _is_missing(self, code: int) -> bool:
        return self._as_number.counts_as_missing(code)


def typed_values(objects: Iterable[object], subject: str) -> tuple[Kind, tuple[Value, ...]]:
    """Categories or labels as the model holds them, and the one kind that they have."""
    plain = [plain_value(obj) for obj in objects]
    kinds = {None if is_missing(obj) else kind_of(obj) for obj in plain} or {Kind.STRING}
    if kinds == {Kind.INTEGER, Kind.FLOAT}:
        kinds = {Kind.FLOAT}
    kind, *others = kinds
    if kind is None or others:
        raise InputError(
            f"{subject} must be present, and of one type that a SQL column can have; "
            f"got {listing(plain)}"
        )
    values = tuple(from_python(obj, kind) for obj in plain)
    if len(set(values)) < len(values):
        raise InputError(f"{subject} must differ from each other; got {listing(plain)}")
    return kind, values


def set_bits(words: Iterable[int]) -> list[int]:
    """The codes in a bitset of 32-bit words."""
    return [32 * at + bit for at, word in enumerate(words) for bit in range(32) if word >> bit & 1]
