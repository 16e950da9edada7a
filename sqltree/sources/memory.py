"""Tables, frames and arrays that are already in memory."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from sqltree.errors import InputError
from sqltree.model.records import plain_value
from sqltree.sources.arrow_types import convert
from sqltree.sources.schemas import Declarations, check_names, readable_schema
from sqltree.sources.source import ArrowTable, Source


class _MixedTypesError(InputError, TypeError):
    """A column's values have no type in common. Also a TypeError, as it is in scikit-learn."""


def is_instance(value: object, module: str, name: str) -> bool:
    """`isinstance` without an import: a library that is not loaded has no objects."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def check_dense(data: object) -> None:
    """Refuse a sparse matrix: with every zero stored, it might not fit in memory."""
    if any(is_instance(data, "scipy.sparse", name) for name in ("sparray", "spmatrix")):
        raise InputError(
            f"sparse data ({type(data).__name__}) is not supported; convert it with toarray(), "
            "or pass categories as they are, without one-hot encoding"
        )


def from_arrow(table: pa.Table, *, positional: bool = False) -> ArrowTable:
    """A table as a source. Only columns of a type that engines cannot read are copied."""
    schema = readable_schema(table.schema, "the table")
    columns = [convert(table.column(field.name), field.type) for field in schema]
    readable = pa.table(columns, schema=schema)
    declared = Declarations.from_schema(table.schema, lambda name: table.column(name).chunks)
    return ArrowTable(schema, "the table", readable, positional=positional, declared=declared)


def from_polars(frame: Any) -> ArrowTable:
    return from_arrow(without_int128(frame).to_arrow())


def without_int128(frame: Any) -> Any:
    """A Polars frame, eager or lazy, without the 128-bit integers that Arrow lacks."""
    polars = sys.modules["polars"]
    return frame.cast(dict.fromkeys((polars.Int128, polars.UInt128), polars.Decimal(38, 0)))


def from_pandas(frame: Any) -> ArrowTable:
    """A frame as a source, without its index. Converting by column lets an error name one."""
    names = [str(name) for name in frame.columns]
    check_names(names, "the pandas frame")
    return _from_columns({str(name): series for name, series in frame.items()})


def from_array(data: Any) -> ArrowTable:
    array = data if np.ma.isMaskedArray(data) else np.asarray(data)
    if array.ndim != 2:
        raise InputError(
            f"the array has shape {array.shape}, not rows and columns. Reshape your data: "
            "array.reshape(-1, 1) is one column, and array.reshape(1, -1) one row"
        )
    if not array.shape[1]:
        raise InputError(
            f"the array has no columns: 0 feature(s) (shape={array.shape}) "
            "while a minimum of 1 is required for a tree"
        )
    return _from_unnamed(list(array.T))


def from_rows(rows: Sequence[Any]) -> ArrowTable:
    """Dicts, or sequences of equal length. Each column finds its own type."""
    if all(isinstance(row, Mapping) for row in rows):
        keys = dict.fromkeys(key for row in rows for key in row)
        check_names([str(key) for key in keys], "the list of records")
        return _from_columns(
            {str(key): [plain_value(row.get(key)) for row in rows] for key in keys}
        )
    for number, row in enumerate(rows):
        if not (isinstance(row, list | tuple) or (isinstance(row, np.ndarray) and row.ndim == 1)):
            raise InputError(
                f"item {number} of the list is of type {type(row).__name__}; "
                "pass a list of paths, of dicts, or of rows such as [[1, 2], [3, 4]]"
            )
        if len(row) != len(rows[0]):
            raise InputError(f"row {number} has {len(row)} values, but row 0 has {len(rows[0])}")
    return _from_unnamed(list(zip(*rows, strict=True)))


def with_column(source: Source, name: str, values: Any, role: str) -> ArrowTable:
    """Append an array as the column `name`. `role` is the argument it came as, such as "y"."""
    if not isinstance(source, ArrowTable):
        raise InputError(
            f"{role} must be a column name when the data is not in memory, "
            f"not a value of type {type(values).__name__}"
        )
    if hasattr(values, "__array__") and not hasattr(values, "__len__"):
        values = np.asarray(values)
    shape = getattr(values, "shape", None)
    if shape is not None and len(shape) != 1:
        raise InputError(f"{role} has shape {tuple(shape)}; pass a column name or a 1-D array")
    if not hasattr(values, "__len__") or isinstance(values, str | bytes | Mapping | set):
        raise InputError(
            f"{role} is of type {type(values).__name__}; pass a column name or a 1-D array"
        )
    if len(values) != source.rows:
        raise InputError(f"{role} has {len(values):,} values but the data has {source.rows:,} rows")
    column = _column(values, role)
    if pa.types.is_nested(column.type) and not pa.types.is_run_end_encoded(column.type):
        raise InputError(f"{role} holds values of type {column.type}; pass a 1-D array")
    longer = from_arrow(source.table.append_column(name, column), positional=source.positional)
    return replace(longer, declared=source.declared)


def only_column(table: Any) -> Any:
    """The values of a frame or 2-D array that has one column, in their own type."""
    if is_instance(table, "pandas", "DataFrame"):
        return table.iloc[:, 0]
    if is_instance(table, "polars", "DataFrame"):
        return table.to_series()
    if isinstance(table, pa.Table | pa.RecordBatch):
        return table.column(0)
    return np.ravel(table)


def _from_unnamed(columns: Sequence[Any]) -> ArrowTable:
    named = {f"x{position}": values for position, values in enumerate(columns)}
    return _from_columns(named, positional=True)


def _from_columns(columns: Mapping[str, Any], *, positional: bool = False) -> ArrowTable:
    arrays = {name: _column(values, f"column {name!r}") for name, values in columns.items()}
    return from_arrow(pa.table(arrays), positional=positional)


def _column(values: Any, owner: str) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if is_instance(values, "polars", "Series"):
        return without_int128(values.to_frame()).to_arrow().column(0)
    if is_instance(values, "pandas", "Series"):
        values = _plain_series(values)
    if getattr(getattr(values, "dtype", None), "kind", None) == "c":
        raise InputError(
            f"Complex data not supported: {owner} is of type {values.dtype}; "
            "pass the real and imaginary parts as columns of their own"
        )
    try:
        # from_pandas makes NaN, NaT and NA missing, also among strings.
        return pa.array(values, from_pandas=not np.ma.isMaskedArray(values))
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        found = " and ".join(sorted({type(value).__name__ for value in values} - {"NoneType"}))
        raise _MixedTypesError(
            f"{owner} holds {found} values that fit no one column type ({error}); "
            "each column of an argument must be of one type, such as all strings or all numbers"
        ) from error


def _plain_series(series: Any) -> Any:
    if is_instance(series.dtype, "pandas", "SparseDtype"):
        return series.sparse.to_dense()
    if is_instance(getattr(series.dtype, "categories", None), "pandas", "IntervalIndex"):
        return series.cat.rename_categories(str)  # the bands that pandas.cut makes
    if series.dtype == object and len(series) == 1:  # a row that was made a frame again
        return series.map(plain_value).infer_objects()
    return series
