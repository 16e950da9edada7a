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
    return _streamed(source, names, {_INSTANT: pa.timestamp("ns")})


def for_writing(source: Source, names: Sequence[str]) -> Source:
    """Both become microseconds, and a value that needs the last digits is an error."""
    return _streamed(source, names, {_INSTANT: pa.timestamp("us", "UTC"), _TIME: pa.time64("us")})


def _streamed(
    source: Source, names: Sequence[str], casts: Mapping[pa.DataType, pa.DataType]
) -> Source:
    types = {name: plain_type(source.schema.field(name).type) for name in names}
    is_affected = source.has_int96(names) or not {_INSTANT, _TIME}.isdisjoint(types.values())
    if not (is_affected and duckdb.__version__.startswith("1.")):
        return source
    fields = (f.with_type(casts.get(types.get(f.name), f.type)) for f in source.schema)
    return ArrowStream(pa.schema(fields), source.description, source.batches)
