"""A Spark DataFrame as a source. Its rows stay in Spark."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote, urlsplit

import pyarrow as pa

from sqltree.errors import InputError
from sqltree.sources.batches import CutCounts, Cuts
from sqltree.sources.schemas import Declarations, check_names
from sqltree.sources.source import EngineTable, Owner, Projection
from sqltree.storage.file_sets import FileSet
from sqltree.storage.filesystem import File
from sqltree.storage.library_errors import reading

_DESCRIPTION = "the Spark DataFrame"
_REFUSAL = (
    "only backend 'spark' reads a Spark DataFrame; for another, or to check one against "
    "another, pass its toArrow() or write it to Parquet"
)
_MICROSECOND_DIGITS = 6
_FIRST_ROWS = 1000


@dataclass(frozen=True, eq=False)
class SparkFrame(EngineTable):
    """Its `handle` is the DataFrame, and its owner's `connection` is that frame's session."""

    plural = "Spark DataFrames"

    def find_empty(self, names: Sequence[str], min_rows: int = 0) -> list[str]:
        from pyspark.sql.functions import col, count, isnan, lit, when

        def count_values(name: str) -> Any:
            column = col(self._alias(name))
            is_float = pa.types.is_floating(self.schema.field(name).type)
            return count(when(~isnan(column), column) if is_float else column)

        frame, empty = self._aliased(), list(names)
        for rows in (frame.limit(_FIRST_ROWS), frame):  # the first rows mostly have values
            if not empty:
                break
            with reading(self.description):
                total, *counts = rows.select(count(lit(1)), *map(count_values, empty)).first()
            if total < min_rows:
                return []
            empty = [name for name, values in zip(empty, counts, strict=True) if not values]
        return empty

    def count_up_to(self, cuts: Cuts, *, first_only: bool) -> Iterator[CutCounts]:
        from pyspark.sql.functions import col, count, count_if, lit

        tests = [
            count_if(col(self._alias(name)).cast("double") <= bound)  # NaN is above all numbers
            for name, bounds in cuts.items()
            for bound in bounds
        ]
        frame = self._aliased().limit(_FIRST_ROWS) if first_only else self._aliased()
        with reading(self.description):
            rows, *counts = frame.select(count(lit(1)), *tests).first()
        unused = iter(counts)
        yield CutCounts(rows, {name: list(islice(unused, len(cuts[name]))) for name in cuts})

    def read_distinct(self, name: str, limit: int) -> Iterator[pa.Array]:
        with reading(self.description):
            values = self._select([name]).distinct().limit(limit).toArrow()
        yield from values.column(0).chunks

    def sample(self, names: Sequence[str], limit: int) -> tuple[pa.Table, int]:
        from pyspark.sql.functions import rand

        with reading(self.description):
            frame = self._select(names)
            return frame.orderBy(rand(0)).limit(limit).toArrow(), frame.count()

    def cross(self, names: Sequence[str], small: pa.Table) -> EngineTable:
        with reading(self.description):
            renamed = small.rename_columns([f"small{at}" for at in range(small.num_columns)])
            other = self.owner.connection.createDataFrame(renamed).hint("broadcast")
            product = self._select(names).crossJoin(other)
            return from_spark(product.toDF(*names, *small.column_names))

    @classmethod
    def stack(
        cls, parts: Sequence[tuple[Self, Projection]], schema: pa.Schema, description: str
    ) -> EngineTable:
        with reading(description):
            union, *others = [table._project(columns) for table, columns in parts]
            for other in others:
                union = union.union(other)
        return from_spark(union)

    def _aliased(self) -> Any:
        """The frame with its columns named by position, since their names may hold anything."""
        return self.handle.toDF(*(f"c{at}" for at in range(len(self.handle.columns))))

    def _alias(self, name: str) -> str:
        return f"c{self.handle.columns.index(name)}"

    def _select(self, names: Sequence[str]) -> Any:
        return self._aliased().select(*map(self._alias, names))

    def _project(self, projection: Projection) -> Any:
        from pyspark.sql.functions import col, lit

        columns = (
            col(self._alias(given)) if isinstance(given, str) else lit(given)
            for given in projection.values()
        )
        return self._aliased().select(*columns).toDF(*projection)


def from_spark(dataframe: Any) -> SparkFrame:
    with reading(_DESCRIPTION):
        fields, is_streaming = dataframe.schema.fields, dataframe.isStreaming
    if is_streaming:
        raise InputError(
            f"{_DESCRIPTION} is a stream, which has no end; score it with to_spark(), "
            "or pass a batch of it"
        )
    check_names([field.name for field in fields], _DESCRIPTION)
    schema = pa.schema((field.name, _arrow_type(field.dataType)) for field in fields)
    return SparkFrame(
        schema,
        _DESCRIPTION,
        handle=dataframe,
        owner=Owner("spark", dataframe.sparkSession, _REFUSAL),
        files=_local_files(dataframe),
        declared=Declarations.from_schema(schema, lambda _: []),
    )


def _local_files(dataframe: Any) -> FileSet:
    """The files behind a frame that this process can see, and so can watch for changes."""
    with reading(_DESCRIPTION):
        urls = map(urlsplit, dataframe.inputFiles())
    paths = (Path(unquote(url.path)) for url in urls if url.scheme == "file")
    return FileSet(tuple(map(File, paths)), Path("/"))


def _arrow_type(stored: Any) -> pa.DataType:
    from pyspark.errors import PySparkTypeError
    from pyspark.sql.pandas.types import to_arrow_type
    from pyspark.sql.types import UserDefinedType

    unusable = pa.opaque(pa.binary(), stored.simpleString(), "Spark")
    if isinstance(stored, UserDefinedType):
        return unusable
    try:
        arrow_type = to_arrow_type(stored, timezone="UTC")
    except PySparkTypeError:
        return unusable
    if pa.types.is_time(arrow_type):
        return pa.time64("us") if stored.precision <= _MICROSECOND_DIGITS else unusable
    return arrow_type
