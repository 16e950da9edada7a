"""What a check found."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqltree.display.text import visible


@dataclass(frozen=True)
class Difference:
    """The first place where two backends disagree."""

    place: str
    findings: tuple[tuple[str, str], ...]
    """Each backend's name, and what it has there."""
    node: int | None = None
    row: int | None = None
    """Counted from 0, in the order of `predict`."""
    tree: int | None = None
    """The one that `node` is in."""

    def __str__(self) -> str:
        lines = [f"at {self.place}:", *(f"  {name}: {found}" for name, found in self.findings)]
        return "\n".join(map(visible, lines))


@dataclass(frozen=True)
class Report:
    """True if the backends agree. Its `str` says on what, or where they first differ."""

    backends: tuple[str, ...]
    summary: str
    """The first backend's model, in a line."""
    rows: int | None
    """How many were scored. None if the models differ, since then none is."""
    difference: Difference | None
    outputs: tuple[str, ...] = ("leaf", "prediction")
    """What was compared on each row."""

    @property
    def ok(self) -> bool:
        return self.difference is None

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        if self.rows is None:
            return f"{self.summary}\nModels differ {self.difference}"
        backends = _joined(self.backends)
        scores = (
            f"Scores differ {self.difference}"
            if self.difference
            else f"Scores agree: {backends} give the same {' and '.join(self.outputs)} "
            f"on every row ({self.rows:,})"
        )
        return f"{self.summary}\nModels agree: {backends} save the same bytes\n{scores}"


def _joined(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}"
