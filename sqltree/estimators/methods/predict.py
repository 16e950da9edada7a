"""The methods that score rows, whatever the task."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from sqltree.analysis.contributions import compute as contributions
from sqltree.errors import InputError
from sqltree.estimators.state import EstimatorState
from sqltree.export.reasons import ContributionMethod, Reasons
from sqltree.model.model import Method
from sqltree.model.outputs import Output, leaf_output, score_outputs
from sqltree.model.predictions import compute_outputs
from sqltree.model.record_scoring import score_records
from sqltree.model.records import as_records
from sqltree.parameters.choices import parse_choice
from sqltree.storage.locations import for_backend

if TYPE_CHECKING:
    from sqltree.matching.rows import MatchedRows


class PredictMethods(EstimatorState):
    def apply(self, X: object) -> NDArray[np.intp]:
        """Return the node id of the leaf that each row of `X` reaches, in a column for each tree.

        A single decision tree gives a 1-D array. `X` is as for `predict`.
        """
        model = self._fitted
        outputs = [leaf_output(model, tree) for tree in range(len(model.trees))]
        leaves = self._numbers(X, outputs).astype(np.intp, copy=False)
        return leaves[:, 0] if self._method is Method.TREE else leaves

    def predict_to(
        self,
        X: object,
        path: str | os.PathLike[str],
        mode: str | None = None,
        key: Sequence[str] | None = None,
        *,
        column: str = "prediction",
        probabilities: bool = False,
        threshold: float | None = None,
        for_spreadsheet: bool = False,
        keep: Sequence[str] | None = None,
        leaf: bool = False,
        partition_by: Sequence[str] | None = None,
        reasons: int = 0,
        label: object = None,
        method: str = "shap",
        trace: bool = False,
    ) -> int:
        """Stream the rows of `X` and their predictions to a result, and return how many there are.

        The result may exceed memory. It appears whole or not at all, and is never something that
        the call reads, except that a file may be scored onto itself with all its columns. A warning
        names each column in which many rows have unseen categories, or lie far outside training's.

        Args:
            X: The rows, in any form that `fit` takes.
            path: A `.parquet` or `.csv` file, or a directory if it ends in a slash; either may
                be a URL. Or a table, named by `sqltree.source`: of DuckDB or PostgreSQL, or of
                the server that holds `X`. For a Spark DataFrame, only a local path, which becomes
                a directory of files.
            mode: What to do with an earlier result. By default it is replaced, unless that would
                lose a partition, a column's values or all the rows. "replace" replaces it even
                so, "append" adds to it, and "update" replaces only the partitions or the keys
                that this call writes. A single file can only be replaced.
            key: The columns by which "update" matches the rows of a table.
            column: The name of the column of predictions.
            probabilities: Whether to add a column `probability_<label>` for each class.
            threshold: Of two classes, the class of interest is predicted where its probability is
                above this. By default, 0.5.
            for_spreadsheet: Whether to put an apostrophe before each CSV cell, such as `=1+1`,
                that a spreadsheet would run as a formula. Otherwise such a cell gets a warning.
            keep: The columns of `X` to copy to the result. By default, all.
            leaf: Whether to add the column `leaf`, with the id of the leaf that the row reaches.
                An ensemble adds `leaf_0`, `leaf_1` and so on, one for each tree.
            partition_by: Columns that divide the result into directories such as `day=2024-01-31`,
                below the directory `path`.
            reasons: How many of the features that raised the row's score most to add, as
                `reason_1` and `contribution_1` and so on. See `contributions`.
            label: The class of the threshold and the reasons. By default `pos_label`; or else the
                second of two, and of more the predicted one.
            method: How the reasons are found, as in `contributions`. With "path" they are those
                of `to_sql`.
            trace: Whether to add the columns `model_sha256`, the hash of the model's file, and
                `scored_at`, the time of this call.
        """
        from sqltree.analysis.drift.monitoring import Monitor
        from sqltree.results.columns import ResultColumns, added_columns, parse_names
        from sqltree.results.destination import Destination
        from sqltree.results.writing import write_scored

        if label is not None and threshold is None and not reasons:
            raise InputError(
                f"label {label!r} is the class of a threshold or of reasons; give one of them"
            )
        added = added_columns(
            self._fitted,
            column,
            label,
            threshold,
            probabilities=probabilities,
            leaf=leaf,
            trace=trace,
        )
        wanted = Reasons.parse(self._fitted, reasons, label)
        chosen = parse_choice("method", method, ContributionMethod)
        if chosen is not ContributionMethod.SHAP and not wanted:
            raise InputError(f"method {method!r} is how reasons are found; give reasons too")
        last = wanted.names if wanted else []
        keep = None if keep is None else parse_names(keep, "keep")
        by = parse_names(() if partition_by is None else partition_by, "partition_by")
        key = parse_names(() if key is None else key, "key")
        result = Destination.parse(path, mode, by, key, for_spreadsheet=for_spreadsheet)
        if last and result.needs_server:
            raise InputError(
                f"cannot write reasons to {result.table!r}: they are computed in this process; "
                "write them to a file with backend 'duckdb' and load that, or run the reasons "
                "that to_sql exports"
            )
        stays = result.is_beside(X) and not last
        backend = (
            "database" if stays and result.needs_server and self.backend == "auto" else self.backend
        )
        rows = self._open_rows(for_backend(X, backend), copied=[*(keep or ()), *by, *key])
        if not stays:
            subject = "computing reasons" if last else "a result outside the server"
            rows = rows.with_source(rows.source.bring_here(subject))
        columns = ResultColumns.resolve(rows.source.schema.names, added, keep, by, last, key)
        result = result.resolve(X, rows.source, columns, rows.model.target.name)
        monitor = Monitor(self._analysis, rows)
        rows = monitor.rows
        if wanted:
            rows = contributions.with_reasons(rows, wanted, chosen, self._resources().threads)
        written = write_scored(self.backend, self._resources(), rows, result, columns)
        monitor.report(written)
        return written

    def _open_rows(self, X: object, copied: Sequence[str] = ()) -> "MatchedRows":
        from sqltree.matching.opening import open_scoring_data

        self._resources()  # a mistake in these shows before the data is read
        return open_scoring_data(X, self._fitted, self._array_width, copied=copied)

    def _compute(self, X: object, outputs: Sequence[Output]) -> NDArray[Any]:
        """A column for each of the outputs, which are votes, probabilities or predictions."""
        return compute_outputs(self._fitted, outputs, lambda needed: self._numbers(X, needed))

    def _numbers(self, X: object, outputs: Sequence[Output]) -> NDArray[Any]:
        """A column for each of the outputs, which are leaves, or scores and any exposure."""
        model = self._fitted
        if (records := as_records(X, model)) is not None:
            return score_records(model, records, outputs)
        rows = self._open_rows(for_backend(X, self.backend))
        rows = rows.with_source(rows.source.bring_here("an array of results"))
        with self._engine(rows.source) as engine:
            return engine.numbers(rows, outputs)

    def _scores(self, X: object) -> NDArray[np.float64]:
        """An ensemble's scores, which combine the leaves that a row reaches."""
        return self._numbers(X, score_outputs(self._fitted)).astype(np.float64, copy=False)
