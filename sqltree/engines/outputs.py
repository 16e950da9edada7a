"""The names of the columns that an engine computes and writes."""

from collections.abc import Iterable, Sequence

from sqltree.errors import InputError, listing
from sqltree.model.outputs import Output
from sqltree.sql.dialects import DUCKDB
from sqltree.sql.quoting import identifier


def name_outputs(outputs: Iterable[Output]) -> dict[str, Output]:
    """The outputs under internal names."""
    return {f"out{position}": output for position, output in enumerate(outputs)}


def check_writable(names: Sequence[str]) -> None:
    """Refuse columns that SQL could not name, or would silently rename."""
    spellings: dict[str, str] = {}
    for name in names:
        identifier(name, DUCKDB)
        other = spellings.setdefault(name.lower(), name)
        if other != name:
            raise InputError(
                f"cannot write columns {listing([other, name])}, whose names differ only in case; "
                f"rename one"
            )
