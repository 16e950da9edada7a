"""Spreads a model over the stages of a script, so that no statement exceeds the engine's limits.

The first stages number the categories. The next add up the trees, carrying the partial sums of
`grouped_sum`, so that every bit of a score is as in one statement. A tree that is too large for a
stage is cut into parts, and each row carries the node that it has reached. The last stages rank
any reasons, and derive the outputs.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sqltree.export.sql.bindings import Binding
from sqltree.export.sql.case import choose_cuts, literals, merge_equal_results, splits_below
from sqltree.export.sql.outputs import OutputWriter
from sqltree.export.sql.queries import Scoring
from sqltree.export.sql.reasons import ReasonWriter
from sqltree.export.sql.script import FULL, Script
from sqltree.export.sql.sums import Addend, SumWriter
from sqltree.model.links import TERMS_PER_GROUP
from sqltree.model.model import Model
from sqltree.model.outputs import Output, OutputKind
from sqltree.sql.algebra import Sql
from sqltree.sql.dialects import Dialect

# Shares of a statement. A part of a tree may be written twice: for its results and for its cuts.
_WHOLE_TREE = 0.75
_PART = 0.35
_SHORT_STAGE = 0.18  # it compares about 5,000 categories
# A term of a category's number lists a constant up to three times, with some words around it.
_TERM_BYTES = 20_000
_TERM_CATEGORIES = 1_000
_KEYS_AT_ONCE = 80  # far below any engine's limit on a table's columns


def score_in_stages(script: Script, model: Model, dialect: Dialect, scoring: Scoring) -> None:
    writer = SumWriter(model, dialect, scoring.columns, prepared=script.prepared)
    stages = _Stages(script, writer, model)
    _number_categories(script, stages, dialect)

    outputs = list(scoring.outputs.values())
    reasons = ReasonWriter(writer, scoring.reasons) if scoring.reasons else None
    written = _store_outputs(
        script, stages, writer, outputs + (reasons.needed_outputs if reasons else [])
    )
    results = dict(zip(scoring.outputs, written, strict=False))
    if reasons:
        results |= reasons.decode(_store_ranking(script, stages, reasons, written[len(outputs) :]))
    for name in reversed(results):
        script.store_output(name, results[name])
    script.finish()


def _store_outputs(
    script: Script, stages: "_Stages", writer: SumWriter, outputs: Sequence[Output]
) -> list[str]:
    """Store all that the outputs are derived from, and return the SQL of each."""
    written: dict[int, str] = {}
    from_scores: dict[int, Output] = {}
    for at, output in enumerate(outputs):
        if output.reading is OutputKind.LEAF:
            written[at] = stages.store_tree(Addend(output.index, literals(output, writer.dialect)))
        else:
            from_scores[at] = output
    scores = []
    if from_scores:
        scores = [writer.score(score, stages.total) for score in range(writer.combination.count)]
    script.end_stage()

    derived = OutputWriter(writer).write_from_scores(
        list(from_scores.values()), scores, stages.store_binding
    )
    written.update(zip(from_scores, derived, strict=True))
    return [written[at] for at in range(len(outputs))]


def _store_ranking(
    script: Script, stages: "_Stages", writer: ReasonWriter, needed: Sequence[str]
) -> list[Sql]:
    """Each row's greatest keys, in order. Only so many columns' keys are stored at a time."""
    vote = stages.store_alone(Sql(needed[0])) if needed else None
    greatest: list[Sql] = []
    for start in range(0, len(writer.columns), _KEYS_AT_ONCE):
        columns = writer.columns[start : start + _KEYS_AT_ONCE]
        keys = [*greatest, *(stages.total(writer.key_terms(column, vote)) for column in columns)]
        script.end_stage()
        greatest = writer.rank(keys, lambda _, key: stages.store_alone(key))
        script.release(map(str, keys))
    return greatest


def _number_categories(script: Script, stages: "_Stages", dialect: Dialect) -> None:
    """Store each row's category numbers, and have the prepared columns read those."""
    prepared = script.prepared
    if prepared.needs_short_statements(dialect):
        script.capacity = _SHORT_STAGE
    for name, numbers in prepared.numbers.items():
        number = stages.total([Sql(term) for term in numbers.terms(_TERM_CATEGORIES, _TERM_BYTES)])
        prepared.values[name] = numbers.code(str(number))
    script.end_stage()
    script.capacity = FULL


class _Stages:
    """Stores sums and trees in a script, over as many stages as they need."""

    def __init__(self, script: Script, writer: SumWriter, model: Model) -> None:
        self._script, self._writer, self._model = script, writer, model

    def store_binding(self, binding: Binding) -> Sql:
        (sql,) = binding.values.values()
        return self.store_alone(Sql(sql))

    def store_alone(self, value: Sql) -> Sql:
        """Store one value in a stage of its own, and return its column."""
        column = self._script.store(str(value))
        self._script.end_stage()
        return Sql(column)

    def total(self, terms: Sequence[Sql | Addend]) -> Sql:
        """Store the sum of the terms, and return its column."""
        script, sums = self._script, _PartialSums(self._script, self._writer)
        for term in terms:
            if isinstance(term, Sql):
                sql, features = term, set[int]()
            elif whole := self._write_whole(term):
                sql, features = whole
            else:
                sums.store()
                column = self._store_in_parts(term)
                sums.read.append(column)
                sql, features = Sql(column), set()
            whole_term = str(self._writer.as_term(term, sql) if isinstance(term, Addend) else sql)
            if not script.reserve(whole_term, features):
                sums.store()
                script.reserve(whole_term, features)
            if isinstance(term, Addend):
                if features:  # it is a CASE, and not a constant or a stored column
                    sql = script.tree_column(sql)
                sql = self._writer.as_term(term, sql)
            sums.add(sql)
        return sums.finish()

    def store_tree(self, tree: Addend) -> str:
        """Store one tree's result, and return its column."""
        whole = self._write_whole(tree)
        if whole is None:
            return self._store_in_parts(tree)
        sql, features = whole
        self._script.make_room(str(sql), features)
        return self._script.store(str(sql))

    def _write_whole(self, tree: Addend) -> tuple[Sql, set[int]] | None:
        """A tree and the features that it tests, if it fits in a stage."""
        sql = self._writer.case(tree.tree, tree.results)
        features = self._features(tree.tree, 0, tree.results)
        return (sql, features) if self._script.share(str(sql), features) <= _WHOLE_TREE else None

    def _store_in_parts(self, addend: Addend) -> str:
        """Store a large tree's result, end the stage, and return the result's column."""
        script = self._script
        value = node = ""  # the columns with each row's result so far, and the node it has reached
        waiting = [self._cut_into_parts(addend)]
        while waiting:
            # A part waits for a later stage than the one that sends rows to it.
            parts = [waiting.pop()]
            script.make_room(parts[0].text, parts[0].features)
            while waiting and script.reserve(waiting[-1].text, waiting[-1].features):
                parts.append(waiting.pop())
            waiting += [below for part in parts for below in part.below]
            if node:
                script.release([value, node])
            value = script.store(_switch(node, {part.root: part.value for part in parts}, value))
            node = script.store(_switch(node, {part.root: part.node for part in parts}, node))
            script.end_stage()
        script.release([node])
        return value

    def _cut_into_parts(self, addend: Addend) -> "_Part":
        """Cut a tree into parts that each fit in a stage, and return the one at its root."""
        tree = self._model.trees[addend.tree]
        values = merge_equal_results(tree, addend.results)
        nodes = dict.fromkeys(values, "0")
        parts: dict[int, _Part] = {}
        # If the columns alone could fill a stage, each split pays for its own.
        is_wide = self._script.share("", self._features(addend.tree, 0, values)) > _PART / 2
        roots = choose_cuts(
            tree, values, 0, lambda at: self._split_share(addend, at, is_wide), _PART
        )
        for root in [*roots, 0]:
            splits = [tree.nodes[at] for at in splits_below(tree, root, nodes)]
            children = (child for split in splits for child in (split.left, split.right))
            parts[root] = _Part(
                root,
                str(self._writer.case(addend.tree, values, root)),
                str(self._writer.case(addend.tree, nodes, root)),
                self._features(addend.tree, root, nodes),
                [parts[child] for child in children if child in parts],
            )
            # A row that stops at a cut gets any result of the right type, which is replaced later.
            values[root], nodes[root] = addend.results[tree.leaves[0]], str(root)
        return parts[0]

    def _split_share(self, addend: Addend, index: int, with_column: bool) -> float:
        """The most of a statement that one split can take up, with its leaves."""
        node = self._model.trees[addend.tree].nodes[index]
        assert node.split
        conditions = self._script.prepared.conditions[node.split.feature]
        test = conditions.goes(node.split, left=node.split.missing_left, may_be_missing=True)
        leaves = " ELSE ".join(addend.results.get(child, "") for child in (node.left, node.right))
        features = [node.split.feature] if with_column else []
        return self._script.share(f"CASE WHEN {test} THEN {leaves} END", features)

    def _features(self, tree: int, root: int, ends: Mapping[int, str]) -> set[int]:
        """The features that a tree tests from `root` down to the `ends`."""
        found = self._model.trees[tree]
        splits = (found.nodes[index].split for index in splits_below(found, root, ends))
        return {split.feature for split in splits if split}


@dataclass(frozen=True)
class _Part:
    """The nodes of a tree from one cut down to the next ones."""

    root: int
    value: str
    """The SQL for the result of a row that has reached the root."""
    node: str
    """The SQL for the cut at which that row stops, or 0 if it reaches a leaf."""
    features: set[int]
    below: list["_Part"]

    @property
    def text(self) -> str:
        return f"{self.value}\n{self.node}"


def _switch(node: str, by_root: Mapping[int, str], otherwise: str) -> str:
    """What the part at a row's `node` gives. There is no `node` before the first part."""
    if not node:
        return by_root[0]
    branches = "".join(f"WHEN {node} = {root} THEN {sql}\n" for root, sql in by_root.items())
    return f"CASE\n{branches}ELSE {otherwise}\nEND"


class _PartialSums:
    """A `grouped_sum` that takes one term at a time. Each level of groups has one that is open."""

    def __init__(self, script: Script, writer: SumWriter) -> None:
        self.read: list[str] = []
        """The stored values that the open groups read."""
        self._script, self._writer = script, writer
        self._groups: list[list[Sql]] = []
        self._counts: list[int] = []  # of each group's terms, including those already stored

    def add(self, term: Sql, level: int = 0) -> None:
        if level == len(self._groups):
            self._groups.append([])
            self._counts.append(0)
        self._groups[level].append(term)
        self._counts[level] += 1
        if self._counts[level] == TERMS_PER_GROUP:
            self._close(level)

    def store(self) -> None:
        """Store the sum so far of each open group, and end the stage."""
        self._script.release(self.read)
        self.read = []
        for level, group in enumerate(self._groups):
            if group:
                column = self._script.store(str(self._writer.add(group)))
                self.read.append(column)
                self._groups[level] = [Sql(column)]
        self._script.end_stage()

    def finish(self) -> Sql:
        """Store the whole sum, and return its column."""
        level = 0
        while level < len(self._groups) - 1:
            if self._groups[level]:
                self._close(level)
            level += 1
        self._script.release(self.read)
        return Sql(self._script.store(str(self._writer.add(self._groups[-1]))))

    def _close(self, level: int) -> None:
        """Make the open group's sum a term of the level above."""
        group = self._groups[level]
        self._groups[level], self._counts[level] = [], 0
        self.add(self._writer.add(group), level + 1)
