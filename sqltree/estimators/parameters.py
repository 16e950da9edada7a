"""Checks the parameters that shape a tree, and turns them into plain Python values."""

import math
from collections.abc import Mapping, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from sqltree.backends.resources import is_whole
from sqltree.errors import InputError, suggest
from sqltree.estimators.pairs import parse_pair_features
from sqltree.training.settings import MOST_BINS, MOST_DEPTH, Settings

_MOST_ROWS = 2**63 - 1


def parse_settings(given: Mapping[str, object], criteria: Sequence[str]) -> Settings:
    """Equal parameters give equal settings, whatever their types, so models match byte for byte."""
    return Settings(
        criterion=_criterion(given["criterion"], criteria),
        max_depth=_max_depth(given["max_depth"]),
        min_samples_split=_rows_or_share("min_samples_split", given, least=2, may_be_all=True),
        min_samples_leaf=_rows_or_share("min_samples_leaf", given, least=1, may_be_all=False),
        min_weight_fraction_leaf=_number("min_weight_fraction_leaf", given, most=0.5),
        min_impurity_decrease=_number("min_impurity_decrease", given, most=math.inf),
        max_leaf_nodes=_max_leaf_nodes(given["max_leaf_nodes"]),
        ccp_alpha=parse_ccp_alpha(given["ccp_alpha"]),
        max_bins=_max_bins(given["max_bins"]),
        min_samples_category=_rows("min_samples_category", given),
        class_weight=_class_weight(given.get("class_weight")),
        pair_features=parse_pair_features(given["pair_features"]),
    )


def parse_ccp_alpha(value: object) -> float:
    return _number("ccp_alpha", {"ccp_alpha": value}, most=math.inf)


def parse_progress(value: object) -> bool | None:
    if value is None:
        return None
    if isinstance(value, bool | np.bool_):
        return bool(value)
    raise _refusal("progress", "True, False or None", value)


def _refusal(name: str, expected: str, value: object) -> InputError:
    return InputError(f"{name} must be {expected}; got {value!r}")


def _whole(value: object, least: int, most: int = _MOST_ROWS) -> int | None:
    return int(value) if is_whole(value) and least <= int(value) <= most else None


def _real(value: object) -> float:
    """NaN, which is in no range, for anything but a finite number."""
    if not isinstance(value, Real | Decimal) or isinstance(value, bool):
        return math.nan
    try:
        number = float(value) + 0.0  # the sum turns -0.0 into 0.0
    except OverflowError:
        return math.nan
    return number if math.isfinite(number) else math.nan


def _criterion(value: object, criteria: Sequence[str]) -> Any:
    if isinstance(value, str) and value in criteria:
        return str(value)
    raise InputError(
        f"criterion {value!r} is not one of this estimator's; {suggest(value, criteria)}"
    )


def _max_depth(value: object) -> int | None:
    depth = _whole(value, 1, MOST_DEPTH)
    if depth is None and value is not None:
        raise _refusal("max_depth", f"a whole number from 1 to {MOST_DEPTH:,}, or None", value)
    return depth


def _max_leaf_nodes(value: object) -> int | None:
    leaves = _whole(value, 2)
    if leaves is None and value is not None:
        raise _refusal("max_leaf_nodes", "a whole number of at least 2, or None", value)
    return leaves


def _max_bins(value: object) -> Any:
    if isinstance(value, str) and value == "auto":
        return "auto"
    bins = _whole(value, 2, MOST_BINS)
    if bins is None and value is not None:
        raise _refusal("max_bins", f"a whole number from 2 to {MOST_BINS:,}, 'auto' or None", value)
    return bins


def _rows(name: str, given: Mapping[str, object]) -> int:
    if rows := _whole(given[name], 1):
        return rows
    raise _refusal(name, "a whole number of at least 1", given[name])


def _rows_or_share(
    name: str, given: Mapping[str, object], *, least: int, may_be_all: bool
) -> int | float:
    value = given[name]
    if rows := _whole(value, least):
        return rows
    share = math.nan if is_whole(value) else _real(value)
    if 0 < share < 1 or (share == 1 and may_be_all):
        return share
    bound = "at most 1.0" if may_be_all else "below 1.0"
    expected = f"a whole number of at least {least}, or a share of the rows above 0.0 and {bound}"
    raise _refusal(name, expected, value)


def _number(name: str, given: Mapping[str, object], *, most: float) -> float:
    number = _real(given[name])
    if 0 <= number <= most:
        return number
    expected = "a finite number of at least 0" if math.isinf(most) else f"a number from 0 to {most}"
    raise _refusal(name, expected, given[name])


def _class_weight(value: object) -> Any:
    if value is None:
        return None
    if isinstance(value, str) and value == "balanced":
        return "balanced"
    if not isinstance(value, Mapping):
        raise _refusal("class_weight", "a dict from label to weight, 'balanced' or None", value)
    for label, weight in value.items():
        if not _real(weight) >= 0:
            raise _refusal(f"class_weight[{label!r}]", "a finite number of at least 0", weight)
    return {label: _real(weight) for label, weight in value.items()}
