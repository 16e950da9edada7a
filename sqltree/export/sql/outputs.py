"""A model's outputs as SQL, derived from its scores: a class, a probability or a prediction."""

from collections.abc import Callable, Sequence
from functools import cache

from sqltree.export.sql.bindings import Binding, bind_around, cast_to_double, new_binding, refer_to
from sqltree.export.sql.case import literals
from sqltree.export.sql.pairs import as_double
from sqltree.export.sql.sums import SumWriter
from sqltree.model.columns import Kind
from sqltree.model.outputs import Output, OutputKind
from sqltree.sql.algebra import Sql


class OutputWriter:
    """Writes outputs, with the trees and scores that `sums` writes."""

    def __init__(self, sums: SumWriter) -> None:
        self._sums = sums
        self._model, self._dialect = sums.model, sums.dialect
        self._combination, self._doubles = sums.combination, sums.doubles

    def write_alone(self, output: Output) -> str:
        """An output as an expression that holds the trees it needs, each of them once."""
        if self._needs_one_score(output):
            return self._write(output, self._sums.score)
        if self._dialect.ensembles.keeps_type:
            return self._write_with_bound_scores(output)
        if output.reading is not OutputKind.CLASS:
            return cast_to_double(self._write_with_bound_scores(output), self._dialect)
        # A label would lose its type on the way out, so the class's index comes out instead.
        indexes = Output(Kind.INTEGER, {index: index for index in output.values}, OutputKind.CLASS)
        vote = cast_to_double(self._write_with_bound_scores(indexes), self._dialect)
        return self._sums.choose(vote, list(output.values), self._labels(output))

    def write_from_scores(
        self, outputs: Sequence[Output], scores: Sequence[Sql], store: Callable[[Binding], Sql]
    ) -> list[str]:
        """Outputs that read the `scores`, which are already computed.

        `store` is given each value that the probabilities share, and returns the SQL that reads it.
        """

        def score_of(score: int) -> Sql:
            return scores[score]

        def store_term(noun: str, term: Sql) -> Sql:
            return store(new_binding(noun, [term], self._sums.columns))

        @cache
        def probabilities() -> Callable[[int], Sql]:
            return self._combination.probabilities(self._doubles, score_of, store_term)

        def write(output: Output) -> str:
            if output.reading is OutputKind.RESPONSE and self._model.is_classifier:
                return str(probabilities()(output.index))
            return self._write(output, score_of)

        return [write(output) for output in outputs]

    def _needs_one_score(self, output: Output) -> bool:
        """Whether the output reads one score at most, so that no score has to be bound."""
        simple = (OutputKind.LEAF, OutputKind.SCORE, OutputKind.CONSTANT)
        if self._combination.count == 1 or output.reading in simple:
            return True
        return output.reading is OutputKind.RESPONSE and self._combination.is_forest

    def _write_with_bound_scores(self, output: Output) -> str:
        bindings = self._sums.bind_scores(lambda binding: refer_to(binding, self._dialect))
        scores = refer_to(bindings[-1], self._dialect)
        body = self._write(output, lambda score: scores[score])
        return bind_around(body, bindings, self._dialect)

    def _write(self, output: Output, score_of: Callable[[int], Sql]) -> str:
        match output.reading:
            case OutputKind.LEAF:
                sql = self._sums.case(output.index, literals(output, self._dialect))
            case OutputKind.SCORE:
                score = score_of(output.index)
                sql = -score if output.is_negated else score
            case OutputKind.RESPONSE:
                exposure = self._exposure()
                sql = self._combination.response(self._doubles, score_of, output.index, exposure)
            case OutputKind.EXPOSURE:
                return str(self._exposure())
            case OutputKind.CONSTANT:
                return self._labels(output)[0]
            case OutputKind.CLASS:
                return self._write_class(output, score_of)
        return str(sql)

    def _write_class(self, output: Output, score_of: Callable[[int], Sql]) -> str:
        labels = self._labels(output)
        if self._combination.count == 1:
            second_wins = score_of(0) > self._doubles.constant(output.cutoff)
            return f"CASE WHEN {second_wins} THEN {labels[1]} ELSE {labels[0]} END"
        scores = [score_of(score) for score in range(len(labels))]
        return self._sums.choose(str(self._doubles.greatest(scores)), scores, labels)

    def _labels(self, output: Output) -> list[str]:
        return list(literals(output, self._dialect).values())

    def _exposure(self) -> Sql | None:
        index = self._model.exposure
        if index is None:
            return None
        kind, column = self._model.features[index].kind, self._sums.columns[index]
        return Sql(f"({as_double(kind, column, self._dialect)})")
