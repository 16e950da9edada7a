"""A whole boosted fit on staged rows: choosing what is left to "auto", and any refit."""

from dataclasses import replace

from sqltree.model.classes import class_index
from sqltree.model.model import REFIT_LOSS, Model
from sqltree.parameters.settings import BoostingSettings
from sqltree.training.ensemble.booster import Booster
from sqltree.training.ensemble.boosting import Callback, boost
from sqltree.training.ensemble.boosting_plan import plan_boosting
from sqltree.training.ensemble.sampled_booster import SampledBooster
from sqltree.training.ensemble.signal import (
    STRONG_SIGNAL,
    choose_learning_rate,
    signal_per_feature,
)
from sqltree.training.keys import Problem
from sqltree.training.progress import Progress
from sqltree.training.protocol import StagedRows
from sqltree.training.tree.builder import TreeBuilder


def fit_boosting(
    staged: StagedRows,
    problem: Problem,
    model: Model,
    settings: BoostingSettings,
    progress: Progress,
    callback: Callback | None,
) -> tuple[Model, BoostingSettings]:
    """The model with its trees, and the settings with what was chosen for an "auto"."""
    earlier = problem.init_model
    # What is left to learn looks like a weak signal, so the earlier fit's choice stands.
    had_all_features = earlier and earlier.parameters.get("max_features", "auto") is None
    if had_all_features and settings.max_features == "auto":
        settings = replace(settings, max_features=None)
    # A validation table stays out of the model, so there are no more rows to refit on.
    if settings.n_estimators != "auto" or problem.held_out:
        return _fit_once(staged, problem, model, settings, progress, callback)

    def report_search(phase: str, done: float) -> None:
        progress(phase, done / 2)

    def report_refit(phase: str, done: float) -> None:
        progress(f"On all rows: {phase}", (1 + done) / 2)

    stopped, chosen = _fit_once(staged, problem, model, settings, report_search, callback)
    settings = replace(
        settings,
        n_estimators=len(stopped.history["train_loss"]),
        n_iter_no_change=None,
        learning_rate=chosen.learning_rate,
        subsample=settings.share_of_rows,
    )
    refitted, chosen = _fit_once(staged, problem, model, settings, report_refit, None)
    history = {**stopped.history, REFIT_LOSS: refitted.history["train_loss"]}
    return replace(refitted, history=history), chosen


def _fit_once(
    staged: StagedRows,
    problem: Problem,
    model: Model,
    settings: BoostingSettings,
    progress: Progress,
    callback: Callback | None,
) -> tuple[Model, BoostingSettings]:
    plan = plan_boosting(staged, problem, settings)
    settings, earlier = plan.settings, problem.init_model
    builder = TreeBuilder(staged, settings, problem.features)
    kind = Booster if settings.max_samples is None else SampledBooster
    # A continued model draws the rows and features that one longer fit would.
    earlier_rounds = len(earlier.trees) // len(earlier.baselines) if earlier else 0
    booster = kind(staged, plan, builder, earlier_rounds)
    booster.start()

    features, rate = len(problem.features), settings.learning_rate
    drawn = settings.features_for_a_node(features, staged.plan.statistics.weighting.rows)
    may_take_all = settings.max_features == "auto" and drawn < features
    if rate == "auto" or may_take_all:
        signal = signal_per_feature(booster.measure_signal(), features)
        if rate == "auto":
            rounds = earlier_rounds + settings.likely_rounds
            rate = choose_learning_rate(
                signal, rounds, _share_of_earlier_rows(plan.rows.count, earlier)
            )
        if may_take_all and signal >= STRONG_SIGNAL:
            settings = replace(settings, max_features=None)
            builder.use_all_features()

    pos_label = settings.pos_label
    label = 1 if pos_label is None else class_index(model.target, pos_label, "pos_label")
    trees, history = boost(booster, settings, rate, label, progress, callback)
    booster.close()
    # Rows that early stopping holds out of the training data count. A validation table's don't.
    rows = plan.rows.count if problem.held_out else staged.plan.statistics.weighting.rows
    boosted = replace(
        model,
        parameters={
            "learning_rate": rate,
            "max_features": settings.max_features,
            "min_samples_leaf": settings.min_samples_leaf,
            "subsample": settings.share_of_rows,
        },
        trees=tuple(trees),
        baselines=plan.objective.baselines,
        link=plan.objective.link,
        history=history,
        ensemble_rows=rows,
    )
    return boosted, replace(settings, learning_rate=rate)


def _share_of_earlier_rows(rows: int, earlier: Model | None) -> float:
    """The new rows, as a share of the most that any tree of a continued model grew on.

    XGBoost counts no rows. Its sum of hessians stands in, which for log loss is a lower bound.
    """
    roots = [tree.nodes[0] for tree in earlier.trees] if earlier else []
    most = max((root.rows or root.weight for root in roots), default=0)
    return rows / max(rows, most)
