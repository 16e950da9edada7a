"""Counts all the columns of one of the two tables, and its predictions, in few passes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from sqltree.analysis import probabilities
from sqltree.analysis.drift.counts import Counts, count_categories, count_ordered, find_edges
from sqltree.engines.protocol import Engine
from sqltree.errors import InputError
from sqltree.expr.relation import Relation
from sqltree.matching.rows import MatchedRows
from sqltree.model.columns import Feature, Field, Kind
from sqltree.model.matching import is_compatible, mismatch
from sqltree.model.model import Method, Model
from sqltree.model.outputs import score_outputs, vote_output
from sqltree.sources import Source
from sqltree.training.keys import key_name

PREDICTION = "prediction"
_COLUMNS_AT_ONCE = 20


@dataclass(frozen=True)
class ComparedTable:
    """A column that no split uses may be absent, and then counts as missing.

    The methods' results are by the name of the key column.
    """

    rows: MatchedRows
    compared: Sequence[int]
    """The indexes of the columns to count."""

    @property
    def source(self) -> Source:
        return self.rows.source

    @property
    def model(self) -> Model:
        return self.rows.model

    def columns(self) -> dict[str, Feature]:
        return {key_name(index): self.model.columns[index] for index in self.compared}

    @property
    def predicted(self) -> Feature:
        """The prediction, as one more column."""
        return Feature(PREDICTION, self._prediction.usable_kind, categorical=self._predicts_class)

    def sampled_names(self) -> list[str]:
        """The source's columns that `find_edges` reads, or else one by which to count the rows."""
        names = self.rows.names_to_scan()
        names += [field.name for field in self._ordered_fields().values()]
        return list(dict.fromkeys(names)) or self.source.schema.names[:1]

    def find_edges(self, engine: Engine, sampled: Source) -> dict[str, list[float]]:
        """The edges of each ordered column's bins, from a sample of the rows."""
        rows = self.rows.with_source(sampled)
        edges: dict[str, list[float]] = {}
        if not self._predicts_class:
            edges |= find_edges(self._predict(engine, rows), {PREDICTION: self._prediction})
        for fields in _in_chunks(self._ordered_fields()):
            edges |= find_edges(engine.relation(rows, {}, fields), fields)
        return edges

    def count_predictions(self, engine: Engine, edges: Mapping[str, Sequence[float]]) -> Counts:
        predictions = self._predict(engine, self.rows)
        if self._predicts_class:
            return count_categories(predictions, PREDICTION, self._prediction)
        return count_ordered(predictions, {PREDICTION: self._prediction}, edges)[PREDICTION]

    def count(self, engine: Engine, edges: Mapping[str, Sequence[float]]) -> dict[str, Counts]:
        columns, ordered = self.columns(), self._ordered_fields()
        counts: dict[str, Counts] = {}
        for fields in _in_chunks(ordered):
            counts |= count_ordered(self._read_keys(engine, fields), fields, edges)
        for key, field in self._typed_fields().items():
            if key in ordered:
                continue
            counts[key] = count_categories(self._read_keys(engine, {key: field}), key, field)
            # A column of the wrong type is harmless if it holds no value.
            if counts[key].present and not is_compatible(columns[key].kind, field.kind):
                raise InputError(mismatch(columns[key], f"of type {field.type_name}"))
        total = next(iter(counts.values())).rows if counts else self.source.rows
        all_missing = Counts(total, categories={})
        return {key: counts.get(key, all_missing) for key in columns}

    @property
    def _predicts_class(self) -> bool:
        """Of over two classes, what is compared is the winner's index. Otherwise it is the score.

        That is in the order of the probability or the rate, and has the same bits on every engine.
        """
        return len(self.model.target.classes) > 2

    @property
    def _prediction(self) -> Field:
        kind = Kind.INTEGER if self._predicts_class else Kind.FLOAT
        return Field(PREDICTION, kind, kind)

    def _predict(self, engine: Engine, rows: MatchedRows) -> Relation:
        model = self.model
        if not self._predicts_class:
            return engine.relation(rows, {PREDICTION: score_outputs(model)[0]}, {})
        if model.method is Method.TREE:
            return engine.relation(rows, {PREDICTION: vote_output(model)}, {})
        scored = engine.relation(rows, probabilities.class_outputs(model), {})
        scored = probabilities.with_scores(scored, model)
        return scored.with_columns({PREDICTION: scored.a.column(probabilities.VOTE)})

    def _read_keys(self, engine: Engine, fields: Mapping[str, Field]) -> Relation:
        return engine.relation(self.rows, {}, fields)

    def _typed_fields(self) -> dict[str, Field]:
        """Those of the model's columns that can have values in this table."""
        stored = {field.name: field for field in self.source.fields if not field.is_untyped}
        fields = {}
        for key, column in self.columns().items():
            if field := stored.get(column.name):
                if field.kind is None:
                    raise InputError(mismatch(column, f"of type {field.type_name}"))
                fields[key] = field
        return fields

    def _ordered_fields(self) -> dict[str, Field]:
        columns = self.columns()
        return {
            key: field
            for key, field in self._typed_fields().items()
            if not columns[key].has_categories and is_compatible(columns[key].kind, field.kind)
        }


def _in_chunks(fields: Mapping[str, Field]) -> Iterator[dict[str, Field]]:
    items = list(fields.items())
    for start in range(0, len(items), _COLUMNS_AT_ONCE):
        yield dict(items[start : start + _COLUMNS_AT_ONCE])
