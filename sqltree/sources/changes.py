"""Noticing that an input changed while it was in use.

A fit reads its input several times. Bins from one version of the data applied to another would
give a wrong model without any error.
"""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from sqltree.errors import InputError
from sqltree.sources.source import ArrowTable, Source

_SAMPLED_WORDS = 4096


@contextmanager
def refuse_changes(source: Source) -> Iterator[None]:
    """Raise on leaving if the source has changed. That explains any other failure inside."""
    checksums = _checksums(source)
    _check(source, checksums)
    try:
        yield
    except Exception:
        _check(source, checksums)
        raise
    _check(source, checksums)


def _check(source: Source, checksums: dict[str, list[int]]) -> None:
    changed = [f"'{file}'" for file in source.files.changed()] if source.files else []
    now = _checksums(source)
    changed += [f"column {name!r}" for name in checksums if checksums[name] != now[name]]
    if changed:
        raise InputError(
            f"the input changed while it was being read: {changed[0]} was modified, replaced or "
            "removed; run again when nothing writes to it, or on a copy"
        )


def _checksums(source: Source) -> dict[str, list[int]]:
    """Of evenly spaced samples of a table's memory, which it may share with a NumPy array."""
    if not isinstance(source, ArrowTable):
        return {}
    return {
        name: [_checksum(memoryview(buffer)) for buffer in column.chunk(0).buffers() if buffer]
        for name, column in zip(source.table.column_names, source.table.columns, strict=True)
        if column.num_chunks
    }


def _checksum(buffer: memoryview) -> int:
    words = np.frombuffer(buffer, np.uint64, count=buffer.nbytes // 8)
    return zlib.crc32(words[:: len(words) // _SAMPLED_WORDS + 1].tobytes())
