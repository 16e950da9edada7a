"""A whole fit: survey the columns, stage the rows as codes, grow, and decode."""

from sqltree.model.columns import Feature
from sqltree.model.model import Target
from sqltree.model.tree import Tree
from sqltree.training.backend import Backend
from sqltree.training.finishing import finish
from sqltree.training.growth import Grower
from sqltree.training.preparation import prepare
from sqltree.training.settings import Problem, Progress, Settings

# Roughly the share of a large fit's time that has passed when each phase starts.
_STAGING, _GROWING = 0.15, 0.4


def fit_tree(
    backend: Backend, problem: Problem, settings: Settings, progress: Progress
) -> tuple[Target, tuple[Feature, ...], Tree]:
    progress("Surveying columns", 0.0)
    target, plan = prepare(backend, problem, settings)
    progress("Staging rows", _STAGING)
    backend.stage(plan)

    def on_level(depth: int) -> None:
        done = depth / (settings.max_depth or depth + 10)
        progress(f"Growing level {depth + 1}", _GROWING + (1 - _GROWING) * done)

    root = Grower(backend, plan, settings).grow(on_level)
    tree = finish(root, backend, plan, problem.features)
    progress("Done", 1.0)
    features = tuple(
        Feature(field.name, field.usable_kind, field.name in problem.categorical)
        for field in problem.features
    )
    return target, features, tree
