"""Trino's dialect."""

from sqltree.model.columns import Kind, Part
from sqltree.sql.dialects.common import (
    CONTROLS,
    DOUBLE_QUOTED,
    SINGLE_QUOTED,
    STANDARD_TEMPORALS,
    STANDARD_TYPES,
    by_code,
    create_table_with,
    swap_by_renaming,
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

_EPOCH = "TIMESTAMP '1970-01-01 00:00:00'"


def _count_ticks(clock: str, zero: str) -> str:
    """No function counts below a millisecond, so the fraction is read from the text."""
    seconds = f"date_diff('second', {zero}, date_trunc('second', {clock}))"
    return f"{seconds} * {{unit}} + CAST(substr(CAST({clock} AS VARCHAR), -{{scale}}) AS BIGINT)"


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
    dates=DateSyntax(
        parts={
            Part.WEEKDAY: "CAST(day_of_week({}) AS INTEGER)",
            Part.MONTH: "CAST(month({}) AS INTEGER)",
            Part.DAY: "CAST(day({}) AS INTEGER)",
            Part.DAY_OF_YEAR: "CAST(day_of_year({}) AS INTEGER)",
            Part.HOUR: "CAST(hour({}) AS INTEGER)",
        },
        clocks={Kind.TIMESTAMPTZ: "{} AT TIME ZONE 'UTC'"},
    ),
    compact=CompactSyntax(
        bit="bitwise_left_shift(BIGINT '1', {})",
        mask_test="bitwise_and({bit}, {mask}) > 0",
        set_test="bitwise_right_shift(from_base(substr('{hex}', {number} / 4 + 1, 1), 16), "
        "3 - {number} % 4) % 2 = 1",
        string_lookup="element_at(CAST(json_parse({json}) AS MAP(VARCHAR, INTEGER)), {key})",
        join="CROSS JOIN UNNEST(\n{arrays}\n) AS {name} ({columns})",
    ),
    view="{create} COMMENT {comment} AS\n{query}",
    tables=TableSyntax(
        create=create_table_with("COMMENT {comment}"),
        excluding="TABLE(exclude_columns(TABLE(\n{query}\n), DESCRIPTOR({columns})))",
        swap=swap_by_renaming("sql"),
    ),
    training=TrainingSyntax(
        keys={
            Kind.STRING: "{0}",
            Kind.FLOAT: "IF(is_nan({0}), NULL, CAST({0} AS DOUBLE) + 0e0)",  # -0.0 + 0 is 0.0
            Kind.DECIMAL: "CAST(replace(CAST({0} AS VARCHAR), '.', '') AS {type})",
            Kind.DATE: "date_diff('day', DATE '1970-01-01', {0})",
            Kind.TIME: _count_ticks("CAST({0} AS TIME({scale}))", "TIME '00:00:00'"),
            Kind.TIMESTAMP: _count_ticks("CAST({0} AS TIMESTAMP({scale}))", _EPOCH),
            Kind.TIMESTAMPTZ: _count_ticks(
                "CAST({0} AT TIME ZONE 'UTC' AS TIMESTAMP({scale}))", _EPOCH
            ),
        },
        unless_nan="IF(is_nan({0}), NULL, {0})",
        bit_and="bitwise_and({0}, {1})",
        shift_right="bitwise_right_shift({0}, {1})",
        bit_count="bit_count({}, 64)",
        flags_type="VARCHAR",
        flag_is_set="substr(to_utf8({flags}), {position} + 1, 1) = X'31'",
        hex="to_hex(to_utf8({}))",
        first_characters="substr({text}, 1, {count})",
        last_characters="substr({text}, greatest(length({text}) - {count}, 0) + 1)",
        array_type="ARRAY({})",
        json_array="CAST(split('{items}', ',') AS ARRAY({type}))",
        same_or_both_null="({0} IS NULL) = ({1} IS NULL) AND "
        "coalesce(CAST({0} AS VARCHAR), '') = coalesce(CAST({1} AS VARCHAR), '')",
        explode="CROSS JOIN UNNEST({}, sequence(0, {last})) AS items (value, place)",
    ),
)
