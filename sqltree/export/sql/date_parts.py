"""A date's weekday, month and so on in SQL, and the splits on them."""

from dataclasses import dataclass

from sqltree.export.sql.conditions import ScoredColumn, ScoredColumns
from sqltree.model.columns import DatePart, Kind, Part
from sqltree.model.model import Model
from sqltree.model.records import goes_left
from sqltree.model.tree import Split
from sqltree.sql.dialects import Dialect


def date_part_column(
    date_part: DatePart, model: Model, columns: ScoredColumns, dialect: Dialect
) -> ScoredColumn:
    """The part as an integer, which no setting of the session changes."""
    column, syntax = columns[date_part.column], dialect.dates
    if column.is_untyped:  # then the part has no values either
        return column
    kind = model.features[date_part.column].kind
    clock = syntax.clocks.get(kind, "{}")
    if kind is Kind.TIMESTAMPTZ and column.field and column.field.scale == 9:
        clock = syntax.zoned_nanoseconds or clock
    sql = syntax.parts[date_part.part].format(clock.format(column.sql))
    return ScoredColumn(sql, may_be_nan=False)


def date_part_bit(column: ScoredColumn, dialect: Dialect) -> str:
    """The bit that a weekday or a month numbers. The lowest stands for a missing one."""
    return dialect.compact.bit.format(f"coalesce({column.sql}, 0)")


@dataclass(frozen=True)
class MaskConditions:
    """The conditions on a column that holds a `date_part_bit`."""

    part: Part
    bit: str
    dialect: Dialect

    def goes(self, split: Split, *, left: bool, may_be_missing: bool) -> str:
        values = [None, *range(1, len(self.part.labels) + 1)]
        mask = sum(1 << at for at, value in enumerate(values) if goes_left(split, value) == left)
        return self.dialect.compact.mask_test.format(bit=self.bit, mask=mask)
