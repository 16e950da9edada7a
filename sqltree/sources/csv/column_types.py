"""Deciding a CSV column's type from the formats of its values, or saying why that is ambiguous."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_
from typing import NamedTuple

import pyarrow as pa

from sqltree.model.columns import Kind
from sqltree.sources.csv import formats
from sqltree.sources.csv.formats import STANDARD_SPELLING, WITHOUT_MARKERS, F, ValueFormat
from sqltree.sources.csv.options import Csv, advice
from sqltree.storage.filesystem import File

_INTEGERS = F.INTEGER | F.LONG | F.HUGE
_UNCLEAR = F.UNCLEAR_POINT | F.UNCLEAR_COMMA
_NUMBERS = _INTEGERS | F.FRACTION | _UNCLEAR
_POINT_CURRENCIES = {"$", "£", "¥", "₹"}  # $1,234 is never a dollar and a bit
_ORDERS = F.DAY_FIRST | F.MONTH_FIRST
_DATES = F.ISO_DATE | _ORDERS | F.EITHER_FIRST | F.OTHER_DATE
_FORMATS_OF_KIND = {Kind.TIME: F.TIME, Kind.BOOLEAN: F.BOOLEAN}
_FORMATS_OF_KIND |= {kind: _NUMBERS | F.CODE for kind in Kind if kind.is_number}


class FormatCount(NamedTuple):
    """The values of one format and unit (such as $ or %) in one column of one file."""

    file: File
    format: ValueFormat
    unit: str
    rows: int
    min: str
    max: str


@dataclass(frozen=True)
class Conversion:
    """How a column's text becomes its values. By default it stays text."""

    arrow_type: pa.DataType = pa.string()  # noqa: RUF009 (it is immutable)
    steps: tuple[str, ...] = ()
    """SQL expressions of `value`, each applied to the result of the one before."""
    trim: bool = True
    marker: str | None = None
    """A text, such as R's NA, that is missing in this text column unless it is in quotes."""
    error: str | None = None
    warnings: tuple[str, ...] = ()


class ColumnProfile:
    """The formats that one column has in all the files, which share one type for it."""

    def __init__(self, name: str, counts: Iterable[FormatCount], options: Csv) -> None:
        self.name, self._options, self._counts = name, options, list(counts)
        self._values = [count for count in self._counts if not count.format & F.MARKER]
        self._formats = reduce(or_, (value.format for value in self._values), F(0))

    def conversion(
        self, hints: ValueFormat, trained: Kind | None = None, marker: str | None = None
    ) -> Conversion:
        """`hints` are from `decimal_hints`; `trained` is the kind, not text, that a model needs."""
        found = self._typed(hints, trained)
        if found is None:
            return Conversion(marker=marker, warnings=(*self._mostly_typed(), *self._padding()))
        if errors := [count for count in self._counts if count.format & F.CELL_ERROR]:
            warning = f"{self._example(errors)}, a spreadsheet's error, which is read as missing"
            found = replace(found, warnings=(warning,))
        if not trained and (shares := [value for value in self._values if value.unit == "%"]):
            warning = (
                f"{self._example(shares)}, and 1% is read as 1, not as 0.01; any table that the "
                "model or its SQL scores must be on that scale"
            )
            found = replace(found, warnings=(*found.warnings, warning))
        return found

    def as_copied(self, hints: ValueFormat) -> Conversion:
        """For a column that is only copied to the output: all but plain values stay as written."""
        found = self.conversion(hints)
        has_marks = self._formats & F.GROUPED or self._formats & F.UNCLEAR_COMMA
        if not self._options.decimal and (has_marks or self._decimal(hints, None) == ","):
            return Conversion()
        is_plain = not (found.error or found.warnings or STANDARD_SPELLING[0] in found.steps)
        return found if is_plain else Conversion()

    def number_formats(self) -> ValueFormat:
        """The formats of a column of numbers. A column of anything else has none."""
        return F(0) if self._other_than(_NUMBERS) else self._formats

    @property
    def markers(self) -> set[str]:
        """The spellings of a missing value, such as NA, that the column has."""
        counts = (count for count in self._counts if count.format & ~F.PADDED == F.MARKER)
        return {end for count in counts for end in (count.min, count.max)}

    @property
    def has_empty_fields(self) -> bool:
        return any(count.format & F.EMPTY for count in self._counts)

    @property
    def holds_booleans(self) -> bool:
        return bool(self._values) and not self._other_than(F.BOOLEAN)

    @property
    def is_typed(self) -> bool:
        return bool(self._values) and not self._other_than(_NUMBERS | _DATES | F.TIME | F.BOOLEAN)

    def _typed(self, hints: ValueFormat, trained: Kind | None) -> Conversion | None:
        if not self._values:
            return Conversion(pa.null(), ("NULL",))
        choices = [_NUMBERS, _DATES, F.TIME, F.BOOLEAN]
        if trained:
            choices = [_FORMATS_OF_KIND.get(trained, _DATES)]
        if _DATES in choices and not self._other_than(F.FITS_PATTERN):
            pattern = str(self._options.date_format)
            has_clock = re.search("%-?[HIMSTXcfgnzZ]", pattern) or trained is Kind.TIMESTAMP
            is_zoned = bool(re.search("%[zZ]", pattern))
            return _timestamp(formats.by_pattern(pattern), bool(has_clock), is_zoned)
        chosen = next((choice for choice in choices if not self._other_than(choice)), choices[0])
        if strays := self._other_than(chosen) or self._in_other_units():
            problem = f", but the model was trained on {trained} values; {_remedy(strays)}"
            return self._error(strays, problem) if trained else None
        if chosen & _NUMBERS:
            found = self._numbers(hints, trained)
        elif chosen is _DATES:
            found = self._dates(trained)
        elif chosen is F.BOOLEAN:
            found = Conversion(pa.bool_(), (WITHOUT_MARKERS, "value::BOOLEAN"))
        elif self._formats & F.NANOSECONDS:
            found = Conversion(pa.time64("ns"), (WITHOUT_MARKERS, "value::TIME_NS"))
        else:
            found = Conversion(pa.time64("us"), (WITHOUT_MARKERS, "value::TIME"))
        respelling = STANDARD_SPELLING if self._formats & F.RESPELLED else ()
        return replace(found, steps=(*respelling, *found.steps))

    def _in_other_units(self) -> list[FormatCount]:
        """The amounts of a column that has $5 beside €5, or 5% beside 0.05."""
        amounts = [value for value in self._values if value.unit]
        units = {value.unit for value in amounts}
        is_bare = any(not v.unit and (v.min, v.max) != ("0", "0") for v in self._values)
        return amounts if len(units) > 1 or ("%" in units and is_bare) else []

    def _numbers(self, hints: ValueFormat, trained: Kind | None) -> Conversion:
        if not (decimal := self._options.decimal or self._decimal(hints, trained)):
            remedy = f"pass {advice('decimal', ',', '.')}, whichever is the decimal mark"
            return self._error(self._among(_UNCLEAR), f", which is ambiguous; {remedy}")
        if misfits := self._among(F.COMMA if decimal == "." else F.POINT):
            problem = f", which is no number if the decimal mark is {decimal!r}"
            if not self._options.decimal:
                problem += f", as in {self._among(F.POINT)[0].min!r}"
            return self._error(misfits, f"{problem}; mend it, or change decimal (--decimal)")
        # A number with leading zeros may have a fraction, which an integer would round.
        three_places = F.UNCLEAR_POINT if decimal == "." else F.UNCLEAR_COMMA
        fractions = self._among(F.FRACTION | F.CODE | three_places)
        wide = self._among(F.LONG | F.HUGE)
        if fractions and wide and trained is not Kind.FLOAT:
            problem = f" beside {fractions[0].min!r}, and a float would round it"
            remedy = "write whole numbers throughout, or add '.0' to accept the rounding"
            return self._error(wide, f"{problem}; {remedy}")
        # Once the formats are known, only markers such as NA fail to convert.
        has_marks = decimal == "," or self._formats & (F.GROUPED | F.UNCLEAR_COMMA)
        plain = (formats.to_plain_number(decimal),) if has_marks else ()
        if fractions:
            return Conversion(pa.float64(), (*plain, "nullif(TRY_CAST(value AS DOUBLE), 'NaN')"))
        if self._formats & F.HUGE:
            return Conversion(pa.decimal128(38), (*plain, "TRY_CAST(value AS DECIMAL(38, 0))"))
        return Conversion(pa.int64(), (*plain, "TRY_CAST(value AS BIGINT)"))

    def _decimal(self, hints: ValueFormat, trained: Kind | None) -> str | None:
        """The decimal mark that the column shows, or else the other columns. None if unclear."""
        if self._formats & (F.POINT | F.COMMA) or not self._formats & _UNCLEAR:
            return "," if self._formats & (F.POINT | F.COMMA) == F.COMMA else "."
        if (shown := hints & (F.POINT | F.COMMA)) in (F.POINT, F.COMMA):
            return "." if shown == F.POINT else ","
        units = {value.unit for value in self._values if value.unit}
        if self._formats & F.UNCLEAR_COMMA:
            return "." if units and units <= _POINT_CURRENCIES else None
        may_group = hints & F.UNCLEAR_COMMA or trained is Kind.INTEGER or "€" in units
        return "." if shown or not may_group else None

    def _dates(self, trained: Kind | None) -> Conversion:
        pattern = self._options.date_format
        orders = [order for order in _ORDERS if self._among(order)]
        if given := re.match(r"%-?([dm])\W%-?[dm]", pattern or ""):
            orders = [F.DAY_FIRST if given[1] == "d" else F.MONTH_FIRST]
        readable = F.ISO_DATE | F.EITHER_FIRST | orders[0] if len(orders) == 1 else F.ISO_DATE
        unclear = self._other_than(readable)
        if unclear and pattern:
            misfits = [v for v in (*unclear, *self._values) if not v.format & F.FITS_PATTERN]
            return self._error(misfits, f", which does not fit date_format {pattern!r}")
        if unclear:
            remedy = advice("date_format", "%d/%m/%Y", "%m/%d/%Y", "%d-%b-%y")
            problem = f", a date whose format is not clear; pass a pattern such as {remedy}"
            return self._error(unclear, problem)
        zoned, local = self._among(F.ZONE), self._other_than(F.ZONE)
        if zoned and local:
            return self._error(local, f" beside {zoned[0].min!r}; give all or none a time zone")
        iso = formats.to_iso_date(day_first=F.DAY_FIRST in orders) if orders else "value"
        if self._formats & F.NANOSECONDS:
            arrow_type = pa.timestamp("ns", "UTC" if zoned else None)
            return Conversion(arrow_type, (WITHOUT_MARKERS, iso, formats.TO_NANOSECONDS))
        return _timestamp(iso, bool(self._among(F.CLOCK)) or trained is Kind.TIMESTAMP, bool(zoned))

    def _mostly_typed(self) -> Iterator[str]:
        """Warn of a text column that is mostly numbers or dates, or is so but for one word."""
        widths = {len(end) for value in self._values for end in (value.min, value.max)}
        if len(widths) == 1 and not self._other_than(_INTEGERS | F.CODE):
            return  # codes, such as 01234 and 98765
        for name, expected in (("numbers", _NUMBERS | F.CODE | F.QUANTITY), ("dates", _DATES)):
            alike, strays = self._among(expected), self._other_than(expected)
            words = {end for value in strays for end in (value.min, value.max)}
            is_mostly = sum(v.rows for v in alike) >= sum(v.rows for v in strays)
            if alike and (is_mostly or len(words) == 1):
                strays = strays or self._among(F.CODE | F.QUANTITY) or self._in_other_units()
                yield (
                    f"{self._example(strays)}, so it is read as categories, not as {name}; "
                    f"if that is wrong, {_remedy(strays)}"
                )
                return

    def _padding(self) -> Iterator[str]:
        if padded := [count for count in self._counts if count.format & F.PADDED]:
            yield (
                f"{self._example(padded[::-1])} with spaces around it, which are ignored in CSV "
                "files, but not in data frames or by the exported SQL; trim the column there"
            )

    def _among(self, wanted: ValueFormat) -> list[FormatCount]:
        return [value for value in self._values if value.format & wanted]

    def _other_than(self, wanted: ValueFormat) -> list[FormatCount]:
        return [value for value in self._values if not value.format & wanted]

    def _example(self, values: list[FormatCount]) -> str:
        return f"column {self.name!r} of '{values[0].file}' has {values[0].min[:60]!r}"

    def _error(self, values: list[FormatCount], problem: str) -> Conversion:
        return Conversion(error=self._example(values) + problem)


def decimal_hints(columns: Iterable[ColumnProfile], delimiters: set[str]) -> ValueFormat:
    """The formats of all numbers in the files, which may tell what 1.234 means in one column."""
    # Spreadsheets separate fields by semicolons where the decimal mark is a comma.
    by_delimiter = F.UNCLEAR_COMMA if ";" in delimiters else F(0)
    return reduce(or_, (column.number_formats() for column in columns), by_delimiter)


def find_markers(columns: Collection[ColumnProfile], *, quotes_text: bool) -> dict[str, str]:
    """The text that is missing in each text column: the one that the typed columns use.

    A column with empty fields has its own way to be missing, unless those are empty strings.
    """
    uses = Counter(each for column in columns if column.is_typed for each in sorted(column.markers))
    marked = (column for column in columns if quotes_text or not column.has_empty_fields)
    return {column.name: marker for column in marked for marker, _ in uses.most_common(1)}


def _timestamp(value: str, has_clock: bool, is_zoned: bool) -> Conversion:
    if is_zoned:
        return Conversion(pa.timestamp("us", "UTC"), (WITHOUT_MARKERS, f"{value}::TIMESTAMPTZ"))
    if has_clock:
        return Conversion(pa.timestamp("us"), (WITHOUT_MARKERS, f"{value}::TIMESTAMP"))
    return Conversion(pa.date32(), (WITHOUT_MARKERS, f"{value}::DATE"))


def _remedy(strays: list[FormatCount]) -> str:
    if strays[0].unit or strays[0].format & (F.CODE | F.QUANTITY):
        return "write plain numbers, without units or leading zeros"
    return f"mend it, or mark it as missing with {advice('null_values', strays[0].min[:60])}"
