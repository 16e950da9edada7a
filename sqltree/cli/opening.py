"""Opens the data of a command that trains, and checks its flags against the method and task."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeAlias

from sqltree.cli.flag_text import flag_of
from sqltree.cli.options import TrainingOptions
from sqltree.errors import InputError
from sqltree.matching.target import class_weight_from_text, infer_task
from sqltree.model.model import Method, Model, Task
from sqltree.parameters.catalog import EARLY_STOPPING_PARAMETERS, LOSS_OF_PARAMETER, PARAMETERS
from sqltree.parameters.settings import stops_early

if TYPE_CHECKING:
    from sqltree.sources import Source

Printer: TypeAlias = Callable[[object], None]


@contextmanager
def open_training(
    data: object,
    goal: TrainingOptions,
    flags: dict[str, Any],
    say: Printer,
    columns: Sequence[str | None] = (),
    init_model: Model | None = None,
) -> Iterator[tuple["Source", Task, dict[str, Any]]]:
    """Open the data, settle the task, and turn the flags into the estimator's parameters.

    `columns` are any that are needed beside the features, the target and the weight.
    """
    from sqltree.estimators.inputs import opened_once

    parameters = dict(flags)
    if goal.model is Method.TREE:
        parameters.pop("random_state", None)  # it seeds only the holdout or the folds
    _check_flags(parameters, goal.model)
    roles = [goal.target, goal.sample_weight, *columns]
    with opened_once(data, roles, flags, init_model) as source:
        task = goal.task
        if task is None:
            task = infer_task(source, goal.target, parameters)
            say(f"Task: {task} (inferred from the target; --task overrides it)")
        for name in parameters:
            if task not in PARAMETERS[name].tasks:
                remedy = "; use --sample-weight" if name == "class_weight" else ""
                raise InputError(f"a {task} takes no {flag_of(name)}{remedy}")
        weights = parameters.get("class_weight")
        if isinstance(weights, dict):
            parameters["class_weight"] = class_weight_from_text(weights, source, goal.target)
        yield source, task, parameters


def _check_flags(parameters: dict[str, Any], method: Method) -> None:
    for name, value in parameters.items():
        methods = PARAMETERS[name].methods
        if method not in methods:
            flag = flag_of(f"no_{name}" if value is False else name)
            raise InputError(f"{flag} needs --model {' or '.join(methods)}")
    for name in EARLY_STOPPING_PARAMETERS:
        if name in parameters and not stops_early(parameters):
            raise InputError(f"{flag_of(name)} needs --n-iter-no-change or --n-estimators auto")
    for name, loss in LOSS_OF_PARAMETER.items():
        if name in parameters and parameters.get("loss") != loss:
            raise InputError(f"{flag_of(name)} needs --loss {loss}")
