"""Feeds the rows to be scored to the checks of their scale, reading no more than those need."""

from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass

import pyarrow as pa

from sqltree.model.model import Model
from sqltree.model.scales import MIN_ROWS, ScaleCheck, start_checks
from sqltree.sources import Source
from sqltree.sources.batches import CutCounts, Cuts, count_batch


def check_scales(source: Source, model: Model) -> Source:
    """The source to score. A stream warns only once it has been read."""
    if source.knows_rows and source.rows < MIN_ROWS:
        return source
    numbers = {field.name for field in source.fields if field.kind and field.kind.is_number}
    checks = [check for check in start_checks(model) if check.name in numbers]
    return source.check(_ExpectScales(checks)) if checks else source


@dataclass(frozen=True)
class _ExpectScales:
    """Warns of a column that seems to be on another scale than in training."""

    checks: Sequence[ScaleCheck]
    """With nothing counted yet. Each pass counts in a copy."""

    def look_ahead(self, source: Source) -> None:
        """The first rows mostly clear every column. Only the others are read any further."""
        trials = deepcopy(self.checks)
        for counted in source.count_up_to(_cuts_in_doubt(trials), first_only=True):
            _add(counted, trials)
        doubtful = _cuts_in_doubt(trials)
        if not doubtful:
            return
        checks = [deepcopy(check) for check in self.checks if check.name in doubtful]
        for counted in source.count_up_to(doubtful, first_only=False):
            _add(counted, checks)
            if all(check.is_cleared for check in checks):
                return
        for check in checks:
            check.report(source.description)

    def watch(
        self, batches: Iterable[pa.RecordBatch], names: Sequence[str], description: str
    ) -> Iterator[pa.RecordBatch]:
        checks = [deepcopy(check) for check in self.checks if check.name in names]
        for batch in batches:
            _add(count_batch(batch, _cuts_in_doubt(checks)), checks)
            yield batch
        for check in checks:
            check.report(description)


def _cuts_in_doubt(checks: Iterable[ScaleCheck]) -> Cuts:
    return {check.name: check.cuts for check in checks if not check.is_cleared}


def _add(counted: CutCounts, checks: Iterable[ScaleCheck]) -> None:
    """A column that was cleared stays so."""
    for check in checks:
        if not check.is_cleared:
            check.add_counts(counted.rows, counted.counts[check.name])
