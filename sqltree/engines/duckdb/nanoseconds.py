"""Keeping nanoseconds on DuckDB 1.x.

It cuts zoned timestamps to microseconds without a word, cannot read Parquet's nanosecond times, and
writes those as text. It also reads INT96 by way of nanoseconds, which wrap around outside the years
1678 to 2261. A source with such columns is therefore read by pyarrow, and reaches it as a stream.
"""

from collections.abc import Mapping, Sequence

import duckdb
import pyarrow as pa

from sqltree.sources import ArrowStream, Source
from sqltree.sources.arrow_types import plain_type

_INSTANT, _TIME = pa.timestamp("ns", "UTC"), pa.time64("ns")


def for_reading(source: Source, names: Sequence[str]) -> Source:
    """Zoned nanoseconds lose their zone and stay in UTC, which keys and conditions allow for."""
    return _stream_if_affected(source, names, {_INSTANT: pa.timestamp("ns")})


def for_writing(source: Source, names: Sequence[str]) -> Source:
    """Zoned timestamps and times become microseconds, and a value that needs more is an error."""
    return _stream_if_affected(
        source, names, {_INSTANT: pa.timestamp("us", "UTC"), _TIME: pa.time64("us")}
    )


def _stream_if_affected(
    source: Source, names: Sequence[str], casts: Mapping[pa.DataType, pa.DataType]
) -> Source:
    types = {name: plain_type(source.schema.field(name).type) for name in names}
    has_nanoseconds = any(each in (_INSTANT, _TIME) for each in types.values())
    is_affected = has_nanoseconds or source.has_int96(names)
    if not (is_affected and duckdb.__version__.startswith("1.")):
        return source
    new_types = {name: casts[old] for name, old in types.items() if old in casts}
    fields = [field.with_type(new_types.get(field.name, field.type)) for field in source.schema]
    return ArrowStream(pa.schema(fields), source.description, source.batches)
