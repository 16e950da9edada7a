"""A whole fit: survey the columns, stage the rows as codes, grow, and decode."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from sqltree.errors import DiskFullError
from sqltree.model.columns import Feature
from sqltree.model.model import Target
from sqltree.model.tree import Tree
from sqltree.training.backend import Backend, Plan
from sqltree.training.codings import Ranks
from sqltree.training.finishing import finish
from sqltree.training.growth import Grower
from sqltree.training.preparation import prepare
from sqltree.training.pruning import pruned, with_leaves_at
from sqltree.training.settings import Problem, Progress, Settings
from sqltree.training.suspicions import warn_of_identifiers, warn_of_leak

_log = logging.getLogger("sqltree.fit")

# Roughly the share of a large fit's time that has passed when each phase starts.
_STAGING, _GROWING, _FINISHING = 0.15, 0.4, 0.95
_BYTES_PER_RANK = 64  # its dictionary entry, and its histogram cell in a sort


def fit_tree(
    backend: Backend, problem: Problem, settings: Settings, progress: Progress
) -> tuple[Target, tuple[Feature, ...], Tree]:
    progress = _timed(progress)

    def on_level(depth: int) -> None:
        done = depth / (settings.max_depth or depth + 10)
        progress(f"Growing level {depth + 1}", _GROWING + (_FINISHING - _GROWING) * done)

    progress("Surveying columns", 0.0)
    target, plan = prepare(backend, problem, settings)
    warn_of_identifiers(backend, problem.features, plan)
    with _stating_disk_needed(plan):
        progress("Staging rows", _STAGING)
        backend.stage(plan)
        grower = Grower(backend, plan, settings)
        root = grower.grow(on_level)
        progress("Finishing", _FINISHING)
        tree = finish(root, backend, plan, problem.features)
    surplus = grower.surplus()
    tree = with_leaves_at(tree, {i for i, node in enumerate(root.preorder()) if node in surplus})
    tree = pruned(tree, settings.ccp_alpha)
    progress("Done", 1.0)
    features = _features(problem)
    warn_of_leak(tree, features)
    return target, features, tree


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
