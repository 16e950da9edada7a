"""The memory, threads and disk that an engine may use. They never change a model."""

import os
import re
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Self

from sqltree.errors import DiskFullError, InputError
from sqltree.parameters.values import is_whole
from sqltree.storage.renames import OUT_OF_SPACE
from sqltree.storage.scratch import make_scratch_directory

if TYPE_CHECKING:
    from sqltree.sources import Source

MIN_MEMORY = 16 * 1000**2
MAX_MEMORY = 1000**6
MAX_THREADS = 1_024
NO_SPACE = tuple(os.strerror(code) for code in OUT_OF_SPACE)
"""What an engine's message holds when a write found no room."""

_SIZE = re.compile(r"\s*(?P<number>\d+\.?\d*|\.\d+)\s*(?P<unit>[a-z]*)\s*", re.ASCII)
_UNITS = {
    "": 1,
    "b": 1,
    **{f"{prefix}b": 1000**power for power, prefix in enumerate("kmgtp", 1)},
    **{f"{prefix}ib": 1024**power for power, prefix in enumerate("kmgtp", 1)},
}


@dataclass(frozen=True)
class Resources:
    """The user's limits. None leaves a choice to the engine."""

    memory_limit: int | None = None
    """In bytes."""
    threads: int | None = None
    temp_directory: Path | None = None
    scratch_schema: tuple[str, ...] | None = None
    """The parts of its name."""

    @classmethod
    def parse(
        cls,
        memory_limit: object = None,
        threads: object = None,
        temp_directory: object = None,
        scratch_schema: object = None,
    ) -> Self:
        """Check the values as a user gives them."""
        return cls(
            None if memory_limit is None else _parse_memory(memory_limit),
            None if threads is None else _parse_threads(threads),
            None if temp_directory is None else _parse_directory(temp_directory),
            None if scratch_schema is None else _parse_schema(scratch_schema),
        )

    def impose_on(self, source: "Source") -> None:
        """Hold to these limits any DuckDB that the source starts to run a query."""
        limits = {
            "memory_limit": f"{self.memory_limit}B" if self.memory_limit else None,
            "threads": self.threads,
            "temp_directory": self.temp_directory,
        }
        for query in source.queries:
            query.limits.update({name: value for name, value in limits.items() if value})

    def scratch_directory(self) -> TemporaryDirectory[str]:
        return make_scratch_directory(self.temp_directory)


def disk_full(detail: str) -> DiskFullError:
    return DiskFullError(
        f"the disk is full; free some space, or put the output or temp_directory on a "
        f"larger one ({detail})"
    )


def parse_size(size: object) -> int:
    """The bytes in "512MB", "1.5 GiB" or an integer. The standard library has no such parser."""
    if is_whole(size):
        return int(size)
    match = _SIZE.fullmatch(size.lower()) if isinstance(size, str) else None
    if not match or match["unit"] not in _UNITS:
        raise InputError(
            f"memory_limit must be a size such as '512MB' or '2GiB', or a whole number of bytes; "
            f"got {size!r}"
        )
    return int(Decimal(match["number"]) * _UNITS[match["unit"]])


def _parse_memory(limit: object) -> int:
    size = parse_size(limit)
    if not MIN_MEMORY <= size <= MAX_MEMORY:
        raise InputError(
            f"memory_limit must be from 16MB to 1000PB; got {limit!r}, which is {size:,} bytes"
        )
    return size


def _parse_threads(threads: object) -> int:
    if is_whole(threads) and 1 <= int(threads) <= MAX_THREADS:
        return int(threads)
    raise InputError(
        f"threads must be a whole number from 1 to {MAX_THREADS:,}, or None for every core; "
        f"got {threads!r}"
    )


def _parse_directory(directory: object) -> Path:
    if not isinstance(directory, str | os.PathLike) or not Path(directory).expanduser().is_dir():
        raise InputError(f"temp_directory must be a directory that exists; got {directory!r}")
    return Path(directory).expanduser().absolute()


def _parse_schema(schema: object) -> tuple[str, ...]:
    from sqltree.sql.names import path_parts

    parts = tuple(path_parts(schema, "scratch_schema"))
    if not all(isinstance(part, str) and part for part in parts):
        raise InputError(f"scratch_schema must be a name, such as 'work'; got {schema!r}")
    return parts
