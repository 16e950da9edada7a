"""The tables that one fit makes in its engine."""

import secrets
from collections import Counter
from collections.abc import Callable


class Scratch:
    """Gives out names that no other fit has, and remembers how to drop what they name."""

    def __init__(self) -> None:
        self.prefix = f"sqltree_{secrets.token_hex(6)}"
        self._uses: Counter[str] = Counter()
        self._droppers: dict[str, Callable[[str], None]] = {}

    def reserve_name(self, stem: str, drop_if_exists: Callable[[str], None]) -> str:
        """Call this before making the thing, so that an interrupt cannot leave it unrecorded."""
        self._uses[stem] += 1
        name = f"{self.prefix}_{stem}{self._uses[stem]}"
        self._droppers[name] = drop_if_exists
        return name

    def drop(self, name: str) -> None:
        """Nothing happens if it was dropped before."""
        if name in self._droppers:
            self._droppers[name](name)
            del self._droppers[name]

    def drop_all(self) -> None:
        """The newest goes first, since it may depend on an older one."""
        for name in reversed(list(self._droppers)):
            self.drop(name)
