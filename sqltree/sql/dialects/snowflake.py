"""Snowflake's dialect."""

from sqltree.model.columns import Kind, Part
from sqltree.sql.dialects.common import (
    DOUBLE_QUOTED,
    STANDARD_TYPES,
    backslash_escapes,
    by_code,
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

SNOWFLAKE = Dialect(
    name="snowflake",
    # IN may take only 50 values where they are casts, or the column is collated.
    limits=Limits(
        view_bytes=95_000,
        list_values=50,
        decimal_places=37,
        clock_digits=9,
        name_length=255,
    ),
    identifiers=(DOUBLE_QUOTED,),
    fold_case=None,
    # The `snow sql` client rewrites `&&`, `&name` and `<% name %>`, also inside quotes.
    strings=(
        Quoting("'{}'", backslash_escapes(r"\u{:04x}") | {"'": "''"} | by_code("&%", r"\x{:02x}")),
    ),
    type_names=STANDARD_TYPES | {Kind.TIMESTAMP: "TIMESTAMP_NTZ", Kind.TIMESTAMPTZ: "TIMESTAMP_TZ"},
    double="'{}'::DOUBLE",  # a bare 1e0 is a decimal
    temporals={
        Kind.DATE: "TO_DATE('{iso}', 'YYYY-MM-DD')",
        Kind.TIME: "TO_TIME('{padded}', 'HH24:MI:SS.FF9')",
        Kind.TIMESTAMP: "TO_TIMESTAMP_NTZ('{padded}', 'YYYY-MM-DD HH24:MI:SS.FF9')",
        Kind.TIMESTAMPTZ: "TO_TIMESTAMP_TZ('{padded} +00:00', 'YYYY-MM-DD HH24:MI:SS.FF9 TZH:TZM')",
    },
    is_nan="{0} = 'NaN'::DOUBLE",
    not_nan="{0} <> 'NaN'::DOUBLE",
    operands={Kind.STRING: "COLLATE({}, 'utf8')"},
    ensembles=EnsembleSyntax(
        item="{0}[{index}]::DOUBLE",
        within="TRANSFORM([[\n{values}\n]], {name} ->\n{body}\n)[0]",
        reference="{name}[{index}]",
        keeps_type=False,
    ),
    without=" EXCLUDE ({})",
    dates=DateSyntax(
        parts={
            Part.WEEKDAY: "DAYOFWEEKISO({})",
            Part.MONTH: "MONTH({})",
            Part.DAY: "DAYOFMONTH({})",
            Part.DAY_OF_YEAR: "DAYOFYEAR({})",
            Part.HOUR: "HOUR({})",
        },
        clocks={Kind.TIMESTAMPTZ: "CONVERT_TIMEZONE('UTC', {})"},
    ),
    compact=CompactSyntax(
        bit="bitshiftleft(1, {})",
        mask_test="bitand({bit}, {mask}) > 0",
        set_test="getbit(ascii(substr('{letters}', floor({number} / 4) + 1, 1)), "
        "mod({number}, 4)) = 1",
    ),
    view="{create} COMMENT = {comment} AS\n{query}",
    tables=TableSyntax(create=create_table_with("COMMENT = {comment}")),
    keep_grants=" COPY GRANTS",
)
