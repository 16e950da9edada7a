"""Moves a comparison of float32s onto doubles.

XGBoost and scikit-learn's trees round each input to a float32 before they compare it. Rounding
keeps order, so the doubles that pass such a test are those up to some double.
"""

import math

import numpy as np

_BEYOND = 2.0**128  # where the float32 after the largest would be


def rounded(number: float) -> float:
    """The nearest float32."""
    with np.errstate(over="ignore"):
        return float(np.float32(number))


def shortest(number: float) -> float:
    """The shortest decimal that has the same nearest float32, such as 0.3 for 0.300000012."""
    with np.errstate(over="ignore"):
        return float(str(np.float32(number)))


def last_up_to(bound: float) -> float:
    """The greatest double `x` with `float32(x) <= bound`."""
    if bound == math.inf:
        return bound
    nearest = rounded(bound)
    low = nearest if nearest <= bound else _neighbour(nearest, -math.inf)
    high = _neighbour(low, math.inf)
    middle = (max(low, -_BEYOND) + min(high, _BEYOND)) / 2
    # Doubles below the middle round down to `low`. The middle itself goes to the even one.
    return middle if rounded(middle) == low else math.nextafter(middle, -math.inf)


def last_below(bound: float) -> float:
    """The greatest double `x` with `float32(x) < float32(bound)`."""
    return last_up_to(_neighbour(rounded(bound), -math.inf))


def equal_range(number: float) -> tuple[float, float]:
    """The least and the greatest double `x` with `float32(x) == float32(number)`."""
    return math.nextafter(last_below(number), math.inf), last_up_to(rounded(number))


def _neighbour(single: float, toward: float) -> float:
    with np.errstate(over="ignore", under="ignore"):
        return float(np.nextafter(np.float32(single), np.float32(toward)))
