"""ClickHouse's dialect."""

from sqltree.model.columns import Kind, Part
from sqltree.sql.dialects.common import CONTROLS, backslash_escapes, by_code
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

# An escape stands for a byte, and UTF-8 has two for the later control characters.
_ESCAPES = backslash_escapes(r"\x{:02x}") | by_code(CONTROLS[-32:], r"\xc2\x{:02x}")

_TICKS = "reinterpretAsInt64(toDecimal64({0}, {scale}))"


def _trim_zeros(text: str, seconds_end: int) -> str:
    """A time's text without the trailing zeros that its column's unit gives it."""
    fraction = f"replaceRegexpOne(substring({text}, {seconds_end + 1}), '[.0]+$', '')"
    return f"concat(substring({text}, 1, {seconds_end}), {fraction})"


CLICKHOUSE = Dialect(
    name="clickhouse",
    executed_on="ClickHouse (chdb)",
    limits=Limits(
        nesting=100,
        text_bytes=2**18,
        syntax_nodes=50_000,
        clock_digits=9,
        years=range(1900, 2262),
        integers=range(-(2**63), 2**64),  # IN refuses a decimal beside a UInt64 column
    ),
    identifiers=(Quoting("`{}`", _ESCAPES | {"`": r"\`"}),),
    fold_case=None,
    strings=(Quoting("'{}'", _ESCAPES | {"'": r"\'"}),),
    type_names={
        Kind.INTEGER: "Nullable(Int64)",
        Kind.FLOAT: "Nullable(Float64)",
        Kind.DECIMAL: "Nullable(Decimal)",
        Kind.BOOLEAN: "Nullable(Bool)",
        Kind.STRING: "Nullable(String)",
        Kind.DATE: "Nullable(Date32)",
        Kind.TIME: "Nullable(Time64(9))",
        Kind.TIMESTAMP: "Nullable(DateTime64(9))",
        Kind.TIMESTAMPTZ: "Nullable(DateTime64(9, 'UTC'))",
    },
    infinities=("-inf", "inf"),
    nan="nan",
    decimal="toDecimal128('{0}', {scale})",
    temporals={
        Kind.DATE: "toDate32('{iso}')",
        Kind.TIMESTAMP: "toDateTime64('{iso}', 9, 'UTC')",
        Kind.TIMESTAMPTZ: "toDateTime64('{iso}', 9, 'UTC')",
    },
    # `isNaN` refuses a decimal column, which a model that was trained on floats may meet.
    is_nan="{0} <> {0}",
    not_nan="{0} = {0}",
    # As text, dates and clocks of every range and unit compare without overflow, and a timestamp
    # that had no zone in training is read on its column's own clock.
    operands={
        Kind.STRING: "toString({})",
        Kind.DATE: "toString({})",
        Kind.TIME: "toString({})",
        Kind.TIMESTAMP: "toString({})",
        Kind.TIMESTAMPTZ: "toString({}, 'UTC')",
    },
    category_operands={
        Kind.TIME: _trim_zeros("toString({0})", 8),
        Kind.TIMESTAMP: _trim_zeros("toString({0})", 19),
        Kind.TIMESTAMPTZ: _trim_zeros("toString({0}, 'UTC')", 19),
    },
    bounds={
        Kind.DATE: "'{iso}'",
        Kind.TIME: "'{padded}'",
        Kind.TIMESTAMP: "'{padded}'",
        Kind.TIMESTAMPTZ: "'{padded}'",
    },
    in_tells_zeros_apart=True,
    null_passes_not_in=True,
    to_double="toFloat64({0})",
    long_to_double="toFloat64(toString({0}))",
    ensembles=EnsembleSyntax(
        within="arrayMap({name} ->\n{body}\n, [[\n{values}\n]])[1]",
        reference="{name}[{place}]",
        exp="pow(e(), {})",  # some builds' `exp` is an approximation
    ),
    without=" EXCEPT ({})",
    dates=DateSyntax(
        parts={
            Part.WEEKDAY: "toDayOfWeek({})",
            Part.MONTH: "toMonth({})",
            Part.DAY: "toDayOfMonth({})",
            Part.DAY_OF_YEAR: "toDayOfYear({})",
            Part.HOUR: "toHour({})",
        },
        clocks={Kind.TIMESTAMPTZ: "toTimeZone({}, 'UTC')"},
    ),
    compact=CompactSyntax(
        bit="bitShiftLeft(toUInt64(1), {})",
        mask_test="bitAnd({bit}, {mask}) > 0",
        set_test="bitTest(ascii(substr('{letters}', intDiv({number}, 4) + 1, 1)), {number} % 4)",
        string_lookup="transform({key}, [{strings}], [{numbers}], 0)",
    ),
    view="{create} AS (\n{query}\n) COMMENT {comment}",
    tables=TableSyntax(
        create="{verb} TABLE {name} ENGINE = MergeTree ORDER BY tuple() AS (\n"
        "SELECT\n{items}\nFROM {source}\n) COMMENT {comment}"
    ),
    # A fit's statements run with `cast_keep_nullable`, so a value that cannot be NULL stays plain.
    training=TrainingSyntax(
        computed_types={Kind.INTEGER: "Int64", Kind.FLOAT: "Float64", Kind.STRING: "String"},
        small_integers=(
            (2**8 - 1, "UInt8"),
            (2**16 - 1, "UInt16"),
            (2**31 - 1, "Int32"),
            (2**63 - 1, "Int64"),
        ),
        wide_integer="Nullable(Decimal(38, 0))",
        decimal_type="Nullable(Decimal({}, {}))",
        word="UInt64",
        is_word_signed=False,
        keys={
            Kind.STRING: "{0}",
            Kind.FLOAT: "if(isNaN({0}), NULL, toFloat64({0}) + 0)",  # -0.0 plus zero is 0.0
            Kind.DECIMAL: "CAST(reinterpret(toDecimal128({0}, {scale}), 'Decimal(38, 0)') "
            "AS {type})",
            Kind.DATE: "toInt64(toDate32({0}))",
            Kind.TIME: _TICKS,
            Kind.TIMESTAMP: _TICKS,
            Kind.TIMESTAMPTZ: _TICKS,
        },
        floor_to_integer="toInt64(floor({}))",
        quotient="intDiv({0}, {1})",
        signed_count="toInt64({})",
        unless_nan="if(isNaN({0}), NULL, {0})",
        bit_and="bitAnd({0}, {1})",
        shift_right="bitShiftRight({0}, {1})",
        bit_count="bitCount({})",
        flags_type="String",
        flag_is_set="substring({flags}, {position} + 1, 1) = '1'",
        array="[{}]",
        array_type="Array({})",
        element="arrayElement({array}, {index} + 1)",
        array_position="toInt64(indexOf({array}, {item}))",
        json_array="CAST('[{items}]' AS Array({type}))",
        lead="lead(toNullable({}))",
        map_lookup="nullIf(transform({key}, {array}, range(1, {size} + 1), 0), 0)",
    ),
)
