"""Gradient boosting: how many rounds to run and to keep. A booster does the work of each."""

import gc
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

from sqltree.model.model import AFTER_BEST
from sqltree.model.tree import Tree
from sqltree.parameters.limits import MAX_NODES
from sqltree.parameters.settings import BoostingSettings
from sqltree.training.ensemble.booster import Booster
from sqltree.training.ensemble.early_stopping import has_stalled
from sqltree.training.ensemble.sampled_booster import SampledBooster
from sqltree.training.progress import Progress

_MAX_AUTO_NODES = MAX_NODES // 2  # the refit's trees are larger, and must not pass the limit

Callback: TypeAlias = Callable[[int, float, float | None], object]
"""Takes the rounds so far, the training loss and any held-out loss. A true result ends the fit."""
History: TypeAlias = dict[str, tuple[float, ...]]


def boost(
    booster: Booster | SampledBooster,
    settings: BoostingSettings,
    rate: float,
    label: int,
    progress: Progress,
    callback: Callback | None,
) -> tuple[list[Tree], History]:
    """Run a started booster. `label` is the index of any class of interest."""
    wanted, patience, scoring = settings.max_rounds, settings.patience, settings.scoring
    rounds: list[list[Tree]] = []
    measured: defaultdict[str, list[float]] = defaultdict(list)
    watched: list[float] = []  # the lower the better
    nodes = 0
    losses = booster.measure_losses()
    for done in range(wanted):
        progress(f"Round {done + 1} of {wanted}, {losses}", done / wanted)
        with _garbage_collection_paused():
            rounds.append([grown.tree for grown in booster.grow_round(rate)])
        losses = booster.measure_losses()
        measured["train_loss"].append(losses.training)
        if losses.held_out is not None:
            measured["validation_loss"].append(losses.held_out)
            if scoring == "loss":
                watched.append(losses.held_out)
            else:
                metric = booster.measure_ranking(label)
                measured[f"validation_{scoring}"].append(metric)
                watched.append(1 - metric)
        if callback and callback(len(rounds), losses.training, losses.held_out):
            break
        if patience and has_stalled(watched, patience, settings.tol):
            break
        nodes += sum(len(tree.nodes) for tree in rounds[-1])
        if settings.n_estimators == "auto" and nodes > _MAX_AUTO_NODES:
            break

    kept = watched.index(min(watched)) + 1 if patience else len(rounds)
    history = {name: tuple(values[:kept]) for name, values in measured.items()}
    if kept < len(rounds):
        history |= {AFTER_BEST + name: tuple(values[kept:]) for name, values in measured.items()}
    return [tree for trees in rounds[:kept] for tree in trees], history


@contextmanager
def _garbage_collection_paused() -> Iterator[None]:
    """A round's many passing objects would set off collections that slow a small fit by a fifth."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
