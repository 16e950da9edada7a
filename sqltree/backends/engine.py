"""What the estimators ask of an engine, and the choice of one."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Self

from sqltree.backends.resources import Resources
from sqltree.errors import InputError, suggest

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from sqltree.backends.sources import Source
    from sqltree.model.model import Model
    from sqltree.model.outputs import Output
    from sqltree.training.backend import Backend
    from sqltree.training.folds import Deal
    from sqltree.training.settings import Problem
    from sqltree.training.truth import Tally, Truth

BACKENDS = ("auto", "duckdb", "polars", "spark")


class FileFormat(Enum):
    """What predictions can be written as. A value is the suffix that asks for it."""

    PARQUET = ".parquet"
    CSV = ".csv"

    @classmethod
    def of(cls, path: Path) -> Self:
        try:
            return cls(path.suffix.lower())
        except ValueError:
            suffixes = " or ".join(option.value for option in cls)
            raise InputError(
                f"cannot tell what to write from the name {str(path)!r}; end it with {suffixes}"
            ) from None


class Engine(Protocol):
    """An engine that is open. What it makes is released when it closes."""

    def trainer(self, source: "Source", problem: "Problem") -> "Backend":
        """The backend through which the growth loop searches this source."""

    def numbers(
        self, model: "Model", source: "Source", outputs: "Sequence[Output]"
    ) -> "NDArray[Any]":
        """A column for each of the outputs, which are all leaves or all scores, in row order."""

    def write_predictions(
        self, model: "Model", source: "Source", path: Path, outputs: "Mapping[str, Output]"
    ) -> None:
        """Stream the source's columns, then `outputs`, to a file that appears whole or never."""

    def tally(self, model: "Model", source: "Source", truth: "Truth") -> "list[Tally]":
        """How the model fares, from one pass over the source."""

    def write_folds(self, source: "Source", deal: "Deal", paths: Sequence[Path]) -> dict[int, int]:
        """Write each fold as a Parquet file or a directory of them, from one pass.

        Gives the rows of each fold and standing.
        """


def check_backend(name: object) -> None:
    if not isinstance(name, str) or name not in BACKENDS:
        raise InputError(f"backend {name!r} is not known; {suggest(name, BACKENDS)}")


def open_engine(
    name: str, resources: Resources, source: "Source | None" = None
) -> AbstractContextManager[Engine]:
    """Rows that belong to a Spark session are read in that session, and by no other engine."""
    check_backend(name)
    spark = source.spark if source else None
    if name == "spark" or (name == "auto" and spark):
        from sqltree.backends.spark.launch import require_pyspark

        require_pyspark()
        from sqltree.backends.spark.scoring import open_spark

        return open_spark(resources, spark)
    if spark:
        from sqltree.backends.sources.spark_frame import refuse_collecting

        refuse_collecting()
    if name == "polars":
        from sqltree.backends.polars.scoring import open_polars

        return open_polars(resources)

    from sqltree.backends.duckdb.scoring import open_duckdb

    return open_duckdb(resources)
