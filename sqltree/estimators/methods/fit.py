"""The method that trains a model."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Self

from sqltree.display.progress import progress_bar
from sqltree.errors import InputError, warn
from sqltree.estimators.columns import ColumnChoice
from sqltree.estimators.monotonic import with_directions
from sqltree.estimators.ordinals import saved_orders, with_orders
from sqltree.estimators.pairs import with_pairs
from sqltree.estimators.state import EstimatorState
from sqltree.model import values
from sqltree.model.classes import warn_of_assumed_class
from sqltree.model.columns import Kind
from sqltree.model.matching import name_matcher
from sqltree.model.model import Task
from sqltree.parameters.settings import PARAMETERS, BoostingSettings, Settings, parse_settings
from sqltree.training.keys import Problem

if TYPE_CHECKING:
    from sqltree.estimators.inputs import TrainingData
    from sqltree.estimators.validation import ValidationTable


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

    def _column_choice(self) -> ColumnChoice:
        choice = ColumnChoice.parse(self.features, self.exclude, self.categorical_features)
        exposure = PARAMETERS["exposure"].check(self.get_params().get("exposure"))
        choice = replace(choice, exposure=exposure)
        pairs = PARAMETERS["pair_features"].check(self.get_params().get("pair_features"))
        if pairs is None or isinstance(pairs, str):
            return choice
        return replace(choice, paired=tuple(name for pair in pairs for name in pair[::2]))


def _as_class(label: object, kind: Kind) -> object:
    """A date or time in the one type that training knows a class by. NumPy's hash differently."""
    if kind.has_clock or kind is Kind.DATE:
        with suppress(InputError):  # training reports it, with the classes
            return values.to_python(values.from_label(label, kind), kind)
    return label
