"""SQL Server's dialect, T-SQL."""

from sqltree.model.columns import Kind, Part
from sqltree.sql.dialects.common import BOUND_IN_SUBQUERY, CONTROLS, STANDARD_TYPES, by_code
from sqltree.sql.dialects.record import (
    CompactSyntax,
    DateSyntax,
    Dialect,
    EnsembleSyntax,
    Limits,
    Quoting,
    TableSyntax,
)

_TEMPORAL_TYPES = {
    Kind.DATE: "DATE",
    Kind.TIME: "TIME(7)",
    Kind.TIMESTAMP: "DATETIME2(7)",
    Kind.TIMESTAMPTZ: "DATETIMEOFFSET(7)",  # text without an offset is read as UTC
}

# A table that can take the rows is refilled, and keeps its grants and indexes. The statements are
# text, since the ones that do not apply would not compile.
_SWAP = """\
DECLARE @{tag} NVARCHAR(MAX) = CASE
  WHEN (
    SELECT name, system_type_name, CAST(is_identity_column AS INT) AS is_identity
    FROM sys.dm_exec_describe_first_result_set(concat('SELECT * FROM ', {old.text}), NULL, 0)
    ORDER BY column_ordinal FOR XML RAW
  ) = (
    SELECT name, system_type_name, 0 AS is_identity
    FROM sys.dm_exec_describe_first_result_set(concat('SELECT * FROM ', {new.text}), NULL, 0)
    ORDER BY column_ordinal FOR XML RAW
  )
  THEN concat('TRUNCATE TABLE ', {old.text}, '; INSERT INTO ', {old.text}, ' SELECT *')
  ELSE concat('DROP TABLE IF EXISTS ', {old.text}, '; SELECT * INTO ', {old.text})
END + concat(' FROM ', {new.text});
BEGIN TRY
  BEGIN TRANSACTION;
  EXEC (@{tag});
  COMMIT;
END TRY
BEGIN CATCH
  IF @@TRANCOUNT > 0 ROLLBACK;
  THROW;
END CATCH"""

SQLSERVER = Dialect(
    name="sqlserver",
    limits=Limits(
        nesting=10,
        text_bytes=2**27,
        names_and_constants=65_535,
        clock_digits=7,
        has_infinity=False,
        has_subnormals=False,
        name_length=128,
        name_unit="UTF-16 units",
    ),
    identifiers=(Quoting("[{}]", {"]": "]]"}),),
    fold_case=lambda name: name.lower().rstrip(" "),
    # A backslash before a line break would swallow it, and sqlcmd replaces `$(x)`.
    strings=(
        Quoting("N'{}'", {"'": "''"}, unless=rf"[{CONTROLS}]|\$\("),
        Quoting(
            "(CAST(N'' AS NVARCHAR(MAX)) + N'{}')",
            {"'": "''"} | by_code(CONTROLS + "$", "' + NCHAR({}) + N'"),
        ),
    ),
    type_names=STANDARD_TYPES
    | {Kind.FLOAT: "FLOAT", Kind.BOOLEAN: "BIT", Kind.STRING: "NVARCHAR(MAX)"}
    | _TEMPORAL_TYPES,
    booleans=("CAST(0 AS BIT)", "CAST(1 AS BIT)"),
    nan="NULL",
    temporals={kind: f"CAST('{{iso}}' AS {name})" for kind, name in _TEMPORAL_TYPES.items()},
    constant_conditions=("1 = 0", "1 = 1"),
    has_nan=False,
    # Even a binary collation pads the shorter string with spaces.
    operands={Kind.STRING: "(CAST({} AS NVARCHAR(MAX)) + N'|') COLLATE Latin1_General_100_BIN2"},
    text_end="|",
    view_in_own_database=True,
    create_or_replace="CREATE OR ALTER",
    ensembles=EnsembleSyntax(
        item="CAST(JSON_VALUE({0}, '$[{index}]') AS FLOAT)",
        json_number="{}",
        within=BOUND_IN_SUBQUERY,
        join="CROSS APPLY (SELECT\n{named}\n) AS {name}",
        max_bound=4096,
        greatest_below="(SELECT max(number) FROM (VALUES {rows}) AS numbers (number) "
        "WHERE number < {bound})",
    ),
    dates=DateSyntax(
        parts={
            # DATEPART's weekday depends on DATEFIRST. The year 1 began on a Monday.
            Part.WEEKDAY: "(DATEDIFF(day, CAST('0001-01-01' AS DATE), CAST({} AS DATE)) % 7 + 1)",
            Part.MONTH: "DATEPART(month, {})",
            Part.DAY: "DATEPART(day, {})",
            Part.DAY_OF_YEAR: "DATEPART(dayofyear, {})",
            Part.HOUR: "DATEPART(hour, {})",
        },
        clocks={Kind.TIMESTAMPTZ: "CAST(SWITCHOFFSET({}, '+00:00') AS DATETIME2(7))"},
    ),
    compact=CompactSyntax(
        bit="power(CAST(2 AS BIGINT), {})",
        mask_test="{bit} & CAST({mask} AS BIGINT) > 0",
        set_test="ascii(substring('{letters}', {number} / 4 + 1, 1)) & power(2, {number} % 4) > 0",
    ),
    tables=TableSyntax(
        create="SELECT\n{items}\nINTO {name}\nFROM {source}",
        swap=(_SWAP, "DROP TABLE {new.sql}"),
        # A SELECT INTO that fails leaves an empty table, which the rest must not read.
        before_swap=("SET XACT_ABORT ON",),
        drops_columns=True,
    ),
)
