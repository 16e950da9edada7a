"""SQLite's dialect. It stores dates and times as text, and decimals as doubles."""

from sqltree.model.columns import Kind, Part
from sqltree.sql.dialects.common import (
    BACKTICKED,
    BOUND_IN_SUBQUERY,
    CONTROLS,
    SINGLE_QUOTED,
    STANDARD_TEMPORALS,
    ascii_lower,
    by_code,
)
from sqltree.sql.dialects.record import (
    CompactSyntax,
    DateSyntax,
    Dialect,
    EnsembleSyntax,
    Limits,
    Quoting,
    TableSyntax,
)


def _split_in_utc(function: str, seconds_end: int) -> tuple[str, str]:
    """A clock's text up to its seconds, with any offset applied, and then its fraction.

    SQLite's `function` would round the fraction, so it does not see it.
    """
    offset = f"ltrim(substr({{0}}, {seconds_end + 1}), '.0123456789')"
    seconds = f"{function}(substr({{0}}, 1, {seconds_end}) || {offset})"
    digits = f"length({{0}}) - {seconds_end} - length({offset})"
    return seconds, f"substr({{0}}, {seconds_end + 1}, {digits})"


_TIME = _split_in_utc("time", 8)
_INSTANT = _split_in_utc("datetime", 19)

# The shell goes on after an error, and would commit half of a transaction. A trigger makes one
# statement of emptying and refilling the old table, which so keeps its indexes.
_SWAP = (
    "CREATE TABLE IF NOT EXISTS {old.sql} AS SELECT * FROM {new.sql} LIMIT 0",
    "CREATE TABLE {spare.sql} (same_columns)",
    """\
CREATE TRIGGER {spare.sql} AFTER INSERT ON {spare.bare} BEGIN
  SELECT RAISE(ABORT, 'the table to replace has other columns than the result; drop it first')
  WHERE NOT NEW.same_columns;
  DELETE FROM {old.bare};
  INSERT INTO {old.bare} SELECT * FROM {new.bare};
  SELECT RAISE(ABORT, 'the types of the table to replace would alter the result; drop it first')
  WHERE EXISTS (SELECT * FROM {new.bare} EXCEPT SELECT * FROM {old.bare});
END""",
    # Before a statement that starts with INSERT, Python's driver would open a transaction.
    """\
WITH
  held AS (SELECT cid, name FROM pragma_table_info({old.bare_text}, {old.schema_text})),
  wanted AS (SELECT cid, name FROM pragma_table_info({new.bare_text}, {new.schema_text}))
INSERT OR ABORT INTO {spare.sql}
SELECT NOT EXISTS (SELECT * FROM held EXCEPT SELECT * FROM wanted)""",
    "DROP TABLE {spare.sql}",
    "DROP TABLE {new.sql}",
)

SQLITE = Dialect(
    name="sqlite",
    executed_on="SQLite",
    # The parser's stack holds 18 levels, and fewer under a subquery or around a long condition.
    limits=Limits(nesting=10, text_bytes=10**9, decimal_digits=15, clock_digits=9),
    identifiers=(BACKTICKED,),  # in double quotes, a column that is absent would be a string
    fold_case=ascii_lower,
    strings=(
        SINGLE_QUOTED,
        Quoting("('{}')", {"'": "''"} | by_code(CONTROLS, "' || char({}) || '")),
    ),
    type_names=dict.fromkeys(Kind, "TEXT")
    | {Kind.INTEGER: "INTEGER", Kind.BOOLEAN: "INTEGER", Kind.FLOAT: "REAL", Kind.DECIMAL: "REAL"},
    booleans=("0", "1"),  # TRUE would mean a column of that name, if there is one
    misreads_doubles=True,
    infinities=("-9e999", "9e999"),
    nan="NULL",
    decimal=None,
    temporals=dict.fromkeys(STANDARD_TEMPORALS, "'{iso}'") | {Kind.TIMESTAMPTZ: "'{iso}+00:00'"},
    constant_conditions=("0", "1"),
    has_nan=False,
    operands={
        Kind.STRING: "CAST({} AS TEXT) COLLATE BINARY",
        Kind.TIMESTAMP: "replace({}, 'T', ' ')",
        Kind.TIME: "{} || {}".format(*_TIME),
        Kind.TIMESTAMPTZ: "{} || {}".format(*_INSTANT),
    },
    # A fraction may be stored with any number of digits, so equality needs it in one form.
    category_operands={
        Kind.TIME: "{} || rtrim({}, '.0')".format(*_TIME),
        Kind.TIMESTAMP: "replace(substr({0}, 1, 19), 'T', ' ') || rtrim(substr({0}, 20), '.0')",
        Kind.TIMESTAMPTZ: "{} || rtrim({}, '.0')".format(*_INSTANT),
    },
    bounds=dict.fromkeys((Kind.TIME, Kind.TIMESTAMP, Kind.TIMESTAMPTZ), "'{padded}'"),
    long_to_double=None,
    create_or_replace=None,
    # Only a table function can read a row of the table before it. JSON keeps 15 digits of a
    # double, and `quote` all of them.
    ensembles=EnsembleSyntax(
        item="json_extract({0}, '$[{index}]')",
        json_number="{}",
        within=BOUND_IN_SUBQUERY,
        carrier="CROSS JOIN json_each(json_array({value})) AS {name}",
        packed=("json_array({})", "quote({})"),
        carried="CAST(json_extract({0}.value, '$[{index}]') AS REAL)",
        greatest="max",
        least="min",
        floor="CAST({} AS INTEGER)",
        max_bound=2000,
        max_packed=127,
    ),
    dates=DateSyntax(
        parts={
            Part.WEEKDAY: "((strftime('%w', {}) + 6) % 7 + 1)",
            Part.MONTH: "(strftime('%m', {}) + 0)",
            Part.DAY: "(strftime('%d', {}) + 0)",
            Part.DAY_OF_YEAR: "(strftime('%j', {}) + 0)",
            Part.HOUR: "(strftime('%H', {}) + 0)",
        },
        # A fraction would be rounded, perhaps into the next day.
        clocks={Kind.TIMESTAMP: "substr({}, 1, 19)", Kind.TIMESTAMPTZ: _INSTANT[0]},
    ),
    compact=CompactSyntax(
        bit="1 << ({})",
        set_test="unicode(substr('{letters}', {number} / 4 + 1, 1)) >> ({number} & 3) & 1",
    ),
    tables=TableSyntax(
        swap=_SWAP,
        before_swap=("DROP TABLE IF EXISTS {spare.sql}",),  # its trigger may break ALTER TABLE
        drops_columns=True,
    ),
)
