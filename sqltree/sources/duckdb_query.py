"""A query as data, so that a source can hold one without importing DuckDB."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True, eq=False)
class DuckDBQuery:
    """A user's SELECT, which any DuckDB can run."""

    sql: str
    database: Path | None
    """The file whose tables it reads, if any."""
    storage_options: Mapping[str, str] = field(repr=False)
    columns: Mapping[str, str] = field(default_factory=dict)
    """DuckDB's type of each column, in order."""
    limits: dict[str, Any] = field(default_factory=dict)
    """Settings for a DuckDB of its own. They are filled in when an engine is opened."""
