"""The part of a dialect that only fitting and evaluation need.

Their statements are otherwise written in the SQL that all engines share: CTEs, inner, left and
cross joins, aggregates and windows, CASE, CAST, arithmetic and a few functions such as `ln`.
Each default here is standard SQL, or else what most engines do. Templates are filled with
`str.format`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from sqltree.model.columns import Kind


@dataclass(frozen=True, kw_only=True)
class TrainingSyntax:
    """How one engine spells what the statements of a fit need."""

    # Types. `Dialect.type_names` has those of 64-bit integers, doubles and text.
    computed_types: Mapping[Kind, str] = field(default_factory=dict)
    """Those that formulas use in their place."""
    small_integers: tuple[tuple[int, str], ...] = (
        (2**15 - 1, "SMALLINT"),
        (2**31 - 1, "INTEGER"),
        (2**63 - 1, "BIGINT"),
    )
    """Integer types, narrowest first, each after the greatest value that it holds."""
    wide_integer: str = "DECIMAL(38, 0)"
    """The type of an integer that needs over 64 bits."""
    decimal_type: str = "DECIMAL({}, {})"
    has_wide_sums: bool = False
    """Whether a sum of 64-bit integers has 128 bits at no extra cost."""
    word: str = "BIGINT"
    """The type of a 64-bit mask."""
    is_word_signed: bool = True

    keys: Mapping[Kind, str] = field(default_factory=dict)
    """For a server: a column as its key, unless a cast to the key's `{type}` makes it that.

    A template may use the column's `{scale}`, and the `{unit}` that is 10 to that power.
    """

    # Numbers
    long_literal: str = "{}"
    """Makes a small integer literal 64 bits wide, so that a product with it cannot overflow."""
    floor: str = "floor({})"
    """Takes a double of any size, and gives a double."""
    floor_to_integer: str = "CAST(floor({}) AS BIGINT)"
    quotient: str = "{0} / {1}"
    """Divides one integer by another, and drops the remainder. Neither is negative."""
    signed_count: str = "{}"
    """Gives a count or a row's number a signed type, so that it can share a column with others."""
    one_if: str = "CAST({condition} AS {type})"
    """1, 0 or NULL, of an integer type."""
    unless_nan: str = "nullif({0}, {nan})"
    bucket: str | None = None
    """How many of the sorted `{edges}` are at most a `{key}`, if that is quicker than a look-up."""

    # Bits
    bit_and: str = "{0} & {1}"
    shift_right: str = "{0} >> {1}"
    bit_count: str = "bit_count({})"
    """How many bits of a `word` are set."""
    flags_type: str
    """The type of a string of bits, which is cast from the text of its ones and zeros."""
    flag_is_set: str
    """Tests such `{flags}` at a `{position}` that counts from 0."""

    # Text
    hex: str = "hex({})"
    """The bytes of a text's UTF-8, as hexadecimal digits in upper case."""
    first_characters: str = "left({text}, {count})"
    last_characters: str = "right({text}, {count})"

    # Arrays
    array: str = "ARRAY[{}]"
    array_type: str = "{}[]"
    element: str = "({array})[CAST({index} AS INTEGER) + 1]"
    """The item of an array at an index that counts from 0."""
    element_at_double: str | None = None
    """The same for a whole double, where that saves the overflow check of an integer sum."""
    array_position: str = "array_position({array}, {item})"
    """The first position of an item, counted from 1."""
    json_array: str | None = None
    """A constant array of a `{type}`, from its `{json}` text, or its `{items}` between commas.

    Without it, a statement gets its constant arrays by joining a table of one row.
    """

    # Tables
    values: str = "(VALUES {rows}) AS {name}({columns})"
    """A table that is written out. Each of the rows is in parentheses."""
    semi_join: str = "{left} WHERE ({keys}) IN (SELECT {keys} FROM {right})"
    """Follows FROM, and keeps the rows on the left whose keys are on the right. No key is NULL."""
    materialized: str = ""
    """The keyword that makes a CTE run once, however often it is read."""
    shared_scan: str = ""
    """The keyword for a CTE with many readers that does little more than read a table."""
    fence: str = ""
    """Ends a SELECT whose expressions would otherwise be written out wherever they are read."""
    same_or_both_null: str = "{0} IS NOT DISTINCT FROM {1}"
    """In a form that a join can hash."""
    lead: str = "lead({})"
    """The next row's value in a window, or NULL after the last."""

    # Each of these is needed only by one choice in `sqltree.sql.training.strategies`.
    map_lookup: str = ""
    """The position, from 1, of a `{key}` in a constant `{array}` of `{size}` items, or NULL."""
    explode: str = ""
    """Follows a table, and gives a row of `place` and `value` for each item of an array.

    Places count from 0 to `{last}`.
    """
    hash: str = ""
    """A hash of several values, for an engine that groups better when it is the first key."""
    unnest: str = ""
    """A select item that gives a row for each item of an array. Several of them go in step."""
    sorted_array: str = ""
    """An aggregate that lists a `{value}` in the order of a `{key}`."""
    sort_within_tasks: str = ""
    """A clause that sorts each task's own rows by a column."""
    fold: str = ""
    """Applies `{step}`, an expression of `branch`, to `{start}` so many `{times}`."""
    struct_type: str = ""
    """The type of a record, from a list of `struct_field`."""
    struct_field: str = ""
    """Declares a field with a `{name}` and a `{type}`."""
    positional_join: str = ""
    """Joins the rows of two tables by their order, for an engine that stages a table in parts."""

    def integer_holding(self, greatest: int) -> str:
        """The narrowest type for the integers from 0 to `greatest`."""
        return next(name for limit, name in self.small_integers if greatest <= limit)
