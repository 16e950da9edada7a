"""PostgreSQL's dialect."""

from dataclasses import replace

from sqltree.model.columns import Kind, Part
from sqltree.model.values import INFINITE_DAYS, INFINITE_TICKS
from sqltree.sql.dialects.common import (
    CONTROLS,
    DOUBLE_QUOTED,
    STANDARD_TEMPORALS,
    STANDARD_TYPES,
    backslash_escapes,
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
from sqltree.sql.dialects.training_syntax import TrainingSyntax

# One block is one transaction. The old table is refilled, so that its grants, indexes and views
# stay. DELETE lets readers go on seeing the old rows, which TRUNCATE would not.
_SWAP = """\
DO ${tag}$
DECLARE
  new_table regclass := {new.text};
  old_table regclass := (
    SELECT oid FROM pg_class
    WHERE relname = {old.bare_text} AND relkind IN ('r', 'p')
      AND relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = new_table)
  );
  change text;
  names text;
BEGIN
  IF old_table IS NULL THEN
    ALTER TABLE {new.sql} RENAME TO {old.bare};
    RETURN;
  END IF;
  EXECUTE concat('LOCK TABLE ', old_table, ' IN EXCLUSIVE MODE');
  IF row_security_active(old_table) THEN
    RAISE 'row security hides rows of %; run this script as a role that bypasses it', old_table;
  END IF;
  IF EXISTS (
    SELECT FROM pg_constraint WHERE confrelid = old_table AND confdeltype IN ('c', 'n', 'd')
  ) THEN
    RAISE 'emptying % would change a table that refers to it; drop that foreign key', old_table;
  END IF;
  EXECUTE concat('DELETE FROM ', old_table);
  FOR change IN
    WITH typed AS (
      SELECT attrelid, attnum, attname, format_type(atttypid, atttypmod) AS type
      FROM pg_attribute WHERE attnum > 0 AND NOT attisdropped
    )
    SELECT CASE
      WHEN wanted.type IS NULL THEN concat('DROP COLUMN ', quote_ident(attname))
      WHEN held.type IS NULL THEN concat('ADD COLUMN ', quote_ident(attname), ' ', wanted.type)
      ELSE concat('ALTER COLUMN ', quote_ident(attname), ' TYPE ', wanted.type, ' USING NULL')
    END
    FROM (SELECT * FROM typed WHERE attrelid = new_table) AS wanted
    FULL JOIN (SELECT * FROM typed WHERE attrelid = old_table) AS held USING (attname)
    WHERE wanted.type IS DISTINCT FROM held.type
    ORDER BY wanted.attnum
  LOOP
    EXECUTE concat('ALTER TABLE ', old_table, ' ', change);
  END LOOP;
  SELECT string_agg(quote_ident(attname), ', ') INTO names
  FROM pg_attribute WHERE attrelid = new_table AND attnum > 0 AND NOT attisdropped;
  EXECUTE concat('INSERT INTO ', old_table, ' (', names, ') SELECT ', names, ' FROM ', new_table);
  IF (SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = old_table) THEN
    EXECUTE concat('COMMENT ON TABLE ', old_table, ' IS ', quote_literal({comment}));
  ELSE
    RAISE WARNING 'only the owner of % can give it the comment of the new model', old_table;
  END IF;
  DROP TABLE {new.sql};
END
${tag}$"""

# As one block, a statement and its comment succeed or fail together.
_CREATE_VIEW = """\
DO ${tag}$ BEGIN
{create} AS
{query};
COMMENT ON VIEW {name} IS {comment};
END ${tag}$"""
# Compiling the trees would take several times as long as running them.
_CREATE_TABLE = """\
DO ${tag}$ BEGIN
SET LOCAL jit = off;
{verb} TABLE {name} AS
SELECT
{items}
FROM {source};
COMMENT ON TABLE {name} IS {comment};
END ${tag}$"""

_TICKS = "(extract(epoch FROM {0}) * {unit})::bigint"


def _with_infinities(key: str, infinity: int) -> str:
    ends = f"WHEN {{0}} = 'infinity' THEN {infinity} WHEN {{0}} = '-infinity' THEN -{infinity}"
    return f"CASE WHEN isfinite({{0}}) THEN {key} {ends} END"


POSTGRES = Dialect(
    name="postgres",
    executed_on="PostgreSQL",
    # A longer decimal would overflow the double as which it is tested for NaN.
    limits=Limits(nesting=900, name_length=63, name_unit="bytes", decimal_digits=308),
    identifiers=(
        replace(DOUBLE_QUOTED, unless=f"[{CONTROLS}]"),
        Quoting('U&"{}"', {'"': '""'} | by_code(CONTROLS + "\\", r"\{:04X}")),
    ),
    fold_case=None,
    # Only in E'' does a backslash mean the same under every setting. No text can hold NUL.
    strings=(
        Quoting("'{}'", {"'": "''"}, unless=rf"[{CONTROLS}\\]"),
        Quoting("E'{}'", backslash_escapes(r"\u{:04x}") | {"'": "''"}, unless=r"\0"),
    ),
    type_names=STANDARD_TYPES
    | {Kind.FLOAT: "DOUBLE PRECISION", Kind.DECIMAL: "NUMERIC", Kind.STRING: "TEXT"},
    double="'{}'::float8",  # a bare 1e0 is a decimal
    infinities=("'-Infinity'::float8", "'Infinity'::float8"),
    nan="'NaN'::float8",
    temporals=STANDARD_TEMPORALS,
    is_nan="{0} = 'NaN'::float8",
    not_nan="{0} <> 'NaN'::float8",
    operands={Kind.STRING: 'CAST({} AS TEXT) COLLATE "C"'},
    to_double="{0}::float8",
    long_to_double=None,
    overflow_raises=True,
    declare_utf8="SET client_encoding = 'UTF8'",
    # Without OFFSET, each value would be written out wherever it is read.
    ensembles=EnsembleSyntax(
        array="ARRAY[{}]",
        within="(SELECT {body}\nFROM (SELECT\n{named}\nOFFSET 0) AS {name})",
        carrier="CROSS JOIN LATERAL (SELECT {value} AS scores OFFSET 0) AS {name}",
        carried="{0}.scores[{place}]",
        max_bound=1664,
    ),
    dates=DateSyntax(
        parts={
            Part.WEEKDAY: "extract(isodow FROM {})::integer",
            Part.MONTH: "extract(month FROM {})::integer",
            Part.DAY: "extract(day FROM {})::integer",
            Part.DAY_OF_YEAR: "extract(doy FROM {})::integer",
            Part.HOUR: "extract(hour FROM {})::integer",
        },
        clocks={Kind.TIMESTAMPTZ: "{} AT TIME ZONE 'UTC'"},
    ),
    compact=CompactSyntax(
        set_test="get_bit(X'{hex}', {number}) = 1",
        string_lookup="({json}::jsonb ->> ({key}))::integer",
    ),
    view=_CREATE_VIEW,
    tables=TableSyntax(create=_CREATE_TABLE, swap=(_SWAP,), drops_columns=True),
    training=TrainingSyntax(
        keys={
            Kind.STRING: '{0} COLLATE "C"',
            Kind.FLOAT: "nullif({0}::float8 + '0'::float8, 'NaN')",  # -0.0 plus zero is 0.0
            Kind.BOOLEAN: "{0}::integer::bigint",
            Kind.DECIMAL: "CAST({0} * {unit} AS {type})",
            Kind.DATE: _with_infinities("({0} - DATE '1970-01-01')::bigint", INFINITE_DAYS),
            Kind.TIME: _TICKS,
            Kind.TIMESTAMP: _with_infinities(_TICKS, INFINITE_TICKS),
            Kind.TIMESTAMPTZ: _with_infinities(_TICKS, INFINITE_TICKS),
        },
        one_if="CAST(CAST({condition} AS INTEGER) AS {type})",
        bucket="width_bucket({key}, {edges})",
        bit_count="bit_count(CAST({} AS BIT(64)))",
        flags_type="VARBIT",
        flag_is_set="get_bit({flags}, {position}) = 1",
        hex="upper(encode(convert_to({}, 'UTF8'), 'hex'))",
        json_array="CAST('{{{items}}}' AS {type}[])",
        materialized="MATERIALIZED ",
        shared_scan="NOT MATERIALIZED ",  # parallel workers cannot read a materialized one
        fence="OFFSET 0",
        same_or_both_null="ARRAY[{0}] = ARRAY[{1}]",
    ),
)
