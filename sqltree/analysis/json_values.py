"""Turns a result's figures into values that JSON can hold."""

import math
from collections.abc import Mapping
from typing import Any


def as_json(value: object) -> Any:
    """NaN becomes None. An infinity, or a label such as a date, becomes text."""
    match value:
        case Mapping():
            return {name: as_json(item) for name, item in value.items()}
        case tuple() | list():
            return [as_json(item) for item in value]
        case float() if not math.isfinite(value):
            return None if math.isnan(value) else str(value)
    return value if isinstance(value, int | float | str | None) else str(value)
