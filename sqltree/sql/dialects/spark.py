"""The dialect of Spark and Databricks, for exported models and for the statements of a fit."""

import re
from dataclasses import replace

from sqltree.model.columns import Kind, Part
from sqltree.sql.dialects.common import (
    CONTROLS,
    STANDARD_TYPES,
    UNSAFE_IN_NAMES,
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

_SPECIAL = CONTROLS + "'\\$"
_UNQUOTABLE = rf"\$\{{|{UNSAFE_IN_NAMES}"
_CREATE_TABLE = create_table_with("COMMENT {comment}")

SPARK = Dialect(
    name="spark",
    aliases=("databricks",),
    executed_on="Spark",
    limits=Limits(nesting=100, comfortable_categories=40_000, name_length=255),
    # `${x}` is replaced before parsing, also inside quotes, and what a backslash or a doubled
    # quote means depends on the settings and the release.
    identifiers=(
        Quoting("`{}`", {"`": "``"}, unless=_UNQUOTABLE),
        Quoting("IDENTIFIER('`{}`')", {"`": "``"} | by_code(_SPECIAL, r"\u{:04x}")),
    ),
    # IDENTIFIER cannot stand beside a dot.
    path_clause=(_UNQUOTABLE, "IDENTIFIER({})"),
    strings=(
        Quoting("'{}'", unless=f"[{re.escape(_SPECIAL)}]"),
        Quoting("concat('{}')", by_code(_SPECIAL, "', chr({}), '")),
    ),
    type_names=STANDARD_TYPES
    | {Kind.STRING: "STRING", Kind.TIMESTAMP: "TIMESTAMP_NTZ", Kind.TIMESTAMPTZ: "TIMESTAMP_LTZ"},
    decimal="{0}BD",
    temporals={
        Kind.DATE: "DATE '{iso}'",
        Kind.TIME: "TIME '{iso}'",
        Kind.TIMESTAMP: "TIMESTAMP_NTZ '{iso}'",
        Kind.TIMESTAMPTZ: "TIMESTAMP_LTZ '{iso}+00:00'",
    },
    not_nan="{0} <> CAST('nan' AS DOUBLE)",  # `isnan(NULL)` is false
    # This drops a collation, also in releases that have no COLLATE.
    operands={Kind.STRING: "CAST(CAST({} AS BINARY) AS STRING)"},
    rounds_integers_to_float=True,
    in_tells_zeros_apart=True,
    long_to_double=None,
    all_columns="*",
    ensembles=EnsembleSyntax(
        array="array({})",
        item="{0}[{index}]",
        within="transform(array(array(\n{values}\n)), {name} ->\n{body}\n)[0]",
        reference="{name}[{index}]",
    ),
    without=" EXCEPT ({})",
    dates=DateSyntax(
        parts={
            Part.WEEKDAY: "(weekday({}) + 1)",
            Part.MONTH: "month({})",
            Part.DAY: "dayofmonth({})",
            Part.DAY_OF_YEAR: "dayofyear({})",
            Part.HOUR: "hour({})",
        },
        # Spark's own conversions pass through the session's clock, which repeats an hour in autumn.
        clocks={
            Kind.TIMESTAMPTZ: "TIMESTAMP_NTZ '1970-01-01 00:00:00' + "
            "unix_micros({}) * INTERVAL '0.000001' SECOND"
        },
    ),
    compact=CompactSyntax(
        bit="shiftleft(1L, {})",
        leaf_lookup="element_at(CAST(split('{numbers}', ',') AS ARRAY<DOUBLE>), {place})",
        set_test="getbit(ascii(substr(binary('{letters}'), {number} DIV 4 + 1, 1)), "
        "{number} & 3) = 1",
    ),
    view="{create} COMMENT {comment} AS\n{query}",
    tables=TableSyntax(create=_CREATE_TABLE, swap=swap_by_renaming("bare")),
    training=TrainingSyntax(
        small_integers=(
            (2**7 - 1, "TINYINT"),
            (2**15 - 1, "SMALLINT"),
            (2**31 - 1, "INTEGER"),
            (2**63 - 1, "BIGINT"),
        ),
        long_literal="{}L",
        # Spark's floor gives a BIGINT. A double too large for one is whole already.
        floor="CASE WHEN abs({0}) < 1e18 THEN CAST(floor({0}) AS DOUBLE) ELSE {0} END",
        floor_to_integer="floor({})",
        quotient="{0} div {1}",
        flags_type="STRING",
        flag_is_set="substr(CAST({flags} AS BINARY), {position} + 1, 1) = X'31'",
        array="`array`({})",  # after the bare word, Spark reads `>>` as the end of a type
        array_type="ARRAY<{}>",
        element="{array}[CAST({index} AS INTEGER)]",
        json_array="from_json({json}, 'ARRAY<{type}>')",
        semi_join="{left} SEMI JOIN {right} USING ({keys})",
        map_lookup="try_element_at(map_from_arrays({array}, sequence(1, {size})), {key})",
        explode="LATERAL VIEW posexplode({}) AS place, value",
        hash="hash({})",
        sort_within_tasks="SORT BY {}",
        fold="aggregate(sequence(1, {times}), {start}, (branch, unused) -> {step})",
        struct_type="STRUCT<{}>",
        struct_field="{name}: {type}",
    ),
)

# Its tables are Delta's. One statement replaces them, and keeps their grants and history.
DATABRICKS = replace(
    SPARK,
    tables=TableSyntax(
        create=_CREATE_TABLE,
        options_for_names=(
            r"[ ,;{}()\n\t=]",
            " TBLPROPERTIES ('delta.columnMapping.mode' = 'name')",
        ),
    ),
)
