"""Gradient boosting: how many rounds to run and to keep. A booster does the work of each."""

from sqltree.model.tree import Tree
from sqltree.parameters.settings import BoostingSettings
from sqltree.training.ensemble.booster import Booster
from sqltree.training.ensemble.early_stopping import has_stalled
from sqltree.training.ensemble.sampled_booster import SampledBooster
from sqltree.training.progress import Progress


def boost(
    booster: Booster | SampledBooster, settings: BoostingSettings, progress: Progress
) -> tuple[list[Tree], dict[str, tuple[float, ...]]]:
    """The trees, and the model's history. Early stopping ends both at the best round."""
    wanted, patience = settings.n_estimators, settings.n_iter_no_change
    rounds: list[list[Tree]] = []
    training_losses: list[float] = []
    held_out_losses: list[float] = []
    booster.start()
    losses = booster.measure_losses()
    for done in range(wanted):
        progress(f"Round {done + 1} of {wanted}, {losses}", done / wanted)
        rounds.append([grown.tree for grown in booster.grow_round()])
        losses = booster.measure_losses()
        training_losses.append(losses.training)
        if losses.held_out is not None:
            held_out_losses.append(losses.held_out)
        if patience and has_stalled(held_out_losses, patience, settings.tol):
            break

    kept = held_out_losses.index(min(held_out_losses)) + 1 if patience else wanted
    history = {"train_loss": tuple(training_losses[:kept])}
    if patience:
        history["validation_loss"] = tuple(held_out_losses[:kept])
    return [tree for trees in rounds[:kept] for tree in trees], history
