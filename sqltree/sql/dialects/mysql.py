"""The dialect of MySQL and MariaDB."""

import re

from sqltree.model.columns import Kind, Part
from sqltree.sql.dialects.common import (
    BACKTICKED,
    STANDARD_TEMPORALS,
    STANDARD_TYPES,
    create_table_with,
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

_JSON_TABLE = "JSON_TABLE(JSON_ARRAY(\n{values}\n), '$' COLUMNS (\n{declared}\n)) AS {name}"

_RUN_STATEMENT_IN_VARIABLE = ("PREPARE sqltree FROM @sqltree", "EXECUTE sqltree")

# Grants go by name. An empty copy of the old table brings its indexes, takes the new columns, and
# is filled. Only a copy that has every row is renamed, which is atomic.
_SWAP = (
    "CREATE TABLE IF NOT EXISTS {old.sql} LIKE {new.sql}",
    "DROP TABLE IF EXISTS {spare.sql}, {filled.sql}",
    "CREATE TABLE {spare.sql} LIKE {old.sql}",
    "SET SESSION group_concat_max_len = 1048576",
    """\
SET @sqltree = (
  WITH
    typed AS (
      SELECT table_name AS owner, ordinal_position AS place,
        concat('`', replace(column_name, '`', '``'), '`') AS name,
        concat(column_type, coalesce(concat(' COLLATE ', collation_name), '')) AS type
      FROM information_schema.columns
      WHERE table_schema = coalesce({new.schema_text}, database())
        AND table_name IN ({spare.bare_text}, {new.bare_text})
    ),
    held AS (SELECT * FROM typed WHERE owner = {spare.bare_text}),
    wanted AS (SELECT * FROM typed WHERE owner = {new.bare_text}),
    changes AS (
      SELECT 0 AS place, concat('DROP ', name) AS clause
      FROM held WHERE name NOT IN (SELECT name FROM wanted)
      UNION ALL
      SELECT place, concat(
        IF(name IN (SELECT name FROM held), 'MODIFY ', 'ADD '), name, ' ', type,
        coalesce(concat(' AFTER ', lag(name) OVER (ORDER BY place)), ' FIRST')
      )
      FROM wanted
    )
  SELECT concat(
    'ALTER TABLE ', {spare.text}, ' ', group_concat(clause ORDER BY place),
    ', COMMENT = ', quote({comment}), ', RENAME TO ', {filled.text}
  )
  FROM changes
)""",
    *_RUN_STATEMENT_IN_VARIABLE,
    "INSERT INTO {filled.sql} SELECT * FROM {new.sql}",
    """\
SET @sqltree = IF(
  (SELECT count(*) FROM {filled.sql}) = (SELECT count(*) FROM {new.sql}),
  concat(
    'RENAME TABLE ', {old.text}, ' TO ', {spare.text}, ', ', {filled.text}, ' TO ', {old.text}
  ),
  NULL
)""",
    *_RUN_STATEMENT_IN_VARIABLE,
    "DROP TABLE IF EXISTS {spare.sql}, {filled.sql}, {new.sql}",
)

MYSQL = Dialect(
    name="mysql",
    aliases=("mariadb",),
    executed_on="MySQL and MariaDB",
    limits=Limits(
        nesting=100, text_bytes=2**24, decimal_digits=65, has_infinity=False, name_length=64
    ),
    identifiers=(BACKTICKED,),
    rejected_names=(
        re.compile(r"\A[\x00-\x20\x7f]|[\t-\r ]\Z|[\U00010000-\U0010ffff]").search,
        "white space at either end, or a character beyond U+FFFF",
    ),
    # Hexadecimal reads the same under every `sql_mode` and connection character set.
    strings=(
        Quoting("_utf8mb4'{}'", {"'": "''"}, unless=r"[^ -~]|\\|^$"),
        Quoting("_utf8mb4 X'{hex}'"),
    ),
    type_names=STANDARD_TYPES
    | {
        Kind.INTEGER: "SIGNED",
        Kind.BOOLEAN: "SIGNED",
        Kind.STRING: "CHAR",
        Kind.TIME: "TIME(6)",
        Kind.TIMESTAMP: "DATETIME(6)",
        Kind.TIMESTAMPTZ: "DATETIME(6)",
    },
    nan="NULL",
    temporals={kind: STANDARD_TEMPORALS[kind] for kind in (Kind.DATE, Kind.TIME, Kind.TIMESTAMP)},
    has_nan=False,
    operands={
        Kind.STRING: "CAST(CONVERT({} USING utf8mb4) AS BINARY)",
        # A literal has no zone, but this reads the instant that a TIMESTAMP column stores.
        Kind.TIMESTAMPTZ: "UNIX_TIMESTAMP({})",
    },
    # MySQL's IN compares times as text, in which a column and a literal differ in trailing zeros.
    category_operands={
        Kind.TIME: "TRIM(TRAILING '.' FROM "
        "TRIM(TRAILING '0' FROM CAST(CAST({} AS TIME(6)) AS CHAR)))"
    },
    bounds={Kind.TIMESTAMPTZ: "{seconds}"},
    long_to_double=None,
    overflow_raises=True,
    declare_utf8="SET NAMES utf8mb4",
    # MariaDB reuses a subquery's result for rows that are equal in their collation, such as 'a'
    # and 'A', unless it is random.
    ensembles=EnsembleSyntax(
        item="CAST(JSON_UNQUOTE(JSON_EXTRACT({0}, '$[{index}]')) AS DOUBLE)",
        json_number='"{}"',  # MySQL's JSON parser can miss the nearest double, and CAST cannot
        within=f"(SELECT {{body}}\nFROM {_JSON_TABLE}\nWHERE rand() >= 0)",
        declaration="{column} {type} PATH '$[{index}]'",
        join=f"CROSS JOIN {_JSON_TABLE}",
        max_bound=2000,
    ),
    dates=DateSyntax(
        parts={
            Part.WEEKDAY: "(WEEKDAY({}) + 1)",
            Part.MONTH: "MONTH({})",
            Part.DAY: "DAYOFMONTH({})",
            Part.DAY_OF_YEAR: "DAYOFYEAR({})",
            Part.HOUR: "HOUR({})",
        },
        clocks={
            Kind.TIMESTAMPTZ: "TIMESTAMP '1970-01-01 00:00:00' + "
            "INTERVAL FLOOR(UNIX_TIMESTAMP({})) SECOND"
        },
    ),
    compact=CompactSyntax(
        bit="1 << ({})",
        set_test="ascii(substr(X'{hex}', {number} DIV 8 + 1, 1)) & 128 >> ({number} & 7)",
        joins_only_doubles=True,
    ),
    tables=TableSyntax(
        create=create_table_with("COMMENT = {comment}"), swap=_SWAP, drops_columns=True
    ),
)
