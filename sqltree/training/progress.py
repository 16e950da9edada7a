"""How a fit reports its progress."""

from collections.abc import Callable
from typing import TypeAlias

Progress: TypeAlias = Callable[[str, float], None]
"""Told the phase that is starting, and the share of the whole fit that is done."""
