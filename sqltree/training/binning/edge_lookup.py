"""Finds any key's bin in constant time, with two table lookups and one comparison.

An edge is the least key of a bin other than the first. An engine is slow to search the edges by a
nested CASE. Instead the keys' range is cut into slots so narrow that none holds two edges. A table
gives the bin at the start of each slot, and one comparison settles a slot that has an edge. Slots
are equal within a segment, and a new segment starts where the edges thin out or crowd together, so
heavy tails and outliers add few slots.

This is correct as long as a key's slot never falls as the key rises, and Python computes the same
slot as the engines.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sqltree.expr.algebra import Algebra, T, choose_by
from sqltree.training.binning.codings import MISSING, Bins

_MAX_SLOTS_PER_BIN = 64
_SLOTS_PER_GAP = 1.25  # a little over one, so that rounding cannot put two edges in a slot


class _Segment(NamedTuple):
    """The keys from `start` up to the next segment's, in slots of equal width."""

    start: int | float
    first_slot: int
    slots_per_key: float
    """Zero for a segment that is one slot."""


@dataclass
class _Run:
    """Neighbouring edges that the slots of one segment can separate."""

    edges: list[int | float]
    narrowest_gap: float

    def can_take(self, edge: int | float) -> bool:
        """Whether the slots would stay few, and their arithmetic would not overflow."""
        span = edge - self.edges[0]
        narrowest = min(self.narrowest_gap, edge - self.edges[-1])
        max_span = 1e300 if isinstance(span, float) else 2**62
        if span > max_span or narrowest < 1e-300:
            return False
        return span <= narrowest * _MAX_SLOTS_PER_BIN * len(self.edges)


@dataclass(frozen=True, eq=False)
class EdgeLookup:
    column: str
    edges: tuple[int | float, ...]
    segments: Sequence[_Segment]
    edges_below_slot: NDArray[np.intp]

    def edges_below(self, a: Algebra[T]) -> T:
        """The number of edges at or below the key, or one less."""
        key = a.column(self.column)
        slots = [_slot_in_segment(a, key, segment) for segment in self.segments]
        starts = [segment.start for segment in self.segments[1:]]
        return a.look_up(self.edges_below_slot, choose_by(a, key, starts, slots))

    def code(self, a: Algebra[T], edges_below: T) -> T:
        """The key's code. `edges_below` is used twice, so an engine should compute it first."""
        key = a.column(self.column)
        if not self.edges:
            return a.one_if(a.is_present(key))
        passes_next_edge = a.one_if(key >= a.look_up(self.edges, edges_below))
        code = a.whole(edges_below) + passes_next_edge + a.constant(1)
        return a.or_else(code, a.constant(MISSING))


def build_edge_lookup(column: str, bins: Bins) -> EdgeLookup:
    edges = bins.lows[1:]
    segments = [_Segment(-math.inf, first_slot=0, slots_per_key=0.0)]
    edge_slots = []
    slot = 1
    for run in _split_into_runs(edges):
        start, *inner, end = run.edges
        slots_per_key = _SLOTS_PER_GAP / run.narrowest_gap if inner else 0.0
        segments.append(_Segment(start, slot, slots_per_key))
        # An edge that starts a segment is below all its keys, so it counts in the slot before.
        edge_slots.append(slot - 1)
        if inner:
            edge_slots += [slot + math.floor((edge - start) * slots_per_key) for edge in inner]
            slot += math.floor((end - start) * slots_per_key)
        slot += 1
    if edges:
        segments.append(_Segment(edges[-1], slot, slots_per_key=0.0))
        edge_slots.append(slot - 1)
    edges_below_slot = np.searchsorted(edge_slots, np.arange(slot + 1))
    # There must be a next edge to compare with, so the last is always left to the comparison.
    edges_below_slot = np.minimum(edges_below_slot, max(len(edges) - 1, 0))
    return EdgeLookup(column, edges, segments, edges_below_slot)


def _split_into_runs(edges: Sequence[int | float]) -> list[_Run]:
    """Each run starts at the edge where the one before ends."""
    runs: list[_Run] = []
    for low, high in pairwise(edges):
        if runs and runs[-1].can_take(high):
            runs[-1].edges.append(high)
            runs[-1].narrowest_gap = min(runs[-1].narrowest_gap, high - low)
        else:
            runs.append(_Run([low, high], high - low))
    return runs


def _slot_in_segment(a: Algebra[T], key: T, segment: _Segment) -> T:
    if not segment.slots_per_key:
        return a.constant(segment.first_slot)
    distance = key - a.constant(segment.start)
    if isinstance(segment.start, int):
        distance = a.real(a.whole(distance))
    offset = a.whole(a.floor(distance * a.constant(segment.slots_per_key)))
    return offset + a.constant(segment.first_slot)
