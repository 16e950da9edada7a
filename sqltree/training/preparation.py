"""Plans a fit: checks the target, weighs the rows, and chooses how each feature is coded."""

import math
from collections.abc import Mapping
from dataclasses import replace

from sqltree.errors import InputError, listing, suggest
from sqltree.expr.algebra import Key
from sqltree.model.classes import class_index
from sqltree.model.columns import Field, Kind, Value
from sqltree.model.model import Target
from sqltree.model.values import to_python, to_text
from sqltree.parameters.limits import MAX_CLASSES
from sqltree.parameters.settings import EnsembleSettings, Settings
from sqltree.training.binning.bins import find_bins
from sqltree.training.binning.categories import find_categories
from sqltree.training.binning.codings import Coding, Ranks
from sqltree.training.binning.ordinals import find_ordinals
from sqltree.training.binning.sampling import find_sampled_bins
from sqltree.training.counted_rows import Summary, check_rows, target_phrase
from sqltree.training.criteria import CRITERIA, ClassCriterion, Poisson
from sqltree.training.keys import TARGET, Problem, key_name, value_of
from sqltree.training.plan import Plan
from sqltree.training.protocol import RowPreparer
from sqltree.training.statistics import (
    ClassStatistics,
    MeanStatistics,
    PoissonStatistics,
    Statistics,
)
from sqltree.training.validation_table import keep_training_rows, widen_coding
from sqltree.training.weighting import Weighting

_MAX_ROWS_SEARCHED_EXACTLY = 100_000
_DEFAULT_BINS = 255
_TARGET_QUANTILES = 16
_MAX_MAGNITUDE = 1e150  # so that squares are finite


def prepare(preparer: RowPreparer, problem: Problem, settings: Settings) -> tuple[Target, Plan]:
    """Survey the source, and refuse it if no model can be fitted."""
    summary = preparer.summarize()
    check_rows(summary, _target_words(problem), target_is_named=problem.target_is_named)
    if not 1 / _MAX_MAGNITUDE < summary.heaviest < _MAX_MAGNITUDE:
        raise InputError(f"the greatest sample_weight is {summary.heaviest:g}; scale it toward 1")
    name = problem.target.name if problem.target_is_named else None
    criterion = CRITERIA[settings.criterion]
    statistics: Statistics
    if isinstance(criterion, ClassCriterion):
        statistics = _survey_classes(preparer, problem, settings, summary)
        labels = tuple(value_of(key, problem.target) for key in statistics.classes)
        target = Target(name, problem.target.usable_kind, labels)
    else:
        statistics = _survey_numeric_target(preparer, problem, _weigh_rows(problem, summary))
        if isinstance(criterion, Poisson):
            statistics = PoissonStatistics.from_plain(statistics)
        target = Target(name, Kind.FLOAT)
    if problem.directions and len(target.classes) > 2:
        raise InputError(
            f"monotonic_cst needs a regression or two classes, and {_target_words(problem)} has "
            f"{len(target.classes):,}"
        )
    directions = _list_directions(problem, settings, target)
    statistics = replace(statistics, carried=tuple(problem.carried.items()))
    surveyed = keep_training_rows(preparer, problem, statistics.weighting)
    codings = _choose_codings(preparer, problem, settings, surveyed)
    if problem.held_out:
        codings = list(map(widen_coding, codings, problem.features))
    return target, Plan(codings, statistics, criterion, directions)


def _list_directions(problem: Problem, settings: Settings, target: Target) -> tuple[int, ...]:
    """Each feature's monotonic constraint, or nothing if no feature has one."""
    # Training constrains the second class's probability, which falls as the first one's rises.
    sign = 1
    if settings.pos_label is not None and class_index(target, settings.pos_label, "pos_label") == 0:
        sign = -1
    directions = tuple(sign * problem.directions.get(field.name, 0) for field in problem.features)
    return directions if any(directions) else ()


def _target_words(problem: Problem) -> str:
    return target_phrase(problem.target.name, is_named=problem.target_is_named)


def _weigh_rows(problem: Problem, summary: Summary) -> Weighting:
    weighting = Weighting(summary.kept, summary.kept < summary.rows, problem.weight)
    if weighting.is_uniform:
        return weighting
    whole = not summary.fractional_weights
    weighting = replace(weighting, are_counts=whole)
    return weighting.with_unit_for(summary.lightest, summary.heaviest, whole=whole)


def _survey_classes(
    preparer: RowPreparer, problem: Problem, settings: Settings, summary: Summary
) -> ClassStatistics:
    weighting = _weigh_rows(problem, summary)
    counts = preparer.count_values({TARGET: problem.target}, MAX_CLASSES + 1, weighting)[TARGET]
    _check_classes(counts, problem)
    rows = dict(sorted(counts.items()))
    classes = tuple(rows)
    trained = _count_training_rows(preparer, problem, weighting, rows)
    if settings.class_weight is None:
        return ClassStatistics(weighting, classes)
    if settings.class_weight == "balanced":
        factors = [sum(trained) / (len(rows) * count) for count in trained]
    else:
        factors = _class_factors(settings.class_weight, classes, problem.target)
    kept = sum(count for count, factor in zip(rows.values(), factors, strict=True) if factor)
    if not kept:
        raise InputError("class_weight is zero for every class; at least one must be positive")
    weighting = replace(
        weighting,
        rows=kept,
        drops_rows=kept < summary.rows,
        classes=classes,
        class_factors=tuple(factors),
    )
    weighting = weighting.with_unit_for(
        summary.lightest * min(factor for factor in factors if factor),
        summary.heaviest * max(factors),
        whole=not summary.fractional_weights and all(map(float.is_integer, factors)),
    )
    return ClassStatistics(weighting, classes)


def _count_training_rows(
    preparer: RowPreparer, problem: Problem, weighting: Weighting, rows: Mapping[Key, int]
) -> list[int]:
    """The `rows` of each class, less those of a validation table."""
    if not problem.held_out:
        return list(rows.values())
    weighting = keep_training_rows(preparer, problem, weighting)
    counts = preparer.count_values({TARGET: problem.target}, MAX_CLASSES, weighting)[TARGET]
    unseen = [value_of(key, problem.target) for key in rows if key not in counts]
    if unseen:
        labels = listing(to_text(label, problem.target.usable_kind) for label in unseen)
        raise InputError(f"the validation table has labels that the training data lacks: {labels}")
    return [counts[key] for key in rows]


def _check_classes(counts: Mapping[Key, int], problem: Problem) -> None:
    target = _target_words(problem)
    floats = [key for key in counts if isinstance(key, float)]
    if not all(map(math.isfinite, floats)):
        raise InputError(f"{target} holds infinite values, which cannot be labels")
    if not problem.target_is_named and not all(map(float.is_integer, floats)):
        raise InputError(f"{target} holds continuous values, not labels; use a regressor")
    if len(counts) > MAX_CLASSES:
        raise InputError(
            f"{target} has more than {MAX_CLASSES:,} distinct values, the most classes that a "
            "classifier takes; use a regressor for a quantity, or group the rarer labels"
        )


def _class_factors(
    given: Mapping[Value, float], classes: tuple[Key, ...], field: Field
) -> list[float]:
    kind = field.usable_kind
    factors = {value_of(key, field): 1.0 for key in classes}
    by_label = {to_python(value, kind): value for value in factors}
    unknown = [label for label in given if label not in by_label]
    # As in scikit-learn, extra labels are fine if every class is named: a fold may lack one.
    if unknown and len(given) - len(unknown) < len(factors):
        raise InputError(
            f"class_weight names {unknown[0]!r}, which is not a class; "
            + suggest(unknown[0], by_label)
        )
    factors |= {by_label[label]: float(given[label]) for label in given if label in by_label}
    return list(factors.values())


def _survey_numeric_target(
    preparer: RowPreparer, problem: Problem, weighting: Weighting
) -> MeanStatistics:
    field = problem.target
    bins = find_bins(preparer.count_cells, {TARGET: field}, _TARGET_QUANTILES, weighting)[TARGET]
    quantiles = [float(key) / 10**field.scale for key in bins.lows]
    lowest, highest = quantiles[0], float(bins.highs[-1]) / 10**field.scale
    extreme = max(lowest, highest, key=abs)
    if abs(extreme) > _MAX_MAGNITUDE:
        found = "infinite values" if math.isinf(extreme) else f"the value {extreme:g}"
        raise InputError(
            f"{_target_words(problem)} holds {found}; a regression needs finite numbers within "
            f"±{_MAX_MAGNITUDE:g}"
        )
    if 0 < highest - lowest < 1 / _MAX_MAGNITUDE:
        raise InputError(
            f"{_target_words(problem)} varies by less than {1 / _MAX_MAGNITUDE:g}; scale it"
        )
    return MeanStatistics.for_target(weighting, field, quantiles, highest)


def _choose_codings(
    preparer: RowPreparer, problem: Problem, settings: Settings, weighting: Weighting
) -> list[Coding]:
    fields = {key_name(index): field for index, field in enumerate(problem.features)}
    categorical = {name: f for name, f in fields.items() if f.name in problem.categorical}
    ordered = {name: field for name, field in fields.items() if name not in categorical}
    max_bins = _resolve_max_bins(settings, weighting.rows)
    # An ordinal feature has no code for other values, so a validation table's are counted too.
    every_row = replace(weighting, drops_held_out=False)
    codings: dict[str, Coding] = {**find_ordinals(preparer.count_values, problem, every_row)}
    categorical = {name: field for name, field in categorical.items() if name not in codings}
    codings |= find_categories(preparer.count_values, categorical, settings, weighting)
    if max_bins is None:
        codings |= dict.fromkeys(ordered, Ranks(weighting.rows))
    else:
        codings |= find_sampled_bins(preparer.sample_keys, ordered, max_bins, weighting)
        ordered = {name: field for name, field in ordered.items() if name not in codings}
        codings |= find_bins(preparer.count_cells, ordered, max_bins, weighting)
    return [codings[name] for name in fields]


def _resolve_max_bins(settings: Settings, rows: int) -> int | None:
    """None gives each distinct value a code of its own."""
    if settings.max_bins != "auto":
        return settings.max_bins
    is_single_tree = not isinstance(settings, EnsembleSettings)
    return None if is_single_tree and rows <= _MAX_ROWS_SEARCHED_EXACTLY else _DEFAULT_BINS
