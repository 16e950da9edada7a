"""Reading a source's columns as keys in NumPy's arrays; see `sqltree.training.keys`."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import types

from sqltree.engines.duckdb.queries import can_run
from sqltree.engines.native.arrow_values import raw_memory, stored_integers
from sqltree.engines.native.jit import Flags
from sqltree.engines.native.workers import Workers
from sqltree.expr.algebra import Key
from sqltree.expr.arrays import ArrayAlgebra
from sqltree.model.columns import DOUBLE_DIGITS, DatePart, Field, Kind, Pair
from sqltree.model.date_parts import parts_of_array
from sqltree.sources import Source
from sqltree.storage.library_errors import reading
from sqltree.training.keys import (
    Problem,
    derived_by_key,
    key_fields,
    key_name,
    pair_key,
    source_keys,
)
from sqltree.training.weighting import Weighting

_Result = TypeVar("_Result")

_ROWS_WORTH_A_READER = 65_536


def can_read(source: Source, problem: Problem) -> bool:
    """Whether to read it here. DuckDB runs its own queries, caches a store, and has wider keys."""
    fields = key_fields(problem).values()
    names = [field.name for field in fields]
    if source.is_remote or can_run(source, names) or source.has_int96(names):
        return False
    has_pairs = any(isinstance(each, Pair) for each in problem.derived)
    if has_pairs and any(field.digits > DOUBLE_DIGITS for field in fields):
        return False
    return all(_holds_keys(source.schema.field(field.name).type, field) for field in fields)


def _holds_keys(stored: pa.DataType, field: Field) -> bool:
    """Whether the stored values are the keys, but for their width."""
    if field.kind is Kind.STRING:
        values = stored.value_type if types.is_dictionary(stored) else stored
        return values in (pa.string(), pa.large_string(), pa.string_view())
    if types.is_timestamp(stored):
        return stored.unit in ("us", "ns")
    is_number = types.is_integer(stored) or stored in (pa.float32(), pa.float64())
    others = (types.is_boolean, types.is_date32, types.is_time64, types.is_decimal128)
    return not field.is_wide and (is_number or any(test(stored) for test in others))


@dataclass(frozen=True, eq=False)
class Keys:
    """One column of a batch."""

    values: NDArray[Any]
    """Floats, integers, or positions in the `dictionary`, which may be narrower than 64 bits.

    A missing float is NaN, and -0.0 has not yet become 0.0.
    """
    is_present: Flags | None = None
    """None if all are, and for doubles."""
    dictionary: pa.Array | None = None
    """The texts. Some may be in no row, and some may be there twice."""

    def widen(self) -> NDArray[Any]:
        """The values as the keys that formulas see."""
        if self.values.dtype.kind == "f":  # adding zero turns -0.0 into 0.0
            return np.asarray(np.add(self.values, 0.0, dtype=np.float64))
        return np.asarray(self.values, np.int64)

    def find_present(self) -> Flags | None:
        """Which rows have a key, or None if all do."""
        if self.values.dtype.kind != "f":
            return self.is_present
        is_missing = np.isnan(self.values)
        return ~is_missing if is_missing.any() else None

    def __lt__(self, bound: Key) -> Flags:
        if self.dictionary is None:
            return self.widen() < bound
        is_below = [text < bound for text in self.dictionary.to_pylist()]
        return np.array([*is_below, False]).take(self.values)  # a dictionary may be empty


class KeyBatch(ArrayAlgebra):
    """A batch of rows, and the algebra of formulas over its key columns. NULL is NaN in those."""

    def __init__(self, reader: "KeyReader", batch: pa.RecordBatch) -> None:
        super().__init__()
        self.rows = batch.num_rows
        self._reader = reader
        self._batch = batch

    def read(self, name: str) -> Keys:
        problem, fields = self._reader.problem, self._reader.fields
        if name in fields:
            with reading(f"column {fields[name].name!r} of {self._reader.source.description}"):
                return _as_keys(self._batch[fields[name].name], fields[name])
        derivation = self._reader.derived[name]
        if isinstance(derivation, DatePart):
            return self._read_date_part(derivation)
        sides = ((self.column(key_name(at)), problem.features[at]) for at in derivation.columns)
        return Keys(pair_key(self, derivation, sides))  # type: ignore[arg-type]

    def _read_date_part(self, date_part: DatePart) -> Keys:
        name = key_name(date_part.column)
        dates, field = self.read(name), self._reader.fields[name]
        parts, is_present = parts_of_array(
            date_part.part, dates.widen(), field.usable_kind, field.scale
        )
        if dates.is_present is not None:
            is_present &= dates.is_present
        return Keys(parts) if is_present.all() else Keys(parts * is_present, is_present)

    def column(self, name: str) -> Any:
        keys = self.read(name)
        return keys.widen() if keys.values.dtype.kind == "f" else keys

    def real(self, whole: Any, *, wide: bool = False) -> Any:
        if not isinstance(whole, Keys):
            return super().real(whole)
        doubles = whole.values.astype(np.float64)
        return doubles if whole.is_present is None else np.where(whole.is_present, doubles, np.nan)

    def is_present(self, term: Any) -> Any:
        is_present = (term if isinstance(term, Keys) else Keys(term)).find_present()
        return np.ones(self.rows, np.bool_) if is_present is None else is_present

    def or_else(self, term: Any, if_null: Any) -> Any:
        return np.where(np.isnan(term), if_null, term)

    def unless_nan(self, term: Any) -> Any:
        return term

    def as_array(self, term: Any) -> NDArray[Any]:
        """A formula's value for each row, though it may have come out as one number."""
        values = np.broadcast_to(term, self.rows)
        return values.astype(np.float64 if values.dtype.kind == "f" else np.int64)


class KeyReader:
    """Makes passes over a source that can be read again and again."""

    def __init__(
        self, source: Source, problem: Problem, workers: Workers, open_columns: int
    ) -> None:
        """There is memory for reading `open_columns` at once."""
        self.open_columns = open_columns
        self.source = source
        self.problem = problem
        self.fields = key_fields(problem)
        self.derived = derived_by_key(problem)
        self._workers = workers

    def share(
        self,
        work: Callable[[Iterator[KeyBatch]], _Result],
        names: Iterable[str],
        weighting: Weighting | None = None,
    ) -> list[_Result]:
        """Call `work` once in each thread. Between them, the calls take every batch once.

        The batches have the key columns `names`, of the rows that any `weighting` keeps.
        """
        needed = source_keys(self.problem, names)
        if weighting and (
            weighting.drops_rows or weighting.drops_held_out or not weighting.is_uniform
        ):
            needed += self.problem.row_fields
        columns = list(dict.fromkeys(self.fields[name].name for name in needed))

        def keep_rows(batches: Iterator[pa.RecordBatch]) -> Iterator[KeyBatch]:
            for batch in batches:
                is_kept = weighting.keeps(KeyBatch(self, batch)) if weighting else None
                kept = batch if is_kept is None else batch.filter(is_kept)
                if kept.num_rows:
                    yield KeyBatch(self, kept)

        def work_quietly(batches: Iterator[pa.RecordBatch]) -> _Result:
            with np.errstate(all="ignore"):  # overflow and NaN are ordinary, as they are in SQL
                return work(keep_rows(batches))

        affordable = self.open_columns // len(columns)
        parts = min(self._workers.threads, affordable, self.source.rows // _ROWS_WORTH_A_READER)
        with ExitStack() as opened:
            sources = self.source.divide(max(parts, 1))
            readers = [opened.enter_context(each.batches(columns)) for each in sources]
            return self._workers.share(work_quietly, *readers)


def _as_keys(column: pa.Array, field: Field) -> Keys:
    if field.kind is Kind.FLOAT:
        return Keys(column.to_numpy(zero_copy_only=False))
    dictionary = None
    if field.kind is Kind.STRING:
        if types.is_dictionary(column.type) and column.dictionary.null_count:
            column = column.dictionary_decode()
        if not types.is_dictionary(column.type):
            column = column.cast(pa.large_string()).dictionary_encode()
        dictionary, column = column.dictionary.cast(pa.large_string()), column.indices
        dictionary.validate(full=True)  # that it is UTF-8
    values = raw_memory(column, "i4") if column.type == pa.int32() else stored_integers(column)
    if not column.null_count:
        return Keys(values, None, dictionary)
    is_present = column.is_valid().to_numpy(zero_copy_only=False)
    return Keys(values * is_present, is_present, dictionary)
