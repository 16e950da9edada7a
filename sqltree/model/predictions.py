"""Computes outputs in NumPy, from the leaves or the scores that an engine has found."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sqltree.model.columns import Kind
from sqltree.model.model import Model
from sqltree.model.outputs import Output, OutputKind, exposure_outputs, leaf_output, score_outputs
from sqltree.model.scores import Combination

ReadNumbers: TypeAlias = Callable[[Sequence[Output]], NDArray[Any]]
"""Gives a column for each of some leaves, or of the scores and any exposure."""


def compute_outputs(model: Model, outputs: Sequence[Output], read: ReadNumbers) -> NDArray[Any]:
    """A column for each of the outputs, with one call of `read`.

    They are a vote, some classes' probabilities, or a regression's prediction.
    """
    first = outputs[0]
    if first.reading is OutputKind.LEAF:
        leaves = read([leaf_output(model)])[:, 0].astype(np.intp, copy=False)
        return _tabulate_by_node(model, outputs)[leaves]
    numbers = read([*score_outputs(model), *exposure_outputs(model)]).astype(np.float64, copy=False)
    combination = Combination(model)
    if first.reading is OutputKind.CLASS:
        return combination.votes(numbers, first.cutoff)[:, np.newaxis]
    return combination.responses(numbers, [output.index for output in outputs])


def _tabulate_by_node(model: Model, outputs: Sequence[Output]) -> NDArray[Any]:
    """A row for each node of the first tree. Only the leaves' rows are filled in."""
    tree = model.trees[0]
    dtype = np.float64 if outputs[0].kind is Kind.FLOAT else np.intp
    table = np.zeros((len(tree.nodes), len(outputs)), dtype)
    for column, output in enumerate(outputs):
        table[list(output.values), column] = np.array(list(output.values.values()))
    return table
