"""What the estimators ask of an engine: to fit, to score, to evaluate and to write folds."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from sqltree.engines.folds import FoldAssignment
    from sqltree.expr.relation import Relation
    from sqltree.matching.rows import MatchedRows
    from sqltree.model.columns import Field
    from sqltree.model.outputs import Output
    from sqltree.sources import Source
    from sqltree.training.keys import Problem
    from sqltree.training.progress import Progress
    from sqltree.training.protocol import RowPreparer


class Engine(Protocol):
    """An engine that is open. What it makes is released when it closes."""

    def preparer(self, source: "Source", problem: "Problem", progress: "Progress") -> "RowPreparer":
        """What surveys this source for a fit, and stages its rows."""

    def numbers(self, rows: "MatchedRows", outputs: "Sequence[Output]") -> "NDArray[Any]":
        """A column for each of the outputs, in row order: leaves, or scores and any exposure."""

    def write_predictions(
        self,
        rows: "MatchedRows",
        path: Path,
        kept: Sequence[str],
        outputs: "Mapping[str, Output]",
        last: Sequence[str] = (),
    ) -> None:
        """Stream the `kept` columns, the `outputs` and the `last` columns of the source to a file.

        `path` is a local scratch path, which the caller puts in place if this succeeds.
        """

    def relation(
        self,
        rows: "MatchedRows",
        outputs: "Mapping[str, Output]",
        keys: "Mapping[str, Field]",
    ) -> "Relation":
        """The source's rows as these outputs and key columns, to be summed in the engine."""

    def write_folds(
        self, source: "Source", assignment: "FoldAssignment", paths: Sequence[Path]
    ) -> dict[int, int]:
        """Write each fold as a Parquet file or a directory of them, from one pass.

        Gives the rows of each fold, and of each `RowStatus` that keeps a row out.
        """
