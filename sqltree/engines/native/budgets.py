"""How the native engine divides the memory limit. None of it changes a model."""

import math
import sys
from dataclasses import dataclass

from sqltree.training.binning.codings import features_at_once
from sqltree.training.plan import Plan
from sqltree.training.protocol import Capacity

MAX_BLOCK_ROWS = 62_500
"""A row's index within its block has 16 bits. With a power of two, a block's arrays would lie at
addresses that compete for the same places in the processor's cache."""
_MIN_BLOCK_ROWS = 32_000  # fewer are not worth waking another thread
_MAX_HISTOGRAM_BYTES = 256 * 2**20
_MAX_SCRATCH_BYTES = 128 * 2**20
_MIN_NODES = 16  # that a batch should hold; it takes fewer features to make room for them
_BYTES_PER_OPEN_COLUMN = 3 * 10**6  # a page of Parquet, as it is stored and decoded, and a batch
_BYTES_PER_VALUE = 32  # the same for each value of a small table
_BLOCKS_PER_THREAD = 16  # that must fit the memory limit together


@dataclass(frozen=True)
class Budgets:
    memory_bytes: int
    threads: int

    @property
    def row_bytes(self) -> int:
        """For the blocks that stay in memory."""
        return self.memory_bytes // 2

    @property
    def histogram_bytes(self) -> int:
        """For one batch of histograms, and as much again for those kept from the level before."""
        return min(self.memory_bytes // 8, _MAX_HISTOGRAM_BYTES)

    @property
    def scratch_bytes(self) -> int:
        """For what the survey counts, or for the hashes that are sorted at once."""
        return min(self.memory_bytes // 8, _MAX_SCRATCH_BYTES)

    def open_columns(self, rows: int) -> int:
        """How many columns of a source can be read at once."""
        column_bytes = min(_BYTES_PER_OPEN_COLUMN, _BYTES_PER_VALUE * max(rows, 1))
        return max(1, self.memory_bytes // 4 // column_bytes)

    def block_rows(self, plan: Plan) -> int:
        """Blocks are of equal size, and as many as to give each thread the same number."""
        rows = plan.statistics.weighting.rows
        affordable = self.memory_bytes // (_BLOCKS_PER_THREAD * self.threads * plan.row_bytes)
        blocks = math.ceil(rows / min(MAX_BLOCK_ROWS, max(affordable, 1)))
        if rows >= _MIN_BLOCK_ROWS * self.threads:
            blocks = math.ceil(blocks / self.threads) * self.threads
        return math.ceil(rows / blocks)

    def holds(self, plan: Plan) -> bool:
        """Whether one node's histogram of any one feature fits, with its list of cuts."""
        return 2 * self._largest_feature_bytes(plan) <= self.histogram_bytes

    def capacity(self, plan: Plan) -> Capacity:
        """A histogram has a cell for every code, however few rows its node has."""
        features = max(1, self.histogram_bytes // (_MIN_NODES * self._largest_feature_bytes(plan)))
        cells = max(
            sum(plan.codings[feature].last_code + 1 for feature in group)
            for group in features_at_once(plan.codings, features)
        )
        nodes = max(1, self.histogram_bytes // (cells * self._cell_bytes(plan)))
        return Capacity(
            histogram_bytes=sys.maxsize,  # the next two limits already keep a batch in its budget
            features=features,
            scanned_nodes=nodes,
            rows_per_cell=1,
            trees=1,
        )

    def _largest_feature_bytes(self, plan: Plan) -> int:
        return (1 + max(coding.last_code for coding in plan.codings)) * self._cell_bytes(plan)

    def _cell_bytes(self, plan: Plan) -> int:
        """For all copies of a cell: the node's, its sibling's, a pooled one and each thread's."""
        return 16 * math.ceil(len(plan.statistics.names) / 2) * (3 + self.threads)
