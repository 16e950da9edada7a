"""Opens two tables, has an engine count the values of each, and warns of what has changed."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa

from sqltree.analysis.context import Analysis
from sqltree.analysis.drift import counts as drift
from sqltree.analysis.drift.counts import PREDICTION, Counts, Shift
from sqltree.analysis.drift.tables import alarms, too_few_rows
from sqltree.display.rules import arrow_labels
from sqltree.engines.protocol import Engine
from sqltree.errors import InputError, each_warning_once, warn
from sqltree.expr.relation import Relation
from sqltree.model.classes import class_of_interest
from sqltree.model.columns import Feature, Field, Kind
from sqltree.model.matching import absence, is_compatible, mismatch
from sqltree.model.model import Model
from sqltree.model.records import as_records
from sqltree.sources import Source, open_source
from sqltree.sources.sampling import sample
from sqltree.training.keys import key_name

_COLUMNS_AT_ONCE = 20


@each_warning_once()
def between(analysis: Analysis, reference: object, new: object) -> list[Shift]:
    """A shift for each column, and a last one for the prediction."""
    with _opened(analysis, reference, "the reference") as old:
        if not (drawn := sample(old.source, old.sampled_names())).rows:
            raise InputError("the data has no rows")
        with analysis.engine(old.source) as engine:
            edges = old.edges(engine, drawn.source())
            before = old.counts(engine, edges)
    with _opened(analysis, new, "the new rows") as table, analysis.engine(table.source) as engine:
        after = table.counts(engine, edges)
    shifts = []
    for key, column in table.columns().items():
        shift = drift.category_shift if _is_categorical(column) else drift.ordered_shift
        shifts.append(shift(column.name, before[key], after[key]))
    for message in (*alarms(shifts[:-1]), *too_few_rows(shifts)):
        warn(message)
    return shifts


def as_table(shifts: Sequence[Shift], model: Model) -> pa.Table:
    numbers = ("psi", "missing_before", "missing_after", "unseen")
    schema = pa.schema([("feature", pa.string()), *((name, pa.float64()) for name in numbers)])
    table = pa.Table.from_pylist([shift._asdict() for shift in shifts], schema)
    if len(model.target.classes) != 2:
        return table
    indexes = pa.array([*(None for _ in shifts[:-1]), class_of_interest(model)], pa.int64())
    return table.append_column("label", arrow_labels(model.target).take(indexes))


@contextmanager
def _opened(analysis: Analysis, X: object, role: str) -> Iterator["_Table"]:
    model = analysis.model
    names = [column.name for column in model.inputs]
    try:
        # Opened beforehand, so that an empty column is not also reported as it is in scoring.
        source, model = analysis.open(open_source(as_records(X, model) or X, names, model))
        with analysis.rereadable(source, [column.name for column in model.inputs]) as source:
            yield _Table(source, model)
    except InputError as error:
        raise type(error)(f"in {role}, {error}") from None


@dataclass(frozen=True)
class _Table:
    """One of the two. A column that no split uses may be absent, and then counts as missing."""

    source: Source
    model: Model

    def columns(self) -> dict[str, Feature]:
        """By the name of the key column."""
        kind = Kind.INTEGER if len(self.model.target.classes) > 2 else Kind.FLOAT
        prediction = Feature(PREDICTION, kind, categorical=kind is Kind.INTEGER)
        keyed = {key_name(index): column for index, column in enumerate(self.model.columns)}
        return keyed | {PREDICTION: prediction}

    def sampled_names(self) -> list[str]:
        used = [self.model.features[index] for index in self.model.used_columns]
        for column in used:
            if column.name not in self.source.schema.names:
                raise InputError(absence(column, self.source.schema.names))
        names = [column.name for column in used] + [f.name for f in self._ordered().values()]
        return list(dict.fromkeys(names)) or self.source.schema.names[:1]

    def edges(self, engine: Engine, rows: Source) -> dict[str, list[float]]:
        """From a sample of the rows."""
        edges: dict[str, list[float]] = {}
        if not _is_categorical(column := self.columns()[PREDICTION]):
            edges |= drift.find_edges(self._predictions(engine, rows), {PREDICTION: _field(column)})
        for fields in _in_chunks(self._ordered()):
            edges |= drift.find_edges(engine.relation(self.model, rows, {}, fields), fields)
        return edges

    def counts(self, engine: Engine, edges: Mapping[str, Sequence[float]]) -> dict[str, Counts]:
        columns, ordered = self.columns(), self._ordered()
        predictions, field = self._predictions(engine, self.source), _field(columns[PREDICTION])
        if _is_categorical(columns[PREDICTION]):
            counts = {PREDICTION: drift.count_categories(predictions, PREDICTION, field)}
        else:
            counts = drift.count_ordered(predictions, {PREDICTION: field}, edges)
        if not (total := counts[PREDICTION].rows):
            raise InputError("the data has no rows")
        for fields in _in_chunks(ordered):
            counts |= drift.count_ordered(self._keys(engine, fields), fields, edges)
        for key, field in self._fields().items():
            if key not in ordered:
                rows = self._keys(engine, {key: field})
                counts[key] = drift.count_categories(rows, key, field)
                if counts[key].present and not is_compatible(columns[key].kind, field.kind):
                    raise InputError(mismatch(columns[key], f"of type {field.type_name}"))
        return dict.fromkeys(columns, Counts(total, categories={})) | counts

    def _fields(self) -> dict[str, Field]:
        """Of the columns that can have values."""
        stored = {field.name: field for field in self.source.fields if not field.is_untyped}
        fields = {}
        for index, column in enumerate(self.model.columns):
            if field := stored.get(column.name):
                if field.kind is None:
                    raise InputError(mismatch(column, f"of type {field.type_name}"))
                fields[key_name(index)] = field
        return fields

    def _ordered(self) -> dict[str, Field]:
        columns = self.columns()
        return {
            key: field
            for key, field in self._fields().items()
            if not _is_categorical(columns[key]) and is_compatible(columns[key].kind, field.kind)
        }

    def _predictions(self, engine: Engine, rows: Source) -> Relation:
        scored = engine.relation(self.model, rows, drift.compared_outputs(self.model), {})
        return drift.with_prediction(scored, self.model)

    def _keys(self, engine: Engine, fields: Mapping[str, Field]) -> Relation:
        return engine.relation(self.model, self.source, {}, fields)


def _is_categorical(column: Feature) -> bool:
    return column.categorical or column.kind in (Kind.STRING, Kind.BOOLEAN)


def _field(column: Feature) -> Field:
    return Field(column.name, column.kind, column.kind)


def _in_chunks(fields: Mapping[str, Field]) -> Iterator[dict[str, Field]]:
    items = list(fields.items())
    for start in range(0, len(items), _COLUMNS_AT_ONCE):
        yield dict(items[start : start + _COLUMNS_AT_ONCE])
