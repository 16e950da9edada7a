"""A Spark DataFrame as a source. Its rows stay in Spark."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import unquote, urlsplit

import pyarrow as pa

from sqltree.errors import InputError
from sqltree.sources.schemas import Declarations, check_names
from sqltree.sources.source import ArrowStream
from sqltree.storage.file_sets import FileSet
from sqltree.storage.filesystem import File
from sqltree.storage.library_errors import reading

_DESCRIPTION = "the Spark DataFrame"
_MICROSECOND_DIGITS = 6
_FIRST_ROWS = 1000


@dataclass(frozen=True, eq=False)
class SparkFrame(ArrowStream):
    """Rows that stay in Spark: whatever tries to stream them to this process is refused."""

    dataframe: Any = None

    def selected(self, names: Sequence[str]) -> Any:
        """A DataFrame of the named columns, under plain names, since theirs may hold anything."""
        stored = self.dataframe.columns
        frame = self.dataframe.toDF(*(f"c{at}" for at in range(len(stored))))
        return frame.select(*(f"c{stored.index(name)}" for name in names))

    def empty_columns(self, names: Sequence[str], min_rows: int) -> list[str]:
        """The named columns that have no value. The first rows mostly settle that none is so."""
        from pyspark.sql.functions import col, count, isnan, lit, when

        # By position, since a name may hold anything.
        frame = self.dataframe.toDF(*(f"c{at}" for at in range(len(self.dataframe.columns))))

        def count_values(name: str) -> Any:
            column = col(f"c{self.dataframe.columns.index(name)}")
            is_float = pa.types.is_floating(self.schema.field(name).type)
            return count(when(~isnan(column), column) if is_float else column)

        empty = list(names)
        for rows in (frame.limit(_FIRST_ROWS), frame):
            if empty:
                with reading(_DESCRIPTION):
                    total, *counts = rows.select(count(lit(1)), *map(count_values, empty)).first()
                empty = [
                    n for n, c in zip(empty, counts, strict=True) if not c and total >= min_rows
                ]
        return empty

    def count_up_to(
        self, cuts: Mapping[str, Sequence[float]], *, first_only: bool
    ) -> tuple[int, dict[str, list[int]]]:
        """The number of rows, and of each column's values up to each of its cuts."""
        from pyspark.sql.functions import col, count, count_if, lit

        frame = self.selected(list(cuts))
        tests = [
            count_if(col(column).cast("double") <= cut)  # to Spark, NaN is above all numbers
            for column, own in zip(frame.columns, cuts.values(), strict=True)
            for cut in own
        ]
        rows = frame.limit(_FIRST_ROWS) if first_only else frame
        with reading(_DESCRIPTION):
            found = iter(rows.select(count(lit(1)), *tests).first())
        return next(found), {name: [next(found) for _ in own] for name, own in cuts.items()}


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
        refuse_collecting,
        dataframe=dataframe,
        spark=dataframe.sparkSession,
        files=_local_files(dataframe),
        declared=Declarations.of(schema, lambda _: []),
    )


def _local_files(dataframe: Any) -> FileSet:
    """The files behind a frame that this process can see, and so can watch for changes."""
    with reading(_DESCRIPTION):
        urls = map(urlsplit, dataframe.inputFiles())
    paths = (Path(unquote(url.path)) for url in urls if url.scheme == "file")
    return FileSet(tuple(map(File, paths)), Path("/"))


def refuse_collecting(names: Sequence[str] = ()) -> NoReturn:
    raise InputError(
        "only backend 'spark' reads a Spark DataFrame; for another, or to check one against "
        "another, pass its toArrow() or write it to Parquet"
    )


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
