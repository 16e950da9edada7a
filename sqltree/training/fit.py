"""A whole fit: survey the columns, stage the rows as codes, grow, and decode."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from sqltree.errors import DiskFullError
from sqltree.expr.algebra import EXACT
from sqltree.model.columns import Feature
from sqltree.model.model import Model
from sqltree.model.tree import Tree
from sqltree.parameters.settings import BoostingSettings, EnsembleSettings, ForestSettings, Settings
from sqltree.training.binning.codings import Ranks
from sqltree.training.constant_models import warn_of_constant
from sqltree.training.ensemble.boosting import Booster
from sqltree.training.ensemble.forest import grow_forest
from sqltree.training.ensemble.sampling import add_draws
from sqltree.training.keys import HELD_OUT, Problem
from sqltree.training.leak_checks import probe_for_leak, warn_of_identifiers, warn_of_leak
from sqltree.training.objectives import find_target_range
from sqltree.training.plan import Plan
from sqltree.training.preparation import prepare
from sqltree.training.progress import Progress
from sqltree.training.protocol import RowPreparer, TreeBatch
from sqltree.training.range_checks import check_ranges
from sqltree.training.tree.builder import TreeBuilder

_log = logging.getLogger("sqltree.fit")

_BYTES_PER_RANK = 64  # its dictionary entry, and its histogram cell in a sort


def fit_model(
    estimator: str, preparer: RowPreparer, problem: Problem, settings: Settings, progress: Progress
) -> Model:
    """Fit the model of the public class `estimator`. The caller adds the parameters it lacks."""
    progress = _timed(progress)
    # A large table takes about two thirds of one tree's time to survey and to stage.
    trees = settings.n_estimators if isinstance(settings, EnsembleSettings) else 1
    preparing = 2 / (2 + 3 * trees)

    def growing(phase: str, done: float) -> None:
        progress(phase, preparing + (1 - preparing) * done)

    progress("Surveying columns", 0.0)
    target, plan = prepare(preparer, problem, settings)
    warn_of_identifiers(preparer, problem.features, plan)
    if isinstance(settings, EnsembleSettings):
        for_deviance = 2 * bool(find_target_range(settings))
        plan = replace(plan, added_columns=2 * max(len(target.classes), 1) + 2 + for_deviance)
    factors = plan.statistics.weighting.class_factors
    model = Model(estimator, {}, target, _features(problem), trees=(), class_weights=factors)
    rows = plan.statistics.weighting.rows
    with _stating_disk_needed(plan):
        progress("Staging rows", 0.4 * preparing)
        staged = preparer.stage(plan)
        plan, is_marked = staged.plan, HELD_OUT in problem.carried
        if isinstance(settings, EnsembleSettings) and settings.draws_rows(is_marked):
            is_boosted = isinstance(settings, BoostingSettings)
            add_draws(staged, plan, settings.seed, ignores_units=is_boosted)
        check_ranges(staged, problem, settings)
        if isinstance(settings, EnsembleSettings):
            probe_for_leak(staged, settings, problem.features, model.features)
        if isinstance(settings, BoostingSettings):
            booster = Booster(staged, problem, settings)
            model = replace(model, baselines=booster.baselines, link=booster.link)
            grown, history = booster.boost(growing)
            rows = booster.rows.count if problem.held_out else rows
            settings = booster.settings
            model = replace(model, parameters={"min_samples_leaf": settings.min_samples_leaf})
        else:
            builder = TreeBuilder(staged, settings, problem.features)
            if isinstance(settings, ForestSettings):
                grown, history = grow_forest(staged, builder, plan, settings, growing)
            else:
                grown, history = [_grow_tree(builder, plan, settings, growing)], {}
    progress("Done", 1.0)
    warn_of_constant(grown, problem.features, plan, settings)
    if isinstance(settings, EnsembleSettings):
        model = replace(model, ensemble_rows=rows)
    else:
        warn_of_leak(grown[0], model.features)
    if exposure := problem.exposure:
        last = Feature(exposure.name, exposure.usable_kind, is_exposure=True)
        model = replace(model, features=(*model.features, last))
    return replace(model, trees=tuple(grown), history=history)


def _grow_tree(builder: TreeBuilder, plan: Plan, settings: Settings, progress: Progress) -> Tree:
    def on_level(depth: int | None) -> None:
        if depth is None:
            progress("Finishing", 0.9)
        else:
            progress(f"Growing level {depth + 1}", 0.9 * depth / (settings.max_depth or depth + 10))

    [root] = builder.start_trees(TreeBatch(plan), [""])
    weight = float(plan.statistics.side(EXACT, root.sums).weight)
    [grown] = builder.grow(plan, [root], settings.min_weight_fraction_leaf * weight, on_level)
    return grown.tree


def _features(problem: Problem) -> tuple[Feature, ...]:
    pairs = dict(enumerate(problem.pairs, start=len(problem.columns)))
    return tuple(
        Feature(field.name, field.usable_kind, field.name in problem.categorical, pairs.get(index))
        for index, field in enumerate(problem.features)
    )


def _timed(progress: Progress) -> Progress:
    """Also log how long each phase took."""
    current: tuple[str, float] | None = None

    def report(phase: str, done: float) -> None:
        nonlocal current
        now = time.perf_counter()
        if current:
            _log.info("%s: %.3f s", current[0], now - current[1])
        current = phase, now
        progress(phase, done)

    return report


@contextmanager
def _stating_disk_needed(plan: Plan) -> Iterator[None]:
    try:
        yield
    except DiskFullError as error:
        ranked = sum(isinstance(coding, Ranks) for coding in plan.codings)
        # A deep or wide fit holds the staged table, a sort of it and its replacement at once.
        row_bytes = 3 * plan.row_bytes + _BYTES_PER_RANK * ranked
        megabytes = -(-row_bytes * plan.statistics.weighting.rows // 10**6)
        raise DiskFullError(
            f"this fit needs up to {megabytes:,} MB of temporary space, and {error}"
        ) from None
