"""The methods that turn a model into SQL, an expression or a file."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from sqltree.estimators.state import EstimatorState
from sqltree.export import diagnostics
from sqltree.export.sql import forms as export
from sqltree.model.outputs import resolve_output
from sqltree.storage.model_files import save_model

if TYPE_CHECKING:
    import polars as pl
    from pyspark.sql import Column


class ExportMethods(EstimatorState):
    def to_sql(
        self,
        *,
        dialect: str = "duckdb",
        form: str = "expression",
        output: str | Sequence[str] | None = None,
        label: object = None,
        threshold: float | None = None,
        table: str | Sequence[str] | None = None,
        name: str | Sequence[str] | None = None,
        alias: str | None = None,
        column_names: Mapping[str, str] | None = None,
        output_names: Mapping[str, str] | None = None,
        keep: str | Sequence[str] | None = None,
        replace: bool = False,
        reasons: int = 0,
    ) -> str:
        """Return the model as SQL that gives what `predict` gives.

        Args:
            dialect: The engine that will run it: "duckdb", "postgres", "mysql", "sqlite",
                "sqlserver", "bigquery", "snowflake", "clickhouse", "trino" or "spark".
            form: "expression"; "select", "view" or "table", which score `table`; "function"
                (PostgreSQL); "macro" (DuckDB); or "dbt", a macro of the expression or, given
                `table`, of the select. "table" is a script that holds a model of any size, with
                ";" and an empty line between its statements.
            output: "prediction", "probability", "score" (the value before the link, such as the
                log odds), or a single tree's "leaf". A select, view or table takes a list, and by
                default gives the prediction and every class's probability.
            label: The class of interest. By default `pos_label`, or else the second of two.
            threshold: Of two classes, the class of interest is predicted where its probability is
                above this. By default, 0.5.
            table: The table that a select, view or table reads, such as "bank.loans".
            name: The view, table, function or macro to define.
            alias: The table alias that qualifies the columns.
            column_names: Maps a feature to the column that holds it, where their names differ.
            output_names: Renames the columns that a select, view or table adds.
            keep: The columns of `table` to give beside the outputs. By default, all.
            replace: Whether to replace a view, table, function or macro that exists.
            reasons: How many of the columns that raised the row's score most a select, view or
                table adds, as `reason_1` and `contribution_1` and so on. They are those of
                `predict_to` with `method="path"`.
        """
        sql = export.to_sql(
            self._fitted,
            dialect=dialect,
            form=form,
            output=output,
            label=label,
            threshold=threshold,
            table=table,
            name=name,
            alias=alias,
            column_names=column_names,
            output_names=output_names,
            keep=keep,
            replace=replace,
            reasons=reasons,
        )
        if output in ("prediction", ["prediction"]) or (output is None and table is None):
            diagnostics.warn_of_unpredicted_classes(self._fitted, threshold, label)
        diagnostics.warn_of_unnamed_outputs(self._fitted, output, label)
        return sql

    def to_polars(
        self,
        *,
        output: str = "prediction",
        label: object = None,
        threshold: float | None = None,
        column_names: Mapping[str, str] | None = None,
    ) -> "pl.Expr":
        """Return the model as one Polars expression, which is named after `output`.

        Args:
            output: "prediction", "probability", "score", or a single tree's "leaf".
            label: The class of interest. By default `pos_label`, or else the second of two.
            threshold: Of two classes, the class of interest is predicted where its probability is
                above this. By default, 0.5.
            column_names: Maps a feature to the column that holds it, where their names differ.
        """
        from sqltree.export.polars.outputs import model_expression

        model = self._fitted
        result = resolve_output(model, output, label, threshold)
        expression = model_expression(model, result, column_names)
        if output == "prediction":
            diagnostics.warn_of_unpredicted_classes(model, threshold, label)
        diagnostics.warn_of_unnamed_outputs(model, output, label)
        return expression.alias(output)

    def to_spark(
        self,
        *,
        output: str = "prediction",
        label: object = None,
        threshold: float | None = None,
        alias: str | None = None,
        column_names: Mapping[str, str] | None = None,
    ) -> "Column":
        """Return the model as one Spark Column, which is named after `output`.

        Args:
            output: "prediction", "probability", "score", or a single tree's "leaf".
            label: The class of interest. By default `pos_label`, or else the second of two.
            threshold: Of two classes, the class of interest is predicted where its probability is
                above this. By default, 0.5.
            alias: The alias of the DataFrame, which qualifies the columns.
            column_names: Maps a feature to the column that holds it, where their names differ.
        """
        from sqltree.engines.spark.launch import column_of

        sql = self.to_sql(
            dialect="spark",
            output=output,
            label=label,
            threshold=threshold,
            alias=alias,
            column_names=column_names,
        )
        return column_of(sql, output)

    def register(self, connection: object, name: str) -> None:
        """Create macros in a DuckDB database that score a row: `SELECT risk(t) FROM t`.

        Args:
            connection: An open DuckDB connection.
            name: The macro that predicts. A classifier also gets `<name>_probability`, and a
                single tree `<name>_leaf`.
        """
        from sqltree.engines.duckdb.macros import register

        register(connection, name, self._fitted)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON to `path`, a file or a URL, which `sqltree.load` reads."""
        save_model(self._fitted, path)
