"""What the scores of an `init_model` must mean, if new rounds are to add to them."""

from collections.abc import Mapping, Sequence

from sqltree.errors import InputError, listing
from sqltree.model.classes import class_index, class_names, class_of_interest
from sqltree.model.model import Model, Target
from sqltree.parameters.catalog import LOSS_OF_PARAMETER, LOSSES, PARAMETERS
from sqltree.parameters.settings import BoostingSettings
from sqltree.training.objectives import make_objective


def check_can_continue(model: Model, target: Target, settings: BoostingSettings) -> None:
    if model.target.classes != target.classes:
        raise _other_classes_error(class_names(model.target), class_names(target))
    _check_loss(model, settings)
    link = make_objective(settings).link
    if model.link is not link:
        raise InputError(
            f"init_model has the link {model.link.name!r}, and loss {settings.loss!r} has "
            f"{link.name!r}; continue it with the loss that fitted it"
        )
    if isinstance(settings.monotonic_cst, Mapping):
        _check_directions(model, target, settings.monotonic_cst, settings.pos_label)


def _other_classes_error(old: Sequence[str], new: Sequence[str]) -> InputError:
    if set(new) < set(old):
        lacking = listing(name for name in old if name not in new)
        return InputError(
            f"these rows lack init_model's classes {lacking}, which new rounds would learn never "
            "to predict; add earlier rows that have them"
        )
    return InputError(
        f"init_model has the classes {listing(old)}, and these rows have {listing(new)}; they "
        "must be the same"
    )


def _check_loss(model: Model, settings: BoostingSettings) -> None:
    """With another loss, the new rounds would slowly turn a quantile into a mean, or the like.

    An imported model's loss may be one that no fit has, and then only the link must agree.
    """
    parameters = dict(model.parameters)
    if not (model.imported_from or model.is_classifier):  # the file leaves a default out
        names = ("loss", *LOSS_OF_PARAMETER)
        parameters = {name: PARAMETERS[name].default for name in names} | parameters
    loss = parameters.get("loss")
    if loss not in LOSSES:
        return
    for name in ("loss", *(name for name, owner in LOSS_OF_PARAMETER.items() if owner == loss)):
        given = getattr(settings, name)
        if (saved := parameters.get(name, given)) != given:
            raise InputError(
                f"init_model was fitted with {name}={saved!r}, and this fit has {given!r}; "
                "give it the same"
            )


def _check_directions(
    model: Model, target: Target, wanted: Mapping[str, int], pos_label: object
) -> None:
    """New trees cannot undo an old one's step in the wrong direction."""
    kept = model.parameters.get("monotonic_cst")
    label = 1 if pos_label is None else class_index(target, pos_label, "pos_label")
    sign = -1 if target.classes and label != class_of_interest(model) else 1
    used = {model.features[index].name for index in model.used_columns}
    for name, direction in wanted.items():
        if name in used and not (isinstance(kept, Mapping) and kept.get(name) == sign * direction):
            raise InputError(
                f"init_model was not fitted with this monotonic_cst on {name!r}, so the result "
                "could break it; remove the constraint, or fit from the start"
            )
