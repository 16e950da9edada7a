"""The steps of a fit that differ between a single tree, a forest and boosting."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

from sqltree.errors import InputError
from sqltree.model.model import Model, Target
from sqltree.parameters.settings import (
    BoostingSettings,
    EnsembleSettings,
    ForestSettings,
    Settings,
    auto_sample_size,
)
from sqltree.training.ensemble.boosted_fit import fit_boosting
from sqltree.training.ensemble.boosting import Callback
from sqltree.training.ensemble.boosting_plan import takes_samples
from sqltree.training.ensemble.continuing import check_can_continue
from sqltree.training.ensemble.forest import grow_forest
from sqltree.training.ensemble.sampling import add_draws
from sqltree.training.keys import HELD_OUT, Problem
from sqltree.training.leak_checks import probe_for_leak, warn_of_leak
from sqltree.training.objectives import find_target_range
from sqltree.training.plan import Plan
from sqltree.training.progress import Progress
from sqltree.training.protocol import StagedRows
from sqltree.training.tree.single import grow_single_tree


class Trainer(ABC):
    """One method of fitting. `fit_model` calls these in order. The defaults suit a single tree."""

    @property
    def rounds(self) -> int:
        """How many trees, or rounds of boosting, are asked for."""
        return 1

    def check_target(self, target: Target) -> None:  # noqa: B027
        """Refuse settings that do not suit the target, before the rows are staged."""

    def count_added_columns(self, target: Target) -> int:
        """How many columns the staged rows will gain, so that an engine can budget for them."""
        return 0

    def is_one_sample(self, plan: Plan) -> bool:
        """Whether the rows are no more than boosting takes as one sample."""
        return False

    def draw_rows(self, staged: StagedRows) -> None:  # noqa: B027
        """Give each row a random number, if the method takes samples."""

    @abstractmethod
    def train(self, staged: StagedRows, model: Model, progress: Progress) -> tuple[Model, Settings]:
        """The model with its trees, and the settings with what was chosen for an "auto"."""

    def review(self, model: Model) -> None:  # noqa: B027
        """Warn of what looks wrong in the finished model."""


@dataclass(frozen=True)
class TreeTrainer(Trainer):
    problem: Problem
    settings: Settings

    def train(self, staged: StagedRows, model: Model, progress: Progress) -> tuple[Model, Settings]:
        tree = grow_single_tree(staged, self.settings, self.problem.features, progress)
        return replace(model, trees=(tree,)), self.settings

    def review(self, model: Model) -> None:
        warn_of_leak(model.trees[0], model.features)


@dataclass(frozen=True)
class _EnsembleTrainer(Trainer):
    problem: Problem
    settings: EnsembleSettings

    @property
    def rounds(self) -> int:
        return self.settings.max_rounds

    def count_added_columns(self, target: Target) -> int:
        scores = max(len(target.classes), 1)
        columns = 2 * scores + 2  # a gradient beside each score, and the loss and the draw
        if find_target_range(self.settings):
            columns += 2  # a deviance also keeps its hessian and the constant part of its loss
        return columns

    def is_one_sample(self, plan: Plan) -> bool:
        return auto_sample_size(plan.statistics.weighting.rows, plan.categories) is None


@dataclass(frozen=True)
class ForestTrainer(_EnsembleTrainer):
    settings: ForestSettings

    def draw_rows(self, staged: StagedRows) -> None:
        if self.settings.bootstrap:
            add_draws(staged, self.settings.seed, hashes_amounts=True)

    def train(self, staged: StagedRows, model: Model, progress: Progress) -> tuple[Model, Settings]:
        settings, fields = self.settings, self.problem.features
        probe_for_leak(staged, settings, fields, model.features)
        trees, history = grow_forest(staged, settings, fields, progress)
        rows = staged.plan.statistics.weighting.rows
        return replace(model, trees=tuple(trees), history=history, ensemble_rows=rows), settings


@dataclass(frozen=True)
class BoostingTrainer(_EnsembleTrainer):
    settings: BoostingSettings
    callback: Callback | None

    def check_target(self, target: Target) -> None:
        scoring, classes = self.settings.scoring, len(target.classes)
        if scoring != "loss" and classes != 2:
            raise InputError(
                f"scoring {scoring!r} needs two classes, and the target has {classes}; "
                "use scoring 'loss'"
            )
        if self.problem.init_model:
            check_can_continue(self.problem.init_model, target, self.settings)

    def is_one_sample(self, plan: Plan) -> bool:
        rows, wanted = plan.statistics.weighting.rows, self.settings.max_samples
        if self.settings.sample_size(rows, plan.categories) is not None:
            return False
        return isinstance(wanted, int) or super().is_one_sample(plan)

    def draw_rows(self, staged: StagedRows) -> None:
        settings = self.settings
        holds_out_by_chance = settings.stops_early and HELD_OUT not in self.problem.carried
        if takes_samples(settings, staged.plan) or holds_out_by_chance:
            add_draws(staged, self.settings.seed, hashes_amounts=False)

    def train(self, staged: StagedRows, model: Model, progress: Progress) -> tuple[Model, Settings]:
        probe_for_leak(staged, self.settings, self.problem.features, model.features)
        return fit_boosting(staged, self.problem, model, self.settings, progress, self.callback)


def choose_trainer(problem: Problem, settings: Settings, callback: Callback | None) -> Trainer:
    match settings:
        case BoostingSettings():
            return BoostingTrainer(problem, settings, callback)
        case ForestSettings():
            return ForestTrainer(problem, settings)
        case _:
            return TreeTrainer(problem, settings)
