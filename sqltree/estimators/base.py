"""What every estimator can do: fit, predict, evaluate, show, export and save.

Modules that need pyarrow, an engine or matplotlib are imported by the methods that use them, so
that a program which only loads a model and scores records starts quickly.
"""

import inspect
import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from sqltree.analysis import diagnostics
from sqltree.analysis.context import Analysis
from sqltree.analysis.contributions import run as contributions
from sqltree.analysis.evaluation.metrics import ModelTotals
from sqltree.analysis.evaluation.result import Evaluation
from sqltree.display.dot import to_dot
from sqltree.display.plots import check_picture, plot_dependence, plot_importances, plot_tree
from sqltree.display.progress import progress_bar
from sqltree.display.rules import RuleTable
from sqltree.display.text import one_tree, to_text
from sqltree.engines.protocol import Engine
from sqltree.engines.resources import Resources
from sqltree.engines.selection import check_backend, open_engine
from sqltree.errors import InputError, suggest, warn
from sqltree.estimators.columns import ColumnChoice
from sqltree.estimators.keywords import CommonKeywords
from sqltree.estimators.monotonic import with_directions
from sqltree.estimators.ordinals import saved_orders, with_orders
from sqltree.estimators.pairs import with_pairs
from sqltree.export.sql import forms as export
from sqltree.model import format as model_format
from sqltree.model import values
from sqltree.model.classes import checked_threshold, warn_of_assumed_class
from sqltree.model.columns import Kind
from sqltree.model.importances import column_importances
from sqltree.model.matching import name_matcher
from sqltree.model.model import Method, Model, Task
from sqltree.model.outputs import (
    Output,
    exposure_outputs,
    leaf_output,
    leaf_vote,
    resolve_output,
    score_outputs,
)
from sqltree.model.records import as_records, numbers_of
from sqltree.model.scores import Combination
from sqltree.parameters.settings import PARAMETERS, BoostingSettings, Settings, parse_settings
from sqltree.storage.model_files import save_model
from sqltree.training.keys import Problem

if TYPE_CHECKING:
    import polars as pl
    import pyarrow as pa
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pyspark.sql import Column
    from sklearn.utils import Tags

    from sqltree.estimators.inputs import TrainingData
    from sqltree.estimators.validation import ValidationTable
    from sqltree.sources import Source


class Estimator(CommonKeywords):
    """The base of all six estimators. It follows scikit-learn's conventions without importing it.

    Everything that `fit` learns is in `model_`.
    """

    _kind: ClassVar[Method]
    _task: ClassVar[Task]
    _public_name: ClassVar[str]
    """The class that a model file names, also when a user's subclass wrote it."""

    model_: Model
    _array_width: int | None = None
    """The width of the 2-D array that was fitted, of which the features may be only a part."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters by name, as they were given. `deep` has no effect."""
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **parameters: Any) -> Self:
        """Change parameters, and return the estimator. The next `fit` checks their values."""
        known = self.get_params()
        for name in parameters:
            if name not in known:
                raise InputError(
                    f"{name!r} is not a parameter of {type(self).__name__}; {suggest(name, known)}"
                )
        vars(self).update(parameters)
        return self

    def __repr__(self) -> str:
        declared = inspect.signature(type(self)).parameters
        changed = (
            f"{name}={value!r}"
            for name, value in sorted(self.get_params().items())
            if repr(value) != repr(declared[name].default)
        )
        return f"{type(self).__name__}({', '.join(changed)})"

    def __getstate__(self) -> dict[str, Any]:
        """The model goes as its file's text, which skops can hold and later releases can read."""
        state = dict(vars(self))
        if "model_" in state:
            state["model_"] = model_format.dumps(self.model_)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if isinstance(state.get("model_"), str):
            self.model_ = model_format.loads(state["model_"])

    def __copy__(self) -> Self:
        """A copy shares the model, which is immutable, and so need not go through its text."""
        copied = object.__new__(type(self))
        vars(copied).update(vars(self))
        return copied

    def fit(self, X: object, y: object, sample_weight: object = None) -> Self:
        """Train the model, and return the estimator. A fit that fails leaves it as it was.

        Args:
            X: The rows: a path, URL, glob, directory or list of files; a Delta or Iceberg table;
                what `sqltree.source` returns; a DuckDB relation; an Arrow table, dataset or
                stream; a Polars, pandas or Spark frame; or a 2-D array.
            y: The name of the target column or, if `X` is in memory, an array of targets.
            sample_weight: The weight of each row, given in the same way as `y`.
        """
        return self._fit(X, y, sample_weight)

    def _fit(
        self,
        X: object,
        y: object,
        sample_weight: object,
        table: "ValidationTable | None" = None,
        *,
        groups: object = None,
        time: object = None,
    ) -> Self:
        """Early stopping, if it is on, holds rows out by `groups` and `time`."""
        from sqltree.estimators.held_out import rows_to_fit
        from sqltree.training.fit import fit_model

        shows_progress = PARAMETERS["progress"].check(self.progress)
        settings, data, problem = self._open_problem(X, y, sample_weight, groups)
        if (earlier := getattr(self, "model_", None)) and earlier.unshared_settings:
            warn(
                f"the imported model was fitted by {earlier.imported_from} with settings that "
                f"this fit cannot keep: {', '.join(earlier.unshared_settings)}"
            )
        with (
            rows_to_fit(self, settings, data, problem, table, groups, time) as (source, problem),
            self._engine(source) as engine,
            progress_bar(shows_progress) as report,
        ):
            preparer = engine.preparer(source, problem, report)
            model = fit_model(self._public_name, preparer, problem, settings, report)
        saved = {
            name: PARAMETERS[name].to_json(value, model.target)
            for name, value in vars(settings).items()
            if name in self.get_params() and PARAMETERS[name].is_saved(value)
        }
        weight = problem.weight.name if problem.weight and data.roles.weight_is_named else None
        saved |= model.parameters  # what the fit chose for an "auto"
        model = replace(model, parameters=saved, weight_column=weight)
        if problem.directions:
            warn_of_assumed_class(model, None, "monotonic_cst", takes_label=False)
        self.model_ = model
        self._array_width = data.array_width
        return self

    @property
    def n_features_in_(self) -> int:
        """The number of columns that the model was trained on."""
        return len(self._fitted.columns)

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The columns that the model was trained on, whether or not a split uses them."""
        return np.array([feature.name for feature in self._fitted.columns], dtype=object)

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each column's share of the gain of all splits, in the order of `feature_names_in_`.

        The gain of a pair feature goes half to either of its columns.
        """
        return np.array(column_importances(self._fitted), dtype=np.float64)

    def apply(self, X: object) -> NDArray[np.intp]:
        """Return the node id of the leaf that each row of `X` reaches, in a column for each tree.

        A single decision tree gives a 1-D array. `X` is as for `predict`.
        """
        model = self._fitted
        outputs = [leaf_output(model, tree) for tree in range(len(model.trees))]
        leaves = self._numbers(X, outputs).astype(np.intp, copy=False)
        return leaves[:, 0] if self._kind is Method.TREE else leaves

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
    ) -> int:
        """Stream the rows of `X` and their predictions to a result, and return how many there are.

        The result may exceed memory. It appears whole or not at all, and is never something that
        the call reads, except that a file may be scored onto itself with all its columns.

        Args:
            X: The rows, in any form that `fit` takes.
            path: A `.parquet` or `.csv` file, or a directory if it ends in a slash; either may
                be a URL. Or a table of DuckDB or PostgreSQL, named by `sqltree.source`. For a
                Spark DataFrame, only a local path, which becomes a directory of files.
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
        """
        from sqltree.results.columns import ResultColumns, added_columns, parse_names
        from sqltree.results.destination import Destination
        from sqltree.results.writing import write_scored

        if label is not None and threshold is None and not reasons:
            raise InputError(
                f"label {label!r} is the class of a threshold or of reasons; give one of them"
            )
        added = added_columns(
            self._fitted, column, label, threshold, probabilities=probabilities, leaf=leaf
        )
        last = contributions.reason_columns(self._fitted, reasons, label)
        keep = None if keep is None else parse_names(keep, "keep")
        by = parse_names(() if partition_by is None else partition_by, "partition_by")
        key = parse_names(() if key is None else key, "key")
        result = Destination.parse(path, mode, by, key, for_spreadsheet=for_spreadsheet)
        source, model = self._open_rows(X, copied=[*(keep or ()), *by, *key])
        columns = ResultColumns.of(source.schema.names, added, keep, by, last, key)
        result = result.resolve(X, source, columns, model.target.name)
        if last:
            source = contributions.with_reasons(
                model, source, last, label, self._resources().threads
            )
        return write_scored(self.backend, self._resources(), model, source, result, columns)

    def evaluate(
        self,
        X: object,
        y: object = None,
        sample_weight: object = None,
        *,
        label: object = None,
        threshold: float | None = None,
        by: object = None,
        bands: int = 10,
    ) -> Evaluation:
        """Compute the model's metrics on `X`, in the engine.

        Args:
            X: The rows, in any form that `fit` takes.
            y: The true targets: a column's name or an array. By default, the column of the fit.
            sample_weight: The weight of each row: a column's name or an array. By default each
                row counts once, even if the fit was weighted.
            label: The class of interest. By default `pos_label`, or else the second of two.
            threshold: Of two classes, the class of interest counts as predicted where its
                probability is above this. By default, 0.5.
            by: A column's name or an array, for each of whose values to evaluate separately too.
            bands: How many bands of predicted value to divide the rows into.
        """
        evaluation = self._analysis.evaluate(X, y, sample_weight, label, by, bands, threshold)
        diagnostics.warn_of_overfitting([(self._fitted, evaluation)])
        return evaluation

    def score(self, X: object, y: object, sample_weight: object = None) -> float:
        """Return a classifier's accuracy, or a regressor's R². The arguments are as for `fit`."""
        return self._totals(X, y, sample_weight).score

    def to_text(self, *, max_depth: int | None = None, tree: int | None = None) -> str:
        """Return the model as indented text, with each node's test and statistics.

        Args:
            max_depth: How many levels to show below the root. By default, all.
            tree: The one tree of an ensemble to show, counting from 0. By default, all.
        """
        return to_text(self._fitted, max_depth=max_depth, tree=tree)

    def rules(
        self,
        X: object = None,
        y: object = None,
        sample_weight: object = None,
        *,
        label: object = None,
        tree: int | None = None,
    ) -> RuleTable:
        """Return each leaf as a simplified rule, with its size and outcome.

        Args:
            X: Rows on which to measure each rule's share and, if they have the target, its rate.
            y: The true targets, as for `evaluate`.
            sample_weight: The weights of those rows, as for `evaluate`.
            label: The class of interest, whose probability every rule shows.
            tree: For a forest, the tree to show, counting from 0. Boosted trees are refused.
        """
        return self._analysis.rules(X, y, sample_weight, label, tree)

    def contributions(self, X: object, *, label: object = None) -> NDArray[np.float64]:
        """Return what each column adds to each row's score: its exact TreeSHAP value.

        There is a column for each of `feature_names_in_`, then one for the base value, and a row
        sums to its score. That is a boosted model's sum before the link, such as the log odds, and
        otherwise the prediction or the probability. Of two classes, it is that of `pos_label`, or
        else of the second; with more, a last axis is for the class. A pair feature's contribution
        goes half to either column.

        Args:
            X: The rows, as for `predict`, but not a Spark DataFrame.
            label: The one class whose score is explained, in place of those.
        """
        return contributions.toward_class(self._analysis, X, label)

    def partial_dependence(
        self, X: object, feature: str, *, label: object = None, sample: int | None = None
    ) -> "pa.Table":
        """Return the mean prediction of the rows, had they all the same value of one feature.

        The Arrow table has the columns `value`, a classifier's `label`, and `prediction`. It has a
        row for each of up to 20 quantiles of the feature or its 50 most common categories, and a
        last one for missing.

        Args:
            X: The rows, in any form that `fit` takes. Each is scored once for each value.
            feature: One of `feature_names_in_`.
            label: The class of interest, whose probability is averaged. With none among more than
                two classes, the table has rows for all.
            sample: Use only so many rows, drawn at random. By default, all.
        """
        from sqltree.analysis.dependence import run as dependence

        return dependence.as_table(dependence.of_feature(self._analysis, X, feature, label, sample))

    def plot_partial_dependence(
        self,
        X: object,
        feature: str,
        path: str | os.PathLike[str] | None = None,
        *,
        label: object = None,
        sample: int | None = None,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """Draw `partial_dependence` with matplotlib. The other arguments are as for that.

        Args:
            path: A `.png` or `.svg` file to save the chart to.
            ax: The axes to draw on. By default, those of a new figure.
        """
        from sqltree.analysis.dependence import run as dependence

        check_picture(path, ax)
        found = dependence.of_feature(self._analysis, X, feature, label, sample)
        return plot_dependence(found, path, ax=ax)

    def drift(self, reference: object, new: object) -> "pa.Table":
        """Return how far each feature, and the prediction, has moved between two tables.

        The Arrow table has a row for each of `feature_names_in_`, and a last one for the
        prediction. `psi` is the population stability index, of which 0.1 is commonly read as a
        shift and 0.25 as a large one. `missing_before` and `missing_after` are shares of the rows,
        and `unseen` is the share of the new rows in a category that the reference lacks. A warning
        names each column that has new categories, or that has lost all its values. Where the rows
        are too few to tell a shift from chance, `psi` is null, with a warning. Of two classes, the
        last row's `label` is the class whose probability is compared.

        Args:
            reference: The rows to compare with, such as the training data, in any form of `fit`.
            new: The rows to check. Neither table needs the target.
        """
        from sqltree.analysis.drift import run as drift

        return drift.as_table(drift.between(self._analysis, reference, new), self._fitted)

    def report(
        self,
        X: object,
        path: str | os.PathLike[str],
        *,
        reference: object = None,
        y: object = None,
        sample_weight: object = None,
        label: object = None,
        threshold: float | None = None,
        by: object = None,
    ) -> None:
        """Write the metrics, charts and main effects as one HTML page, with no script or link.

        Args:
            X: The rows to judge the model on, in any form that `fit` takes.
            path: The `.html` file to write, which appears whole or not at all.
            reference: Rows from which to measure the `drift` of `X`, such as the training data.
            y: The true targets. This and the following arguments are as for `evaluate`.
            sample_weight: The weight of each row.
            label: The class of interest. By default `pos_label`, or else the second of two.
            threshold: The probability above which that class counts as predicted.
            by: A column, for each of whose values the page gives the metrics too.
        """
        from sqltree.analysis.report.run import write_report

        write_report(self._analysis, X, path, reference, y, sample_weight, label, by, threshold)

    def plot(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        max_depth: int | None = None,
        ax: "Axes | None" = None,
        tree: int | None = None,
    ) -> "Figure":
        """Draw the tree with matplotlib.

        Args:
            path: A `.png` or `.svg` file to save the picture to.
            max_depth: How many levels to draw below the root. By default, as many as stay legible.
            ax: The axes to draw on. By default, those of a new figure.
            tree: For a forest, the tree to show, counting from 0. Boosted trees are refused.
        """
        return plot_tree(one_tree(self._fitted, tree), path, max_depth=max_depth, ax=ax)

    def to_dot(self, *, max_depth: int | None = None, tree: int | None = None) -> str:
        """Return the tree in Graphviz's DOT language.

        Args:
            max_depth: How many levels to include below the root. By default, all.
            tree: For a forest, the tree to show, counting from 0. Boosted trees are refused.
        """
        return to_dot(one_tree(self._fitted, tree), max_depth=max_depth)

    def plot_importances(
        self, path: str | os.PathLike[str] | None = None, *, ax: "Axes | None" = None
    ) -> "Figure":
        """Draw a bar chart of the most important features with matplotlib.

        Args:
            path: A `.png` or `.svg` file to save the chart to.
            ax: The axes to draw on. By default, those of a new figure.
        """
        return plot_importances(self._fitted, path, ax=ax)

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

    def __sklearn_tags__(self) -> "Tags":
        """Only scikit-learn calls this, so it is there to be imported."""
        from sklearn.utils import ClassifierTags, InputTags, RegressorTags, Tags, TargetTags

        is_classifier = self._task is Task.CLASSIFICATION
        return Tags(
            estimator_type="classifier" if is_classifier else "regressor",
            target_tags=TargetTags(required=True),
            input_tags=InputTags(allow_nan=True),
            classifier_tags=ClassifierTags() if is_classifier else None,
            regressor_tags=None if is_classifier else RegressorTags(),
        )

    @property
    def _fitted(self) -> Model:
        if not hasattr(self, "model_"):
            from sqltree.estimators.sklearn_exceptions import NotFittedError

            raise NotFittedError(
                f"this {type(self).__name__} is not fitted; call fit first, or use sqltree.load"
            )
        return self.model_

    def _history(self, name: str, *, needs: str) -> NDArray[np.float64]:
        if name not in self._fitted.history:
            raise AttributeError(f"this model has no {name}_; that needs {needs}")
        return np.array(self._fitted.history[name], dtype=np.float64)

    def _column_choice(self) -> ColumnChoice:
        choice = ColumnChoice.parse(self.features, self.exclude, self.categorical_features)
        exposure = PARAMETERS["exposure"].check(self.get_params().get("exposure"))
        choice = replace(choice, exposure=exposure)
        pairs = PARAMETERS["pair_features"].check(self.get_params().get("pair_features"))
        if pairs is None or isinstance(pairs, str):
            return choice
        return replace(choice, paired=tuple(name for pair in pairs for name in pair[::2]))

    def _resources(self) -> Resources:
        check_backend(self.backend)
        return Resources.parse(self.memory_limit, self.threads, self.temp_directory)

    def _engine(self, source: "Source") -> AbstractContextManager[Engine]:
        is_ensemble = self._kind is not Method.TREE
        return open_engine(self.backend, self._resources(), source, is_ensemble=is_ensemble)

    def _open_problem(
        self, X: object, y: object, sample_weight: object, groups: object = None
    ) -> tuple[Settings, "TrainingData", Problem]:
        """Check every parameter, and only then open the data and choose its columns."""
        from sqltree.estimators.inputs import open_training_data

        settings = parse_settings(self._kind, self._task, self.get_params())
        settings.check_all_have_effect()
        choice = self._column_choice()
        if isinstance(groups, str):
            choice = replace(choice, groups=groups)
        self._resources()
        data = open_training_data(X, y, sample_weight, choice)
        if choice.paired and (pairs := settings.pair_features):
            match = name_matcher(data.source.schema.names)
            spelt = [
                (match(left), operator, match(right)) for left, operator, right in map(tuple, pairs)
            ]
            settings = replace(settings, pair_features=PARAMETERS["pair_features"].check(spelt))
        problem = data.problem(is_classifier=self._task is Task.CLASSIFICATION)
        if isinstance(weights := settings.class_weight, Mapping):
            kind = problem.target.usable_kind
            settings.class_weight = {_as_class(label, kind): w for label, w in weights.items()}
        if problem.exposure and isinstance(settings, BoostingSettings):
            settings.exposure = problem.exposure.name  # in the letter case that the data has
        problem = with_orders(problem, settings.ordinal_features, data)
        settings.ordinal_features = saved_orders(problem)
        problem = with_directions(problem, settings.monotonic_cst)
        settings.monotonic_cst = dict(problem.directions) or None
        return settings, data, with_pairs(problem, settings.pair_features)

    def _open_rows(self, X: object, copied: Sequence[str] = ()) -> tuple["Source", Model]:
        from sqltree.estimators.inputs import open_scoring_data

        self._resources()  # a mistake in these shows before the data is read
        return open_scoring_data(X, self._fitted, self._array_width, copied=copied)

    @property
    def _analysis(self) -> Analysis:
        return Analysis(self._fitted, self._array_width, self.backend, self._resources())

    def _totals(self, X: object, y: object, sample_weight: object) -> ModelTotals:
        return self._analysis.totals(X, y, sample_weight)

    def _numbers(self, X: object, outputs: Sequence[Output]) -> NDArray[Any]:
        """A column for each of the outputs, which are leaves, or scores and any exposure."""
        model = self._fitted
        if (records := as_records(X, model)) is not None:
            return np.array(numbers_of(model, records, outputs)).reshape(-1, len(outputs))
        source, model = self._open_rows(X)
        with self._engine(source) as engine:
            return engine.numbers(model, source, outputs)

    def _scores(self, X: object) -> NDArray[np.float64]:
        """An ensemble's scores, which combine the leaves that a row reaches."""
        return self._numbers(X, score_outputs(self._fitted)).astype(np.float64, copy=False)


class Classifier(Estimator):
    """An estimator that predicts labels."""

    _task = Task.CLASSIFICATION

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels in sorted order, which is the order of `predict_proba`'s columns."""
        return values.label_array(self._fitted.target)

    def predict(
        self, X: object, *, threshold: float | None = None, label: object = None
    ) -> NDArray[Any]:
        """Return the most probable label of each row. Of labels that tie, it is the first.

        Args:
            X: The rows, in any form that `fit` takes, or as one record or a list of them.
                A record is a dict, a pandas Series or a named tuple.
            threshold: Of two classes, the class of interest is predicted where its probability is
                above this. By default, 0.5.
            label: The class that `threshold` is about. By default `pos_label`, or else the second.
        """
        if label is not None and threshold is None:
            raise InputError(f"label {label!r} is the class of a threshold; give threshold too")
        checked = checked_threshold(self._fitted, threshold, label)
        if self._kind is Method.TREE:
            votes = np.array([leaf_vote(node, checked) for node in self._fitted.trees[0].nodes])
            return self.classes_.take(votes[self.apply(X)])
        return self.classes_.take(Combination(self._fitted).votes(self._scores(X), checked))

    def predict_proba(self, X: object) -> NDArray[np.float64]:
        """Return each row's probabilities, with a column for each of `classes_`.

        Args:
            X: The rows, in any form that `fit` takes, or as one record or a list of them.
                A record is a dict, a pandas Series or a named tuple.
        """
        if self._kind is Method.TREE:
            shares = [node.shares for node in self._fitted.trees[0].nodes]
            return np.array(shares, dtype=np.float64)[self.apply(X)]
        return Combination(self._fitted).responses(self._scores(X))


class Regressor(Estimator):
    """An estimator that predicts numbers."""

    _task = Task.REGRESSION

    def predict(self, X: object) -> NDArray[np.float64]:
        """Return the predicted target of each row.

        Args:
            X: The rows, in any form that `fit` takes, or as one record or a list of them.
                A record is a dict, a pandas Series or a named tuple.
        """
        if self._kind is Method.TREE:
            means = [node.value[0] for node in self._fitted.trees[0].nodes]
            return np.array(means, dtype=np.float64)[self.apply(X)]
        model = self._fitted
        numbers = self._numbers(X, [*score_outputs(model), *exposure_outputs(model)])
        return Combination(model).responses(numbers.astype(np.float64, copy=False))[:, 0]


def _as_class(label: object, kind: Kind) -> object:
    """A date or time in the one type that training knows a class by. NumPy's hash differently."""
    if kind.has_clock or kind is Kind.DATE:
        with suppress(InputError):  # training reports it, with the classes
            return values.to_python(values.from_label(label, kind), kind)
    return label
