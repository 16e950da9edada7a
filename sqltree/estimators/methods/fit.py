"""The method that trains a model."""

from dataclasses import replace
from typing import TYPE_CHECKING, Self

from sqltree.display.progress import progress_bar
from sqltree.engines.selection import open_preparer
from sqltree.errors import warn
from sqltree.estimators.columns import ColumnChoice
from sqltree.estimators.state import EstimatorState
from sqltree.model.classes import warn_of_assumed_class
from sqltree.model.model import ESTIMATOR_NAMES, Model
from sqltree.parameters.catalog import PARAMETERS
from sqltree.parameters.settings import (
    BoostingSettings,
    Settings,
    parameters_to_json,
    parse_settings,
)
from sqltree.storage.locations import for_backend
from sqltree.training.keys import Problem

if TYPE_CHECKING:
    from sqltree.estimators.inputs import TrainingData
    from sqltree.estimators.validation import ValidationTable
    from sqltree.training.ensemble.boosting import Callback


class FitMethods(EstimatorState):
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
        callback: "Callback | None" = None,
        init_model: object = None,
    ) -> Self:
        """Early stopping, if it is on, holds rows out by `groups` and `time`."""
        from sqltree.estimators.held_out import rows_to_fit
        from sqltree.estimators.init_model import (
            inherit_class,
            open_init_model,
            with_initial_scores,
        )
        from sqltree.training.fit import fit_model

        shows_progress = PARAMETERS["progress"].check(self.progress)
        earlier = None if init_model is None else open_init_model(init_model, self._task)
        settings, data, problem = self._open_problem(X, y, sample_weight, groups, earlier)
        if earlier:
            settings = inherit_class(settings, earlier)
        self._warn_of_lost_settings()
        with (
            rows_to_fit(self, settings, data, problem, table, groups, time) as (source, problem),
            with_initial_scores(self, source, problem, earlier) as (source, problem),
            progress_bar(shows_progress) as report,
            open_preparer(
                self.backend, self._resources(), source, problem, self._method, report
            ) as preparer,
        ):
            name = ESTIMATOR_NAMES[self._method, self._task]
            model = fit_model(name, preparer, problem, settings, report, callback)
        taken = self.get_params()
        own = {name: value for name, value in vars(settings).items() if name in taken}
        saved = parameters_to_json(own, model.target)
        automatic = tuple(name for name in sorted(model.parameters) if own[name] == "auto")
        saved |= model.parameters  # what the fit chose for an "auto"
        weight = problem.weight.name if problem.weight and data.roles.weight_is_named else None
        model = replace(model, parameters=saved, automatic=automatic, weight_column=weight)
        if problem.directions:
            warn_of_assumed_class(model, None, "monotonic_cst", takes_label=False)
        if saved.get("scoring") == "average_precision":
            warn_of_assumed_class(model, None, "the average precision", takes_label=False)
        self.model_ = model
        self._array_width = data.array_width
        return self

    def _open_problem(
        self,
        X: object,
        y: object,
        sample_weight: object,
        groups: object = None,
        init_model: Model | None = None,
    ) -> tuple[Settings, "TrainingData", Problem]:
        """Check every parameter, and only then open the data and choose its columns."""
        from sqltree.estimators.inputs import open_training_data
        from sqltree.estimators.resolution import resolve

        given = parse_settings(self._method, self._task, self.get_params())
        given.check_all_have_effect()
        choice = replace(self._choose_columns(given, groups), init_model=init_model)
        self._resources()  # a mistake in these shows before the data is read
        data = open_training_data(for_backend(X, self.backend), y, sample_weight, choice)
        settings, problem = resolve(given, data, self._task)
        return settings, data, problem

    def _choose_columns(self, settings: Settings, groups: object = None) -> ColumnChoice:
        paired: list[str] = []
        if not isinstance(settings.pair_features, str):
            for left, _, right in settings.pair_features or ():
                paired += [left, right]
        return replace(
            ColumnChoice.parse(self.features, self.exclude, self.categorical_features),
            paired=tuple(paired),
            exposure=settings.exposure if isinstance(settings, BoostingSettings) else None,
            groups=groups if isinstance(groups, str) else None,
        )

    def _warn_of_lost_settings(self) -> None:
        earlier = getattr(self, "model_", None)
        if earlier and earlier.unshared_settings:
            warn(
                f"the imported model was fitted by {earlier.imported_from} with settings that "
                f"this fit cannot keep: {', '.join(earlier.unshared_settings)}"
            )
