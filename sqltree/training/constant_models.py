"""Explains a fit that found no split, although its target and a feature vary."""

from collections.abc import Sequence

from sqltree.errors import warn
from sqltree.model.columns import Field
from sqltree.model.tree import Tree
from sqltree.parameters.settings import BoostingSettings, Settings
from sqltree.training.binning.codings import Categories, Coding
from sqltree.training.plan import Plan
from sqltree.training.statistics import ClassStatistics, MeanStatistics, Statistics
from sqltree.training.tree.grower import row_limits


def warn_of_constant(
    trees: Sequence[Tree], fields: Sequence[Field], plan: Plan, settings: Settings
) -> None:
    if any(tree.nodes[0].split for tree in trees):
        return
    if not _target_varies(plan.statistics) or not any(map(_feature_varies, plan.codings)):
        return
    rows = max(tree.nodes[0].rows for tree in trees)
    cause = _find_cause(rows, fields, plan, settings)
    warn(f"no split was made, so the model is a constant: {cause}")


def _target_varies(statistics: Statistics) -> bool:
    if isinstance(statistics, ClassStatistics):
        return len(statistics.classes) > 1
    assert isinstance(statistics, MeanStatistics)
    lowest, highest = statistics.span
    return lowest < highest


def _feature_varies(coding: Coding) -> bool:
    if isinstance(coding, Categories):
        return len(coding.keys) > 1 or not coding.lists_all
    return coding.last_code > 1


def _find_cause(rows: int, fields: Sequence[Field], plan: Plan, settings: Settings) -> str:
    in_leaf, to_split = row_limits(settings, plan.statistics.weighting.rows)
    if rows < to_split:
        limit = "min_samples_leaf" if to_split == 2 * in_leaf else "min_samples_split"
        return f"a tree has {rows:,} rows, and a split needs {to_split:,}; lower {limit}"
    for field, coding in zip(fields, plan.codings, strict=True):
        if isinstance(coding, Categories) and coding.min_rows > 1:
            return (
                f"values of {field.name!r} with under {coding.min_rows:,} rows are pooled; if each "
                "row stands for many, set min_samples_category=1"
            )
    limits = ["l2_regularization"] if isinstance(settings, BoostingSettings) else []
    if in_leaf > 1:
        limits.append("min_samples_leaf")
    optional = ("ccp_alpha", "min_impurity_decrease", "min_weight_fraction_leaf", "monotonic_cst")
    limits += [name for name in optional if getattr(settings, name)]
    if not limits:
        return "no feature tells the rows apart"
    return f"no feature tells the rows apart as well as is required by {' and '.join(limits)}"
