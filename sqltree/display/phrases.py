"""Writes values, amounts and conditions in words, in the same way wherever a model is shown."""

import math

from sqltree.errors import InputError
from sqltree.model.columns import Kind, Part, Value
from sqltree.model.model import Model
from sqltree.model.rules import CategorySet, Constraint, Range
from sqltree.model.tree import CategorySplit, MissingSplit, Node, Split

MAX_CATEGORIES_SHOWN = 6
_MAX_STRING_SHOWN = 40


def check_max_depth(max_depth: object) -> None:
    if max_depth is not None and (type(max_depth) is not int or max_depth < 0):
        raise InputError(f"max_depth must be a whole number from 0 up, or None; got {max_depth!r}")


def holds_on_left(split: Split) -> bool:
    """Whether the rows that pass a split's test, as people read it, are the left child's."""
    if isinstance(split, CategorySplit):
        return split.categories_left
    return not isinstance(split, MissingSplit)


def spell(value: Value, kind: Kind, max_length: int | None = _MAX_STRING_SHOWN) -> str:
    """The value exactly, except that a string is cut after `max_length` characters."""
    from sqltree.model import values  # it imports NumPy, which `sqltree --help` does without

    if isinstance(value, str):
        shown = value[:max_length]
        return repr(value) if shown == value else f"{shown!r}..."
    return values.to_text(value, kind)


def without_noise(threshold: Value) -> Value:
    """The short number that a threshold stands for: 23.62 for 23.619999999999997.

    A threshold is the midpoint of two values, and inherits their errors as binary fractions.
    """
    if not isinstance(threshold, float) or not math.isfinite(threshold):
        return threshold
    # By the number of significant digits.
    rounded = {digits: float(f"{threshold:.{digits}g}") for digits in range(1, 16)}
    is_exact_integer = threshold.is_integer() and abs(threshold) < 2**53
    if is_exact_integer or rounded[12] == threshold:
        return threshold
    fraction, exponent = math.frexp(threshold)
    if (fraction * 2**32).is_integer():  # so few bits come from a float32 column
        half_step = math.ldexp(1, exponent - 25)  # half of the gap between two float32s
        return next(short for short in rounded.values() if abs(short - threshold) < half_step)
    # The difference of two columns loses more digits than a column does.
    is_short = rounded[15] != threshold and math.isclose(rounded[8], threshold, rel_tol=1e-12)
    return rounded[8 if is_short else 15]


def float32_above(threshold: object) -> str | None:
    """The float32 that the doubles above a threshold round to, unless the threshold does too."""
    import numpy as np

    if not isinstance(threshold, float):
        return None
    with np.errstate(over="ignore"):
        above = np.float32(math.nextafter(threshold, math.inf))
        return None if above == np.float32(threshold) else str(above)


def prediction(model: Model, node: Node) -> str:
    if model.is_classifier:
        return spell(model.target.classes[node.vote], model.target.kind)
    return amount(node.value[0])


def amount(number: float) -> str:
    """Six significant digits, but never fewer than the whole part has."""
    return f"{number:,.0f}" if 1e5 <= abs(number) < 1e15 else f"{number:,.6g}"


def number_text(value: float) -> str:
    """A metric, to four decimals unless it is very small or very large."""
    if math.isnan(value):
        return "undefined"
    return f"{value:,.4f}" if not value or 1e-3 <= abs(value) < 1e12 else f"{value:.3e}"


def label_text(label: object) -> str:
    """Bare, unless it would be invisible or could disturb a terminal."""
    text = str(label)
    return text if text.strip() and text.isprintable() else repr(text)


def percent(share: float) -> str:
    """A share to one decimal place. It is never rounded to 0% or 100%."""
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 else f"{share:.1%}"


def capitalized(text: str) -> str:
    """Unlike `str.capitalize`, it leaves the other letters alone, as "AUC" needs."""
    return text[0].upper() + text[1:]


def joined(shown: list[str], total: int) -> str:
    """The first few of so many items, and how many more there are."""
    return ", ".join(shown) + (f" and {total - len(shown):,} more" if total > len(shown) else "")


def counted(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"


def condition(
    model: Model, constraint: Constraint, *, brief: bool = False, exact: bool = False
) -> str:
    """A constraint on one of the model's features. Missing values meet it only if it says so.

    `brief` cuts long strings and long lists of categories. Thresholds are `without_noise`,
    unless `exact`.
    """
    feature = model.features[constraint.feature]
    name, kind = feature.name, feature.kind
    match constraint.present:
        case None:
            return f"{name} is missing" if constraint.allows_missing else f"{name} in {{}}"
        case CategorySet() as categories if feature.date_part:
            # "Not a Sunday or missing" could be read in two ways.
            may_negate = not constraint.allows_missing
            predicate = calendar_predicate(feature.date_part.part, categories, may_negate)
            test = f"{model.features[feature.date_part.column].name} {predicate}"
        case CategorySet() as categories:
            test = _membership(name, kind, categories, brief)
        case Range() as interval:
            test = _comparison(name, kind, interval, exact)
    return f"{test} or missing" if constraint.allows_missing else test


def calendar_predicate(part: Part, categories: CategorySet, may_negate: bool = True) -> str:
    """A set of weekdays or months, such as "is a Saturday" or "is not in March or April"."""
    inside, outside = [], []
    for number, label in enumerate(part.labels, 1):
        if (number in categories.listed) != categories.excluded:
            inside.append(label)
        else:
            outside.append(label)
    if not inside or not outside:
        return f"is {'in ' if part is Part.MONTH else 'on '}{'any' if inside else 'no'} {part}"
    negates = may_negate and len(outside) < len(inside)
    *others, last = outside if negates else inside
    listed = f"{', '.join(others)} or {last}" if others else last
    return f"is {'not ' if negates else ''}{'in' if part is Part.MONTH else 'a'} {listed}"


def _membership(name: str, kind: Kind, categories: CategorySet, brief: bool) -> str:
    max_count, max_length = (MAX_CATEGORIES_SHOWN, _MAX_STRING_SHOWN) if brief else (None, None)
    shown = [spell(value, kind, max_length) for value in categories.listed[:max_count]]
    if len(shown) == 1:
        return f"{name} {'!=' if categories.excluded else '='} {shown[0]}"
    operator = "not in" if categories.excluded else "in"
    return f"{name} {operator} {{{joined(shown, len(categories.listed))}}}"


def _bound(end: Value | None, kind: Kind, exact: bool) -> str | None:
    if end is None:
        return None
    return spell(end if exact else without_noise(end), kind)


def _comparison(name: str, kind: Kind, interval: Range, exact: bool) -> str:
    above = _bound(interval.above, kind, exact)
    up_to = _bound(interval.up_to, kind, exact)
    if not above and not up_to:
        return f"{name} is present"
    if kind is Kind.BOOLEAN:
        return f"{name} = {'true' if above else 'false'}"
    if above and up_to:
        return f"{above} < {name} <= {up_to}"
    return f"{name} > {above}" if above else f"{name} <= {up_to}"
