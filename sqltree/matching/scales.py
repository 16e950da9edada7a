"""Feeds the rows to be scored to the checks of their scale, reading no more than those need."""

from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import replace

import pyarrow as pa

from sqltree.model.model import Model
from sqltree.model.scales import MIN_ROWS, ScaleCheck, start_checks
from sqltree.sources.arrow_types import plain_type
from sqltree.sources.source import BATCH_ROWS, ArrowStream, Source
from sqltree.sources.spark_frame import SparkFrame


def check_scales(source: Source, model: Model) -> Source:
    """The source to score. A stream allows no look ahead, so it warns once it has been read."""
    if not isinstance(source, ArrowStream) and source.rows < MIN_ROWS:
        return source
    numbers = {field.name for field in source.fields if field.kind and field.kind.is_number}
    if not (checks := [check for check in start_checks(model) if check.name in numbers]):
        return source
    if isinstance(source, SparkFrame):
        _check_in_spark(source, checks)
    elif isinstance(source, ArrowStream):
        return _watch(source, checks)
    else:
        _check_stored(source, checks)
    return source


def _check_stored(source: Source, checks: Sequence[ScaleCheck]) -> None:
    """The first batch mostly clears every column. Only the others are read any further."""
    if source.rows > BATCH_ROWS:
        trials = deepcopy(checks)
        batches = source.batches([check.name for check in trials])
        next(_count(batches, trials, source.description), None)
        checks = [check for check, done in zip(checks, trials, strict=True) if not done.is_cleared]
    if not checks:
        return
    for _ in _count(source.batches([check.name for check in checks]), checks, source.description):
        if all(check.is_cleared for check in checks):
            break


def _watch(stream: ArrowStream, checks: Sequence[ScaleCheck]) -> ArrowStream:
    def read(names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        fresh = [deepcopy(check) for check in checks if check.name in names]
        return _count(stream.read(names), fresh, stream.description)

    # Without its frame, so that Polars does not read around the check.
    return replace(stream, read=read, frame=None)


def _count(
    batches: Iterable[pa.RecordBatch], checks: Sequence[ScaleCheck], place: str
) -> Iterator[pa.RecordBatch]:
    """Pass the batches on, and report after the last."""
    for batch in batches:
        for check in checks:
            if not check.is_cleared:
                column = batch[check.name]
                doubles = column.cast(plain_type(column.type)).cast(pa.float64(), safe=False)
                check.add_values(doubles.to_numpy(zero_copy_only=False))
        yield batch
    for check in checks:
        check.report(place)


def _check_in_spark(frame: SparkFrame, checks: Sequence[ScaleCheck]) -> None:
    """The first rows mostly clear every column. All rows are counted only for the others."""
    for first_only in (True, False):
        counted = deepcopy(checks)
        cuts = {check.name: check.cuts for check in checks}
        rows, counts = frame.count_up_to(cuts, first_only=first_only)
        for check in counted:
            check.add_counts(rows, counts[check.name])
        checks = [check for check, done in zip(checks, counted, strict=True) if not done.is_cleared]
        if not checks:
            return
    for check in counted:
        check.report(frame.description)
