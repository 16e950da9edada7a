"""The tables that one fit makes in its engine."""

import secrets
from collections import Counter
from collections.abc import Callable
from typing import Self

from sqltree.errors import SqltreeError


class Scratch:
    """Gives out table names that no other fit has, and remembers which are still to be dropped."""

    def __init__(self, drop_if_exists: Callable[[str], None], qualifier: str = "") -> None:
        """The `qualifier` starts each name: a schema and its dot, or nothing."""
        self.prefix = f"{qualifier}sqltree_{secrets.token_hex(6)}"
        self._drop_if_exists = drop_if_exists
        self._uses: Counter[str] = Counter()
        self._tables: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, failure: BaseException | None, __: object) -> None:
        try:
            self.drop_all()
        except SqltreeError:
            # An engine that has gone fails this too, which must not hide how it went.
            if failure is None:
                raise

    def list_tables(self) -> list[str]:
        return list(self._tables)

    def reserve_name(self, stem: str) -> str:
        """Call this before making the table, so that an interrupt cannot leave it unrecorded."""
        self._uses[stem] += 1
        name = f"{self.prefix}_{stem}{self._uses[stem]}"
        self._tables.append(name)
        return name

    def drop(self, name: str) -> None:
        """Nothing happens if it was dropped before."""
        if name in self._tables:
            self._drop_if_exists(name)
            self._tables.remove(name)

    def drop_all(self) -> None:
        """The newest goes first, since it may depend on an older one."""
        while self._tables:
            self.drop(self._tables[-1])
