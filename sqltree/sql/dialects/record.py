"""The record that describes one SQL dialect. Each default is what most engines do.

Templates are filled with `str.format`. Those for a date or time may use `{iso}`, its ISO text (in
UTC and without an offset, if zoned); `{padded}`, the same with nine digits after the point;
`{trimmed}`, with no trailing zero there; and `{seconds}`, counted from 1970.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from sqltree.model.columns import Kind, Part
from sqltree.sql.dialects.training_syntax import TrainingSyntax


@dataclass(frozen=True)
class Quoting:
    """One way to write a name or a string."""

    template: str
    """`{0}` is the escaped text, and `{hex}` its UTF-8 bytes."""
    escapes: Mapping[str, str] = field(default_factory=dict)
    unless: str | None = None
    """A regular expression that matches the texts which cannot be written this way."""

    @cached_property
    def translation(self) -> dict[int, str]:
        return str.maketrans(dict(self.escapes))


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What the engine accepts with its default settings. None means that no model reaches it."""

    nesting: int | None = None
    """How deeply CASE may nest, with room left for the query around it."""
    text_bytes: int | None = None
    """The size of a statement."""
    view_bytes: int | None = None
    """The size of a view's definition."""
    syntax_nodes: int | None = None
    """The nodes of a statement's syntax tree."""
    names_and_constants: int | None = None
    """How many of them one expression or select list may hold."""
    splits_per_method: int | None = None
    """Set if an expression is compiled into one method of limited size. See `own_method`."""
    columns_per_method: int | None = None
    """How many columns an expression may read once it is spread over methods."""
    constants_per_class: int | None = None
    """Set if a statement is compiled into one Java class, which holds only so many constants."""
    comfortable_categories: int | None = None
    """Beyond so many categories, full statements that number them would fill the default heap."""
    list_values: int | None = None
    """How many values one IN may list. A longer list is written as several."""
    name_length: int | None = None
    name_unit: Literal["characters", "bytes", "UTF-16 units"] = "characters"
    integers: range = range(-(2**63), 2**63)
    """The integers that stay exact as plain digits. The others are written as decimals."""
    decimal_digits: int = 38
    decimal_places: int | None = None
    """Set where not all of those digits may follow the point."""
    clock_digits: int = 6
    """Digits after the point of the seconds."""
    years: range = range(1, 10_000)
    has_infinity: bool = True
    has_subnormals: bool = True


@dataclass(frozen=True, kw_only=True)
class EnsembleSyntax:
    """How an ensemble's SQL computes values once and reads them several times.

    Such values are *bound* to a `{name}`, with a `{column}` for each. A template takes them as bare
    `{values}`, as `{named}` with AS, or as `{declared}` columns. A position in a list is `{index}`,
    from 0, or `{place}`, from 1.
    """

    array: str = "[{}]"
    item: str = "{0}[{place}]"
    """One item of an array."""
    json_number: str | None = None
    """Set if the engine has no arrays. A constant list is then JSON text, with items like this."""
    exp: str = "exp({})"
    greatest: str = "greatest"
    least: str = "least"
    floor: str = "floor({})"
    """Of a double that is not negative."""
    greatest_below: str | None = None
    """Set where a bound value is written out wherever it is read, unless it is an aggregate.
    It gives the greatest of the `{rows}` of one number that is under a `{bound}`."""
    lookup: str | None = None
    """Set where `CASE {subject} WHEN` would compute the subject again for each of many `{keys}`.
    It gives the one of the `{results}` that belongs to the first equal key."""

    # In an expression
    within: str
    """Binds the values, and then computes `{body}`."""
    reference: str = "{name}.{column}"
    """How the body reads one of the values."""
    declaration: str = ""
    """One of the `{declared}` columns."""
    keeps_type: bool = True
    """Whether `within` and `reference` keep their values' types. If not, they are cast."""
    max_bound: int | None = None
    """How many values can be bound at once."""

    # In a query
    join: str | None = None
    """Binds the values by a join. Without it, all the scores are added to a row as one value."""
    carrier: str | None = None
    """The join that adds that `{value}`. Without it, a subquery does."""
    packed: tuple[str, str] | None = None
    """How that value, and each score in it, is written if it is not an `array`."""
    carried: str | None = None
    """How a score is read from that value if it is not an `item`."""
    max_packed: int | None = None
    """How many scores that value can hold."""


@dataclass(frozen=True, kw_only=True)
class CompactSyntax:
    """How a query prepares each column once, and tests the numbers that it gives to categories.

    The prepared columns are bound by a join if the dialect has one, or else by a subquery if it can
    leave them out again, or else by `EnsembleSyntax.within`.
    """

    bit: str = "CAST(1 AS BIGINT) << ({})"
    """A 64-bit integer with only this bit set. It stands for one of a few categories."""
    mask_test: str = "{bit} & {mask} > 0"
    """Whether that bit is among those of a constant mask."""
    set_test: str
    """Of many categories, tests the bit at a `{number}`.

    The bits come as `{hex}`, most significant first, or as `{letters}` from @ to O, whose codes
    hold four each, least significant first.
    """
    string_lookup: str | None = None
    """The number of a `{key}`, or NULL, without a comparison for each category.

    It takes the `{strings}`, whose `{numbers}` count up from `{first}`, or a `{json}` object.
    """
    join: str | None = None
    """In place of `EnsembleSyntax.join`, which may hold only one type. It takes one-item
    `{arrays}`, and the names of the `{columns}`."""
    joins_only_doubles: bool = False
    """Whether the join can bind no other type."""
    trees_as_columns: bool = False
    """Set where a subquery with a column for each tree is quicker to plan than their sum."""
    leaf_lookup: str = ""
    """The double at a `{place}` among the `{numbers}`, which are text and so quick to plan.

    With it, a query that has many sums finds each tree's leaf once, in a subquery's column.
    """


@dataclass(frozen=True, kw_only=True)
class DateSyntax:
    """How to read the parts of a date or timestamp, whatever the session's zone and language."""

    parts: Mapping[Part, str]
    """Each as an integer that needs no parentheses, or NULL for an infinity. Monday is 1."""
    clocks: Mapping[Kind, str]
    """What `parts` take in place of the column. A zoned timestamp's clock must show UTC."""
    zoned_nanoseconds: str | None = None
    """The clock of a column that is known to hold those, if a scan may have dropped its zone."""


@dataclass(frozen=True, kw_only=True)
class TableSyntax:
    """How a script creates a table from a query, and how it replaces one."""

    create: str = "{verb} TABLE {name}{options} AS\nSELECT\n{items}\nFROM {source}"
    """It may use `{comment}`, a string with the model's hash, and `{tag}`, which is in no name."""
    options_for_names: tuple[str, str] | None = None
    """A pattern for the column names that a table takes only with options, and those options."""

    swap: tuple[str, ...] = ()
    """Set where CREATE OR REPLACE TABLE will not do. These statements give the table `{old}`, which
    may not exist yet, the rows of `{new}`. They drop it, and any `{spare}` and `{filled}`.

    The old rows must outlive the failure of any statement, also where the client runs the rest and
    `{new}` was never made. Each of the four is a `TableName`. The table gets the `{comment}`
    only with the rows.

    `{addable}` has the names, as strings, of the outputs whose types are known. A statement with a
    `{column}` is repeated for the definition of each.
    """
    before_swap: tuple[str, ...] = ()
    """What a script with a `swap` starts with."""

    drops_columns: bool = False
    """Whether spent `{columns}` are dropped afterwards, since a query cannot leave them out."""
    excluding: str | None = None
    """Where neither is possible, a table function over the `{query}`."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Dialect:
    """One engine's syntax and limits."""

    name: str
    aliases: tuple[str, ...] = ()
    executed_on: str | None = None
    """The engine that the tests run it on. None if they only parse it."""
    limits: Limits
    ensembles: EnsembleSyntax
    compact: CompactSyntax
    dates: DateSyntax
    tables: TableSyntax = TableSyntax()
    training: TrainingSyntax | None = None
    """Set for the engines that fit models in SQL."""

    # Names. Like strings, they take the first quoting that can carry them.
    identifiers: tuple[Quoting, ...]
    fold_case: Callable[[str], str] | None = str.lower
    """Two column names are the same if this makes them equal. None where case matters."""
    rejected_names: tuple[Callable[[str], object], str] | None = None
    """A test for the result names that the engine would change or reject, and the same in words."""
    path_clause: tuple[str, str] | None = None
    """A pattern that no part of a dotted name can quote, and a clause that takes it as text."""

    # Literals
    strings: tuple[Quoting, ...]
    type_names: Mapping[Kind, str]
    """The type of each kind, as CAST names it."""
    booleans: tuple[str, str] = ("FALSE", "TRUE")
    double: str = "{}"
    """Takes digits with an exponent."""
    misreads_doubles: bool = False
    """Whether the parser can miss the nearest double, given few digits or a tiny number."""
    infinities: tuple[str, str] = ("CAST('-inf' AS DOUBLE)", "CAST('inf' AS DOUBLE)")
    nan: str = "CAST('nan' AS DOUBLE)"
    decimal: str | None = "{0}"
    """Takes plain digits and their `{scale}`. None if the engine keeps decimals as doubles."""
    temporals: Mapping[Kind, str]
    nanosecond_temporals: Mapping[Kind, str] = field(default_factory=dict)
    """Set where nanoseconds need a type of their own."""

    # Conditions
    constant_conditions: tuple[str, str] = ("FALSE", "TRUE")
    """A condition that never holds, then one that always does."""
    has_nan: bool = True
    is_nan: str = "isnan({0})"
    """Takes a number of any type."""
    not_nan: str = "NOT isnan({0})"
    """True for every number but NaN, and not for NULL."""
    operands: Mapping[Kind, str]
    """Makes a column compare exactly, whatever its collation, unit or zone."""
    bounds: Mapping[Kind, str] = field(default_factory=dict)
    """The constant to compare with an operand that is no longer a date or time."""
    category_operands: Mapping[Kind, str] = field(default_factory=dict)
    """Where times are compared as text: that text with no trailing zero after the seconds."""
    text_end: str = ""
    """What the string operand appends, to keep trailing spaces from being ignored."""
    rounds_integers_to_float: bool = False
    """Whether an integer loses its last digits when it is compared with a 32-bit float."""
    in_tells_zeros_apart: bool = False
    """Whether IN may hash a float's bits, and so not find -0 in a list that has 0."""
    null_passes_not_in: bool = False
    """Whether NOT IN can be true of NULL."""
    slow_in_lengths: range = range(0)
    """The lengths of list for which `list_position` is written in place of IN."""
    list_position: str = ""
    """The position of a `{column}` among the `{values}`. NULL if it is absent, or is NULL."""

    # Sums and differences of two columns. Templates may use the types `{double}` and `{text}`.
    to_double: str = "CAST({0} AS {double})"
    long_to_double: str | None = "CAST(CAST({0} AS {text}) AS {double})"
    """For a number of over 15 digits, unless `to_double` is known to give the nearest double."""
    overflow_raises: bool = False
    """Whether a sum of floats that overflows is an error, and so needs a guard."""

    # Statements
    all_columns: str = "{alias}.*"
    without: str = ""
    """Follows `all_columns`, and leaves some of them out."""
    own_method: str = "{}"
    """Has the engine compile part of an expression apart from the rest."""
    create_or_replace: str | None = "CREATE OR REPLACE"
    view: str = "{create} AS\n{query}"
    """It may use the view's `{name}`, and `{comment}` and `{tag}` as a table's `create` does."""
    keep_grants: str = ""
    """Follows the name of a view or table that is replaced, if it would lose its grants."""
    view_needs_dataset: bool = False
    """Whether a view's table must be qualified."""
    view_in_own_database: bool = False
    """Whether a view's name is at most schema.view."""
    declare_utf8: str | None = None
    """A statement that tells the server how a client's script is encoded."""
