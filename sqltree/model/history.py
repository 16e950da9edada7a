"""What a boosted fit measured after each round."""

from sqltree.model.model import AFTER_BEST, REFIT_LOSS, Model

TITLES = {
    "oob_score": "Out-of-bag score",
    "train_loss": "Training loss",
    "validation_loss": "Validation loss",
    "validation_auc": "Validation AUC",
    "validation_average_precision": "Validation average precision",
}


def join_history(model: Model) -> dict[str, tuple[float, ...]]:
    """Each measure for every round that ran: those that were kept, and then any after the best."""
    return {
        name: kept + model.history.get(AFTER_BEST + name, ())
        for name, kept in model.history.items()
        if not name.startswith(AFTER_BEST) and name != REFIT_LOSS
    }


def kept_history(model: Model) -> dict[str, tuple[float, ...]]:
    """Each measure for the rounds that were kept. The training loss is that of any refit."""
    history = {name: model.history[name] for name in TITLES if name in model.history}
    if REFIT_LOSS in model.history:
        history["train_loss"] = model.history[REFIT_LOSS]
    return history
