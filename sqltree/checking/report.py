"""The result of `sqltree.check`."""

from dataclasses import dataclass

from sqltree.display.text import visible


@dataclass(frozen=True)
class Difference:
    """The first place where the backends disagree.

    Attributes:
        place: The place in words.
        findings: Each backend's name, with what it has there.
        node: The id of the node, if the models differ at one.
        row: The row, counting from 0 in the order of `predict`, if the scores differ at one.
        tree: The index of the tree that holds `node`.

    Example:
        >>> print(Difference("row 3", (("duckdb", "leaf 1"), ("polars", "leaf 2")), row=3))
        at row 3:
          duckdb: leaf 1
          polars: leaf 2
    """

    place: str
    findings: tuple[tuple[str, str], ...]
    node: int | None = None
    row: int | None = None
    tree: int | None = None

    def __str__(self) -> str:
        lines = [f"at {self.place}:", *(f"  {name}: {found}" for name, found in self.findings)]
        return "\n".join(map(visible, lines))


@dataclass(frozen=True)
class Report:
    """What `sqltree.check` found. It is true if the backends agree, and prints as a summary.

    Attributes:
        backends: The names of the backends that were compared.
        summary: The first backend's model, in a line.
        rows: How many rows were scored. None if the models differ, since then none is.
        difference: The first place where the backends disagree, or None.
        outputs: What was compared on each row.

    Example:
        >>> import sqltree
        >>> print(sqltree.check([[1], [2]], ["no", "yes"]))
        DecisionTreeClassifier...: 2 rows, 2 leaves, depth 1
        Models agree: duckdb, native and polars save the same bytes
        Scores agree: duckdb, native and polars give the same leaf and prediction on every row (2)
    """

    backends: tuple[str, ...]
    summary: str
    rows: int | None
    difference: Difference | None
    outputs: tuple[str, ...] = ("leaf", "prediction")

    @property
    def ok(self) -> bool:
        """Whether the backends agree on the model and on every row's score."""
        return self.difference is None

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        if self.rows is None:
            return f"{self.summary}\nModels differ {self.difference}"
        backends = f"{', '.join(self.backends[:-1])} and {self.backends[-1]}"
        if self.difference:
            scores = f"Scores differ {self.difference}"
        else:
            same = " and ".join(self.outputs)
            scores = f"Scores agree: {backends} give the same {same} on every row ({self.rows:,})"
        return f"{self.summary}\nModels agree: {backends} save the same bytes\n{scores}"
