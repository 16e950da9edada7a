"""BigQuery's dialect, GoogleSQL."""

import string
import unicodedata

from sqltree.model.columns import Kind, Part
from sqltree.sql.dialects.common import (
    STANDARD_TEMPORALS,
    STANDARD_TYPES,
    ascii_lower,
    backslash_escapes,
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

_ESCAPES = backslash_escapes(r"\u{:04x}")
_STRUCT = "UNNEST([STRUCT(\n{named}\n)]) AS {name}"
_NAME_CATEGORIES = ("L", "M", "N", "Pc", "Pd", "Z")  # Unicode's general categories
_NAME_SYMBOLS = "&%=+:'<>#|" + string.whitespace
_RESERVED_PREFIXES = ("_table_", "_file_", "_partition")


def _is_rejected(name: str) -> bool:
    return ascii_lower(name).startswith(_RESERVED_PREFIXES) or not all(map(_may_be_in_name, name))


def _may_be_in_name(character: str) -> bool:
    category = unicodedata.category(character)
    return character in _NAME_SYMBOLS or category.startswith(_NAME_CATEGORIES)


BIGQUERY = Dialect(
    name="bigquery",
    executed_on="GoogleSQL (zetasql)",
    limits=Limits(text_bytes=10**6, view_bytes=256_000, name_length=300),
    identifiers=(Quoting("`{}`", _ESCAPES | {"`": r"\`"}),),
    rejected_names=(
        _is_rejected,
        "a character other than letters, digits, white space and _ - & % = + : ' < > # |, "
        "or the prefix _TABLE_, _FILE_ or _PARTITION",
    ),
    strings=(Quoting("'{}'", _ESCAPES | {"'": r"\'"}),),
    type_names=STANDARD_TYPES
    | {
        Kind.INTEGER: "INT64",
        Kind.FLOAT: "FLOAT64",
        Kind.DECIMAL: "BIGNUMERIC",
        Kind.BOOLEAN: "BOOL",
        Kind.STRING: "STRING",
        Kind.TIMESTAMP: "DATETIME",
        Kind.TIMESTAMPTZ: "TIMESTAMP",
    },
    infinities=("CAST('-inf' AS FLOAT64)", "CAST('inf' AS FLOAT64)"),
    nan="CAST('nan' AS FLOAT64)",
    decimal="BIGNUMERIC '{0}'",  # a bare 1.5 is a double
    temporals=STANDARD_TEMPORALS
    | {Kind.TIMESTAMP: "DATETIME '{iso}'", Kind.TIMESTAMPTZ: "TIMESTAMP '{iso}+00:00'"},
    is_nan="IS_NAN({0})",
    not_nan="NOT IS_NAN({0})",
    operands={Kind.STRING: "COLLATE({}, '')"},
    overflow_raises=True,
    view_needs_dataset=True,
    view="{create} OPTIONS (description = {comment}) AS\n{query}",
    tables=TableSyntax(create=create_table_with("OPTIONS (description = {comment})")),
    ensembles=EnsembleSyntax(
        item="{0}[OFFSET({index})]",
        within=f"(SELECT {{body}}\nFROM {_STRUCT})",
        join=f"CROSS JOIN {_STRUCT}",
    ),
    without=" EXCEPT ({})",
    dates=DateSyntax(
        parts={
            Part.WEEKDAY: "(MOD(EXTRACT(DAYOFWEEK FROM {}) + 5, 7) + 1)",
            Part.MONTH: "EXTRACT(MONTH FROM {})",
            Part.DAY: "EXTRACT(DAY FROM {})",
            Part.DAY_OF_YEAR: "EXTRACT(DAYOFYEAR FROM {})",
            Part.HOUR: "EXTRACT(HOUR FROM {})",
        },
        clocks={Kind.TIMESTAMPTZ: "DATETIME({}, 'UTC')"},
    ),
    compact=CompactSyntax(
        bit="1 << ({})",
        set_test="ascii(substr(b'{letters}', div({number}, 4) + 1, 1)) >> ({number} & 3) & 1 = 1",
    ),
)
