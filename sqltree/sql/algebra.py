"""The algebra that turns a formula into SQL."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sqltree.expr.algebra import Key
from sqltree.expr.relation import END_DIGITS, HEX_LETTERS, LETTER_DIGITS
from sqltree.model.columns import Kind
from sqltree.sql.dialects import Dialect
from sqltree.sql.dialects.training_syntax import TrainingSyntax
from sqltree.sql.quoting import literal

# Precedences, from the loosest. An atom, such as a name or a call, never needs parentheses.
_OR, _AND, _COMPARISON, _BITWISE, _SUM, _PRODUCT, _ATOM = range(7)
_KINDS = {int: Kind.INTEGER, float: Kind.FLOAT, str: Kind.STRING, bool: Kind.BOOLEAN}


def _operator(symbol: str, precedence: int) -> Callable[["Sql", "Sql"], "Sql"]:
    def combine(left: "Sql", right: "Sql") -> "Sql":
        # The right side keeps its parentheses even in a sum: doubles are not associative.
        text = f"{left.as_operand(precedence)} {symbol} {right.as_operand(precedence + 1)}"
        return Sql(text, precedence)

    return combine


class Sql:
    """An expression, with only the parentheses that it needs."""

    def __init__(self, text: str, precedence: int = _ATOM) -> None:
        self._text = text
        self._precedence = precedence

    def __str__(self) -> str:
        return self._text

    def as_operand(self, precedence: int) -> str:
        """The text, in parentheses if an operator of this precedence would take only part of it."""
        return self._text if self._precedence >= precedence else f"({self._text})"

    def __neg__(self) -> "Sql":
        return Sql(f"-({self})", _PRODUCT)

    def __abs__(self) -> "Sql":
        return Sql(f"abs({self})")

    __add__ = _operator("+", _SUM)
    __sub__ = _operator("-", _SUM)
    __mul__ = _operator("*", _PRODUCT)
    __truediv__ = _operator("/", _PRODUCT)
    __mod__ = _operator("%", _PRODUCT)
    __eq__ = _operator("=", _COMPARISON)  # type: ignore[assignment]
    __lt__ = _operator("<", _COMPARISON)
    __le__ = _operator("<=", _COMPARISON)
    __gt__ = _operator(">", _COMPARISON)
    __ge__ = _operator(">=", _COMPARISON)
    __and__ = _operator("AND", _AND)
    __or__ = _operator("OR", _OR)


class _Floor(Sql):
    """A floor as a double. Making it an integer takes a shorter form than a cast around it."""

    def __init__(self, real: Sql, syntax: TrainingSyntax) -> None:
        super().__init__(syntax.floor.format(real))
        self.as_integer = _IntegerFloor(syntax.floor_to_integer.format(real), self)


class _IntegerFloor(Sql):
    """A floor as an integer. As the index of an array, the double may be quicker."""

    def __init__(self, text: str, as_double: Sql) -> None:
        super().__init__(text)
        self.as_double = as_double


class SqlAlgebra:
    """Writes formulas in one dialect. The protocols of `sqltree.expr` define most methods."""

    def __init__(self, dialect: Dialect) -> None:
        assert dialect.training
        self.dialect = dialect
        self.syntax = dialect.training
        self.int32_type = self.syntax.integer_holding(2**31 - 1)
        types = {**dialect.type_names, **self.syntax.computed_types}
        self.int64_type = types[Kind.INTEGER]
        self.double_type = types[Kind.FLOAT]
        self.text_type = types[Kind.STRING]
        self.arrays: dict[str, tuple[str, list[Any]]] = {}
        """The arrays that `look_up` has used. A statement must join them, as a table of one row.

        A literal would do, but DuckDB copies one for every vector of rows.
        """

    def column(self, name: str) -> Sql:
        return Sql(name)

    def constant(self, value: Key | None) -> Sql:
        if value is None:
            return Sql("NULL")
        return Sql(literal(value, _KINDS[type(value)], self.dialect))

    # Types

    def cast(self, term: object, type_name: str) -> Sql:
        return Sql(f"CAST({term} AS {type_name})")

    def narrow(self, term: object, greatest: int) -> Sql:
        """A count or code in the fewest bytes, which also lets an engine group by array index."""
        return self.cast(term, self.syntax.integer_holding(greatest))

    def whole(self, term: Sql) -> Sql:
        if isinstance(term, _Floor):
            return term.as_integer
        return self.cast(term, self.int64_type)

    def real(self, whole: Sql, *, wide: bool = False) -> Sql:
        # A direct cast from 128 bits rounds twice in some engines; parsing text never does.
        source = self.cast(whole, self.text_type) if wide else whole
        return self.cast(source, self.double_type)

    def parsed(self, whole: Sql, exponent: int) -> Sql:
        digits = self.cast(whole, self.text_type)
        suffix = self.constant(f"e{exponent}")
        return self.cast(f"{digits} || {suffix}", self.double_type)

    # Doubles

    def unless_nan(self, real: Sql) -> Sql:
        return Sql(self.syntax.unless_nan.format(real, nan=self.dialect.nan))

    def times_ln(self, factor: Sql, argument: Sql) -> Sql:
        product = factor * Sql(f"ln({argument})")
        return self.where(factor > self.constant(0.0), product, self.constant(0.0))

    def floor(self, real: Sql) -> Sql:
        return _Floor(real, self.syntax)

    def sqrt(self, real: Sql) -> Sql:
        return Sql(f"sqrt({real})")

    def power(self, base: Sql, exponent: float) -> Sql:
        return Sql(f"power({base}, {self.constant(exponent)})")

    def exp(self, term: Sql) -> Sql:
        return Sql(self.dialect.ensembles.exp.format(term))

    def greatest(self, terms: Iterable[object]) -> Sql:
        return Sql(f"{self.dialect.ensembles.greatest}({', '.join(map(str, terms))})")

    # Integers

    def quotient(self, whole: Sql, divisor: int) -> Sql:
        return Sql(self.syntax.quotient.format(whole.as_operand(_PRODUCT), divisor), _PRODUCT)

    def remainder(self, whole: Sql, modulus: int) -> Sql:
        return self.whole(whole % self.constant(modulus))

    def sum_as_int64(self, term: object, window: str = "") -> Sql:
        """A sum that is known to fit in 64 bits, cast back from the type that engines widen to."""
        total = f"sum({term}) {window}" if window else f"sum({term})"
        return self.cast(total, self.int64_type)

    def bit_and(self, left: Sql, right: Sql) -> Sql:
        text = self.syntax.bit_and.format(left.as_operand(_BITWISE), right.as_operand(_ATOM))
        return Sql(text, _BITWISE)

    def shift_right(self, whole: Sql, bits: int) -> Sql:
        return Sql(self.syntax.shift_right.format(whole.as_operand(_ATOM), bits), _BITWISE)

    def bit_count(self, word: Sql) -> Sql:
        return Sql(self.syntax.bit_count.format(word))

    # Conditions

    def is_present(self, term: Sql) -> Sql:
        return Sql(f"{term.as_operand(_ATOM)} IS NOT NULL", _COMPARISON)

    def where(self, condition: Sql, then: Sql, otherwise: Sql) -> Sql:
        return Sql(f"CASE WHEN {condition} THEN {then} ELSE {otherwise} END")

    def only_if(self, condition: Sql, term: Sql) -> Sql:
        return Sql(f"CASE WHEN {condition} THEN {term} END")

    def one_if(self, condition: Sql) -> Sql:
        smallest = self.syntax.integer_holding(1)
        return Sql(self.syntax.one_if.format(condition=condition, type=smallest))

    def or_else(self, term: Sql, if_null: Sql) -> Sql:
        return Sql(f"coalesce({term}, {if_null})")

    # Text

    def text_words(self, text: Sql) -> Sequence[Sql]:
        digits = self.syntax.hex.format(text)
        letters, replacements = self.constant(HEX_LETTERS.upper()), self.constant(LETTER_DIGITS)
        words = [Sql(f"length({digits})")]
        for template in (self.syntax.first_characters, self.syntax.last_characters):
            end = template.format(text=digits, count=END_DIGITS)
            # The zero makes a number even of an empty text.
            words.append(self.whole(Sql(f"'0' || translate({end}, {letters}, {replacements})")))
        return words

    # Arrays

    def array(self, items: Iterable[object]) -> Sql:
        return Sql(self.syntax.array.format(", ".join(map(str, items))))

    def json_array(self, items: Sequence[object], item_type: str) -> Sql:
        assert self.syntax.json_array
        written = json.dumps(items, separators=(",", ":"))
        forms = {"json": self.constant(written), "items": written[1:-1]}
        return Sql(self.syntax.json_array.format(type=item_type, **forms))

    def element(self, array: object, index: object) -> Sql:
        if isinstance(index, _IntegerFloor) and self.syntax.element_at_double:
            return Sql(self.syntax.element_at_double.format(array=array, index=index.as_double))
        return Sql(self.syntax.element.format(array=array, index=index))

    def argmax(self, terms: Sequence[Sql]) -> Sql:
        array, greatest = self.array(terms), self.greatest(terms)
        return Sql(self.syntax.array_position.format(array=array, item=greatest)) - self.constant(1)

    def look_up(self, table: Sequence[int | float] | NDArray[np.integer], index: Sql) -> Sql:
        item_type = self._item_type(table)
        if _holds_words(table) and self.syntax.is_word_signed:
            table = np.asarray(table).view(np.int64)
        if self.syntax.json_array:
            items = table.tolist() if isinstance(table, np.ndarray) else table
            return self.element(self.json_array(items, item_type), index)
        name = f"array{len(self.arrays)}"
        self.arrays[name] = (self.syntax.array_type.format(item_type), [table])
        return self.element(name, index)

    def count_edges_up_to(self, key: Sql, edges: Sequence[int | float], key_type: str) -> Sql:
        assert self.syntax.bucket
        return Sql(self.syntax.bucket.format(key=key, edges=self.json_array(edges, key_type)))

    def _item_type(self, table: Sequence[int | float] | NDArray[np.integer]) -> str:
        if _holds_words(table):
            return self.syntax.word
        if isinstance(table, np.ndarray):
            return self.syntax.integer_holding(table.max())
        if isinstance(table[0], float):
            return self.double_type
        return self.int64_type if max(map(abs, table)) < 2**63 else self.syntax.wide_integer


def _holds_words(table: object) -> bool:
    """Whether it is an array of 64-bit masks."""
    return isinstance(table, np.ndarray) and table.dtype == np.uint64
