"""`sqltree check`: train on each backend, and compare."""

from typing import Annotated

from typer import Exit, Option

import sqltree
from sqltree.cli.flags import AllButBackend
from sqltree.cli.opening import open_training
from sqltree.cli.options import DataOptions, DataPaths, TrainingOptions
from sqltree.errors import InputError
from sqltree.jobs.training import BY_CROSS_VALIDATION
from sqltree.storage.locations import server_of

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
    rows = reader.source(data)
    with open_training(rows, goal, parameters, print) as (source, task, parameters):
        parameters |= {"model": goal.model, "task": task, "sample_weight": goal.sample_weight}
        # A server's table is opened anew, both to be copied and to be fitted where it is.
        report = sqltree.check(
            rows if server_of(rows) else source, goal.target, spark=spark, **parameters
        )
    print(report, flush=True)
    if not report.ok:
        raise Exit(_BACKENDS_DIFFER)
