"""Trino's dialect."""

from sqltree.model.columns import Kind
from sqltree.sql.dialects.common import (
    CONTROLS,
    DOUBLE_QUOTED,
    SINGLE_QUOTED,
    STANDARD_TEMPORALS,
    STANDARD_TYPES,
    by_code,
    swap_by_renaming,
)
from sqltree.sql.dialects.record import (
    CompactSyntax,
    Dialect,
    EnsembleSyntax,
    Limits,
    Quoting,
    TableSyntax,
)

TRINO = Dialect(
    name="trino",
    executed_on="Trino",
    limits=Limits(
        text_bytes=10**6,
        splits_per_method=100,
        columns_per_method=100,
        constants_per_class=65_535,
        clock_digits=9,
    ),
    identifiers=(DOUBLE_QUOTED,),
    strings=(SINGLE_QUOTED, Quoting("U&'{}'", {"'": "''"} | by_code(CONTROLS + "\\", r"\{:04X}"))),
    type_names=STANDARD_TYPES | {Kind.TIMESTAMPTZ: "TIMESTAMP WITH TIME ZONE"},
    infinities=("-infinity()", "infinity()"),
    nan="nan()",
    decimal="DECIMAL '{0}'",
    temporals=STANDARD_TEMPORALS | {Kind.TIMESTAMPTZ: "TIMESTAMP '{iso} UTC'"},
    is_nan="is_nan({0})",
    not_nan="NOT is_nan({0})",
    operands={Kind.STRING: "CAST({} AS VARCHAR)"},
    rounds_integers_to_float=True,
    in_tells_zeros_apart=True,
    ensembles=EnsembleSyntax(
        array="ARRAY[{}]",
        within="transform(ARRAY[ARRAY[\n{values}\n]], {name} ->\n{body}\n)[1]",
        reference="{name}[{place}]",
        join="CROSS JOIN UNNEST(ARRAY[ARRAY[\n{values}\n]]) AS {name}_row ({name})",
        max_bound=254,
    ),
    # An expression is compiled into one JVM method of at most 64 KB, but a lambda gets its own.
    own_method="transform(ARRAY[0], sqltree_unused ->\n{}\n)[1]",
    compact=CompactSyntax(
        bit="bitwise_left_shift(BIGINT '1', {})",
        mask_test="bitwise_and({bit}, {mask}) > 0",
        set_test="bitwise_right_shift(from_base(substr('{hex}', {number} / 4 + 1, 1), 16), "
        "3 - {number} % 4) % 2 = 1",
        string_lookup="element_at(CAST(json_parse({json}) AS MAP(VARCHAR, INTEGER)), {key})",
        join="CROSS JOIN UNNEST(\n{arrays}\n) AS {name} ({columns})",
    ),
    tables=TableSyntax(
        excluding="TABLE(exclude_columns(TABLE(\n{query}\n), DESCRIPTOR({columns})))",
        swap=swap_by_renaming("sql"),
    ),
)
