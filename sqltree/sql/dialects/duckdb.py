"""DuckDB's dialect, for exported models and for the statements of a fit."""

from sqltree.model.columns import Kind, Part
from sqltree.sql.dialects.common import (
    CONTROLS,
    DOUBLE_QUOTED,
    SINGLE_QUOTED,
    STANDARD_TEMPORALS,
    STANDARD_TYPES,
    ascii_lower,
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

# The old table is refilled, so that its indexes and constraints stay. A misfit is found before
# BEGIN, since an error after it leaves the connection waiting for ROLLBACK. `held` is a row with
# the old table's types, and the new one's for the columns that it lacks.
_COUNT_IF_IT_FITS = """\
SET VARIABLE {tag} = CASE
  WHEN EXISTS (
    SELECT lower(column_name) FROM (DESCRIBE {new.sql}) WHERE column_name NOT IN [{addable}]
    EXCEPT SELECT lower(column_name) FROM (DESCRIBE {old.sql})
  ) THEN error('the table to replace lacks a column of the result; drop it first')
  WHEN EXISTS (
    FROM {new.sql} AS {tag}
    LEFT JOIN (SELECT {tag} AS held FROM (FROM {old.sql}, {new.sql} LIMIT 0) AS {tag}) AS types
      ON true
    WHERE TRY(cast_to_type(cast_to_type({tag}, types.held), {tag})) IS DISTINCT FROM {tag}
  ) THEN error('the types of the table to replace would alter the result; drop it first')
  ELSE (SELECT count(*) FROM {new.sql})
END"""
_SWAP = (
    "CREATE TABLE IF NOT EXISTS {old.sql} AS FROM {new.sql} LIMIT 0",
    "RESET VARIABLE {tag}",
    _COUNT_IF_IT_FITS,
    "BEGIN",
    "ALTER TABLE {old.sql} ADD COLUMN IF NOT EXISTS {column}",
    "COMMENT ON TABLE {old.sql} IS {comment}",
    "DELETE FROM {old.sql}",
    "INSERT INTO {old.sql} BY NAME FROM {new.sql}",
    # Some errors do not abort the transaction, which a client that goes on would then commit.
    # As a bare query, the check would print its message as a heading even when all is well.
    """\
SET VARIABLE {tag} = (
  SELECT error('an earlier statement failed, so the table keeps its old rows')
  FROM {old.sql} HAVING count(*) IS DISTINCT FROM getvariable('{tag}')
)""",
    "COMMIT",
    "DROP TABLE {new.sql}",
)

DUCKDB = Dialect(
    name="duckdb",
    executed_on="DuckDB",
    limits=Limits(nesting=900, integers=range(-(2**127), 2**128), clock_digits=9),
    identifiers=(DOUBLE_QUOTED,),
    fold_case=ascii_lower,
    strings=(
        SINGLE_QUOTED,
        Quoting("E'{}'", backslash_escapes(r"\x{:02x}") | {"'": "''"}, unless=r"[\0\x80-\x9f]"),
        Quoting("concat('{}')", {"'": "''"} | by_code(CONTROLS, "', chr({}), '")),
    ),
    type_names=STANDARD_TYPES,
    temporals=STANDARD_TEMPORALS,
    nanosecond_temporals={
        Kind.TIME: "TIME_NS '{iso}'",
        Kind.TIMESTAMP: "TIMESTAMP_NS '{iso}'",
        Kind.TIMESTAMPTZ: "TIMESTAMPTZ_NS '{iso}+00:00'",
    },
    # Most writers leave NaN out of a Parquet file's statistics. The optimizer trusts them, and
    # folds `isnan(x)` and comparisons to constants; these two functions it leaves alone.
    is_nan="NOT (isfinite({0}) OR isinf({0}))",
    not_nan="(isfinite({0}) OR isinf({0}))",
    operands={
        Kind.STRING: 'CAST({} AS VARCHAR) COLLATE "binary"',
        Kind.TIME: "CAST({} AS TIME_NS)",  # times of different units do not compare
    },
    rounds_integers_to_float=True,
    # From five values up, each IN or `list_contains` becomes a join that every row passes through.
    # That pays only for the few lists that are too long to search one value at a time.
    slow_in_lengths=range(5, 1000),
    list_position="list_position([{values}], {column})",
    ensembles=EnsembleSyntax(
        within="list_transform([[\n{values}\n]], lambda {name}:\n{body}\n)[1]",
        reference="{name}[{place}]",
        lookup="[{results}][list_position([{keys}], {subject})]",
    ),
    without=" EXCLUDE ({})",
    dates=DateSyntax(
        parts={
            Part.WEEKDAY: "isodow({})",
            Part.MONTH: "month({})",
            Part.DAY: "day({})",
            Part.DAY_OF_YEAR: "dayofyear({})",
            Part.HOUR: "hour({})",
        },
        # A cast may round nanoseconds up into the next day, so a microsecond is then taken off.
        clocks={
            Kind.TIMESTAMP: "{0}::TIMESTAMP - to_microseconds(({0}::TIMESTAMP > {0})::INT)",
            Kind.TIMESTAMPTZ: "make_timestamp(epoch_us({0}::TIMESTAMPTZ) - "
            "({0}::TIMESTAMPTZ > {0})::INT)",
        },
        zoned_nanoseconds="make_timestamp(epoch_us(timezone('UTC', {})))",
    ),
    compact=CompactSyntax(
        trees_as_columns=True,
        leaf_lookup="('[{numbers}]'::DOUBLE[])[{place}]",
        set_test="get_bit(unhex('{hex}')::BIT, {number}) = 1",
        string_lookup="enum_code(TRY_CAST({key} AS ENUM({strings})))::INTEGER + {first}",
    ),
    # After an error the shell skips the rest of the line, and so labels no older table or view.
    view="{create} AS\n{query}; COMMENT ON VIEW {name} IS {comment}",
    tables=TableSyntax(
        create=TableSyntax.create + "; COMMENT ON TABLE {name} IS {comment}", swap=_SWAP
    ),
    training=TrainingSyntax(
        small_integers=(
            (2**8 - 1, "UTINYINT"),
            (2**16 - 1, "USMALLINT"),
            (2**31 - 1, "INTEGER"),
            (2**63 - 1, "BIGINT"),
        ),
        wide_integer="HUGEINT",
        has_wide_sums=True,
        word="UBIGINT",
        is_word_signed=False,
        quotient="{0} // {1}",
        flags_type="BIT",
        flag_is_set="get_bit({flags}, CAST({position} AS INTEGER)) = 1",
        array="[{}]",
        element="{array}[CAST({index} AS BIGINT) + 1]",
        element_at_double="{array}[CAST({index} + 1e0 AS BIGINT)]",
        semi_join="{left} SEMI JOIN {right} USING ({keys})",
        materialized="MATERIALIZED ",
        shared_scan="MATERIALIZED ",
        unnest="unnest({})",
        sorted_array="list({value} ORDER BY {key})",
        positional_join="POSITIONAL JOIN",
    ),
)
