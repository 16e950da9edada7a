"""Turning Arrow columns into the codes that flat trees test.

The comparisons are those of the SQL. If either the model or the column has doubles, numbers are
compared as doubles. Other numbers, dates and times are compared as integers in the column's unit.

A number's *rank* is 1 plus the number of bounds below it, or 0 if it is missing. The bounds are a
feature's thresholds, and then the rank is the code; or else one on each side of each category.
"""

import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sqltree.engines.native.arrow_values import expand_dictionary, raw_memory, stored_integers
from sqltree.engines.native.jit import Codes, Floats
from sqltree.engines.native.ranks import find_ranks, pad_for_search
from sqltree.errors import InputError
from sqltree.model.columns import Feature, Kind, Part
from sqltree.model.date_parts import parts_of_array
from sqltree.model.flat_model import FIRST_CATEGORY, MISSING, UNLISTED, CodedColumn
from sqltree.model.values import from_python
from sqltree.sources.arrow_types import plain_type

_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_SCALES = {"s": 0, "ms": 3, "us": 6, "ns": 9}
_WIDE = "S16"  # a 128-bit integer plus 2**127, big-endian: such bytes sort as the integers do

_Coder = Callable[[pa.Array], Codes]


class ValueCoder:
    """Codes one feature's values, in whichever compatible type they are stored."""

    def __init__(self, feature: Feature, column: CodedColumn) -> None:
        self._feature = feature
        self._column = column
        self._by_type: dict[pa.DataType, _Coder] = {}

    def codes(self, values: pa.Array) -> Codes:
        if values.null_count == len(values):
            return np.full(len(values), MISSING, np.uint32)
        if isinstance(values, pa.DictionaryArray) and len(values.dictionary) <= len(values):
            return expand_dictionary(self.codes(values.dictionary), values.indices)
        values = _decode(values)
        if values.type not in self._by_type:
            self._by_type[values.type] = self._make_coder(values.type)
        return self._by_type[values.type](values)

    def _make_coder(self, stored: pa.DataType) -> _Coder:
        if self._feature.kind is Kind.STRING:
            return self._make_text_coder()
        is_double = self._feature.kind is Kind.FLOAT or pa.types.is_floating(stored)
        ranks = self._make_double_ranker() if is_double else self._make_exact_ranker(stored)
        if not self._column.is_categorical:
            return ranks
        # Each category lies between two bounds of its own, so the categories have the even ranks.
        count = len(self._column.constants)
        by_rank = np.full(2 * count + 2, UNLISTED, np.uint32)
        by_rank[::2] = [MISSING, *range(FIRST_CATEGORY, FIRST_CATEGORY + count)]
        return lambda values: by_rank.take(ranks(values))

    def _make_text_coder(self) -> _Coder:
        known = {text: code for code, text in enumerate(self._column.constants, FIRST_CATEGORY)}
        name = self._feature.name

        def codes(values: pa.Array) -> Codes:
            # Arrow's `index_in` would hash all of the model's categories again for every block.
            encoded = values.dictionary_encode()
            try:
                found = [known.get(text, UNLISTED) for text in encoded.dictionary.to_pylist()]
            except UnicodeDecodeError as error:
                raise InputError(f"column {name!r} holds text that is not UTF-8: {error}") from None
            return expand_dictionary(np.array(found, np.uint32), encoded.indices)

        return codes

    def _make_double_ranker(self) -> _Coder:
        bounds = [float(from_python(value, Kind.FLOAT)) for value in self._column.constants]
        first = 1
        if self._column.is_categorical:
            categories, bounds = bounds, []
            for category in categories:
                bounds += [math.nextafter(category, -math.inf), category]
            if categories and categories[0] == -math.inf:  # no double is below it to be its bound
                bounds, first = bounds[1:], 2
        padded = np.array(pad_for_search(bounds, math.inf), np.float64)
        return lambda values: find_ranks(doubles(values), padded, first)

    def _make_exact_ranker(self, stored: pa.DataType) -> _Coder:
        is_wide = pa.types.is_decimal(stored) and stored.precision > 18
        limit = 2**127 if is_wide else 2**63
        bounds = self._integer_bounds(stored)
        if self._feature.kind.has_clock:  # the least and greatest integers stand for the infinities
            bounds = [min(max(bound, 1 - limit), limit - 2) for bound in bounds]
        # A bound that is too low for the type is below every value, so it adds 1 to every rank.
        held = [min(bound, limit - 1) for bound in bounds if bound >= -limit]
        first = 1 + len(bounds) - len(held)
        if is_wide:
            table = np.array([(bound + limit).to_bytes(16) for bound in held], _WIDE)
        else:
            table = np.array(pad_for_search(held, limit - 1), np.int64)

        def ranks(values: pa.Array) -> Codes:
            if is_wide:
                codes = (table.searchsorted(_wide_integers(values)) + first).astype(np.uint32)
            else:
                codes = find_ranks(stored_integers(values), table, first)
            if values.null_count:
                codes *= values.is_valid().to_numpy(zero_copy_only=False)  # `MISSING` is 0
            return codes

        return ranks

    def _integer_bounds(self, stored: pa.DataType) -> list[int]:
        """The bounds in the unit that a column of this type counts in."""
        scale = Fraction(10 ** getattr(stored, "scale", 0))
        if self._feature.kind.has_clock:
            scale /= _NANOSECONDS[stored.unit]
        bounds = []
        for constant in self._column.constants:
            units = Fraction(constant) * scale
            if self._column.is_categorical:
                bounds.append(math.ceil(units) - 1)
            bounds.append(math.floor(units))
        return bounds


def doubles(values: pa.Array) -> Floats:
    """The nearest double to each number, and NaN for a missing one."""
    if values.null_count == len(values):
        return np.full(len(values), np.nan)
    values = _decode(values)
    if pa.types.is_decimal(values.type):  # the direct cast can miss the nearest double
        values = values.cast(pa.string()).cast(pa.float64())
    return np.asarray(values.to_numpy(zero_copy_only=False), np.float64)


def date_parts(values: pa.Array, part: Part, kind: Kind) -> pa.Array:
    """That part of each date or timestamp."""
    if values.null_count == len(values):
        return values
    values = _decode(values)
    scale = 0 if kind is Kind.DATE else _SCALES[values.type.unit]
    parts, is_present = parts_of_array(part, stored_integers(values), kind, scale)
    if values.null_count:
        is_present &= values.is_valid().to_numpy(zero_copy_only=False)
    return pa.array(parts, mask=None if is_present.all() else ~is_present)


def _decode(values: pa.Array) -> pa.Array:
    """The values without an encoding, in one of the few types that are compared here."""
    if isinstance(values, pa.DictionaryArray):
        values = values.dictionary_decode()
    target = plain_type(values.type)
    if isinstance(values, pa.ExtensionArray):
        values = values.storage
    if pa.types.is_uint64(target):
        target = pa.decimal128(20, 0)
    # Timestamps and text stay as they are, since a finer unit or a narrower offset could overflow.
    if values.type == target or pa.types.is_timestamp(target) or pa.types.is_string(target):
        return values
    return values.cast(target, safe=False)


def _wide_integers(values: pa.Array) -> NDArray[np.bytes_]:
    """The stored 128-bit integers in the form `_WIDE`."""
    digits = raw_memory(values, "u1", 16).reshape(-1, 16)[:, ::-1].copy()  # now big-endian
    digits[:, 0] ^= 0x80  # flipping the sign bit adds 2**127
    return digits.view(_WIDE)[:, 0]
