"""The outline of every fit: survey the columns, stage the rows as codes, and grow the trees.

What differs between a tree, a forest and boosting is in `trainers.py`.
"""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from sqltree.errors import DiskFullError, SqltreeError
from sqltree.model.columns import Feature, Pair
from sqltree.model.continuation import join_models
from sqltree.model.model import Model
from sqltree.model.renumbering import drop_unused_date_parts
from sqltree.parameters.settings import Settings
from sqltree.training.binning.codings import Ranks
from sqltree.training.constant_models import warn_of_constant
from sqltree.training.ensemble.boosting import Callback
from sqltree.training.keys import Problem
from sqltree.training.leak_checks import warn_of_identifiers
from sqltree.training.plan import Plan
from sqltree.training.preparation import prepare
from sqltree.training.profile import Profiler
from sqltree.training.progress import Progress
from sqltree.training.protocol import RowPreparer, StagedRows
from sqltree.training.range_checks import check_ranges
from sqltree.training.trainers import choose_trainer

_log = logging.getLogger("sqltree.fit")

_BYTES_PER_RANK = 64  # its dictionary entry, and its histogram cell in a sort


def fit_model(
    estimator: str,
    preparer: RowPreparer,
    problem: Problem,
    settings: Settings,
    progress: Progress,
    callback: Callback | None = None,
) -> Model:
    """Fit a model for the public class named `estimator`, and close the preparer.

    The model's `parameters` hold only what the fit chose for an "auto". The caller adds the rest.
    """
    trainer = choose_trainer(problem, settings, callback)
    progress = _log_phases(progress)
    # A large table takes about two thirds of one tree's time to survey and to stage.
    preparing = 2 / (2 + 3 * trainer.rounds)

    def report_growth(phase: str, done: float) -> None:
        progress(phase, preparing + (1 - preparing) * done)

    with _closing(preparer):
        progress("Surveying columns", 0.0)
        target, plan = prepare(preparer, problem, settings)
        trainer.check_target(target)
        warn_of_identifiers(preparer, problem.columns, plan)
        added = trainer.count_added_columns(target)
        plan = replace(plan, added_columns=added, is_one_sample=trainer.is_one_sample(plan))
        factors = plan.statistics.weighting.class_factors
        model = Model(estimator, {}, target, _features(problem), trees=(), class_weights=factors)

        with _stating_disk_needed(plan):
            progress("Staging rows", 0.4 * preparing)
            staged = preparer.stage(plan)
            with _closing(staged):
                trainer.draw_rows(staged)
                check_ranges(staged, problem, settings)
                profiler = Profiler(staged, problem)
                grown, settings = trainer.train(staged, model, report_growth)
                model = _finish(grown, problem)
                model = replace(model, profile=profiler.profile(model))

    progress("Done", 1.0)
    if not problem.init_model:
        warn_of_constant(grown.trees, problem.features, staged.plan, settings)
    trainer.review(grown)
    return model


def _finish(model: Model, problem: Problem) -> Model:
    """Give the model just the features that it needs, and the trees that it continues."""
    model = drop_unused_date_parts(model)
    if problem.exposure:
        exposure = Feature(problem.exposure.name, problem.exposure.usable_kind, is_exposure=True)
        model = replace(model, features=(*model.features, exposure))
    return join_models(problem.init_model, model) if problem.init_model else model


def _features(problem: Problem) -> tuple[Feature, ...]:
    features = [
        Feature(field.name, field.usable_kind, field.name in problem.categorical)
        for field in problem.features
    ]
    for index, derivation in enumerate(problem.derived, start=len(problem.columns)):
        if isinstance(derivation, Pair):
            features[index] = replace(features[index], pair=derivation)
        else:
            features[index] = replace(features[index], date_part=derivation)
    return tuple(features)


def _log_phases(progress: Progress) -> Progress:
    """Wrap `progress`, so that it also logs how long each phase took."""
    last_phase, started = "", 0.0

    def report(phase: str, done: float) -> None:
        nonlocal last_phase, started
        now = time.perf_counter()
        if last_phase:
            _log.info("%s: %.3f s", last_phase, now - started)
        last_phase, started = phase, now
        progress(phase, done)

    return report


@contextmanager
def _closing(resource: RowPreparer | StagedRows) -> Iterator[None]:
    """Close it in any case. If the fit has failed, a failure to close does not hide why."""
    try:
        yield
    except BaseException:
        with suppress(SqltreeError):
            resource.close()
        raise
    resource.close()


@contextmanager
def _stating_disk_needed(plan: Plan) -> Iterator[None]:
    """If the disk fills up, add to the error how much space would be enough."""
    try:
        yield
    except DiskFullError as error:
        ranked = [coding for coding in plan.codings if isinstance(coding, Ranks)]
        # A deep or wide fit holds the staged table, a sort of it and its replacement at once.
        row_bytes = 3 * plan.row_bytes + _BYTES_PER_RANK * len(ranked)
        megabytes = math.ceil(row_bytes * plan.statistics.weighting.rows / 10**6)
        raise DiskFullError(
            f"this fit needs up to {megabytes:,} MB of temporary space, and {error}"
        ) from None
