"""`sqltree check`: train on each backend, and compare."""

from typing import Annotated

from typer import Exit, Option

import sqltree
from sqltree.cli.flags import BY_CROSS_VALIDATION, AllButBackend
from sqltree.cli.opening import open_training
from sqltree.cli.options import DataOptions, DataPaths, TrainingOptions
from sqltree.errors import InputError

# Not 1, so that a script can tell this verdict from a command that could not be run.
_BACKENDS_DIFFER = 3


def check(
    data: DataPaths = None,
    *,
    goal: TrainingOptions,
    spark: Annotated[bool, Option("--spark", help="Compare Spark too.")] = False,
    parameters: AllButBackend,
    reader: DataOptions,
) -> None:
    """Train and score on each backend, and compare the results."""
    if parameters.get("ccp_alpha") == BY_CROSS_VALIDATION:
        raise InputError("check needs a number for --ccp-alpha; `sqltree train` can choose one")
    with open_training(reader.source(data), goal, parameters, print) as (source, task, parameters):
        parameters |= {"model": goal.model, "task": task, "sample_weight": goal.sample_weight}
        report = sqltree.check(source, goal.target, spark=spark, **parameters)
    print(report, flush=True)
    if not report.ok:
        raise Exit(_BACKENDS_DIFFER)
