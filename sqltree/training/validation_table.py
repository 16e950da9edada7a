"""Keeps a validation table from shaping the model, although it is staged with the training rows.

The classes, bins and categories come from the training rows alone. Each coding is then widened,
so that any other value gets a code that goes the way the model's own tests would send it.
"""

import math
from dataclasses import replace

from sqltree.errors import InputError
from sqltree.model.columns import Field, Kind
from sqltree.training.binning.codings import Bins, Categories, Coding
from sqltree.training.keys import HELD_OUT, Problem, threshold_between
from sqltree.training.protocol import RowPreparer
from sqltree.training.weighting import Weighting


def keep_training_rows(preparer: RowPreparer, problem: Problem, weighting: Weighting) -> Weighting:
    """The weighting that keeps only the rows of the training table."""
    if not problem.held_out:
        return weighting
    rows = preparer.count_values({HELD_OUT: problem.held_out}, 2, weighting)[HELD_OUT]
    for flag, table in ((0.0, "training data"), (1.0, "validation table")):
        if flag not in rows:
            raise InputError(f"the {table} has no row with a target and a positive weight")
    return replace(weighting, rows=rows[0.0], drops_held_out=True)


def widen_coding(coding: Coding, field: Field) -> Coding:
    """The coding with a code for every value, and not only for those of the training rows."""
    if isinstance(coding, Categories):
        return replace(coding, lists_all=False)
    if not isinstance(coding, Bins):
        return coding
    is_float = field.kind is Kind.FLOAT
    if not coding.lows:
        only = (0.0 if is_float else 0,)
        return Bins(only, only, has_missing=True)
    # Neighbouring bins grow until they meet, at the threshold that a split between them would have.
    lows, highs = [coding.lows[0]], []
    for below, above in zip(coding.highs[:-1], coding.lows[1:], strict=True):
        if is_float:
            threshold = float(threshold_between(below, above, field))
            lows.append(math.nextafter(threshold, math.inf) + 0.0)  # never -0.0
        else:
            threshold = (below + above) // 2
            lows.append(threshold + 1)
        highs.append(threshold)
    return Bins(tuple(lows), (*highs, coding.highs[-1]), has_missing=True)
