"""Reading whatever a user passes as data into a source that any engine can scan.

Which files count, what their columns are and which type each has is decided here and not by an
engine, so that every engine sees the same table. Start at `opening.open_source`, and then read
`source.py` for what a source can do.
"""

from sqltree.sources.memory import with_column
from sqltree.sources.opening import open_source
from sqltree.sources.source import (
    ArrowStream,
    ArrowTable,
    EngineTable,
    ParquetFiles,
    Source,
    SourceVisitor,
)
from sqltree.sources.spooling import spool

__all__ = [
    "ArrowStream",
    "ArrowTable",
    "EngineTable",
    "ParquetFiles",
    "Source",
    "SourceVisitor",
    "open_source",
    "spool",
    "with_column",
]
