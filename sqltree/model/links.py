"""Link functions: how an ensemble's scores become its predictions or probabilities.

A model carries its link, which its objective chose. Each inverse is written once, for NumPy, SQL
and Polars alike. They may call `exp`, in whose last bits engines differ.
"""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import ClassVar, Generic, Protocol, TypeAlias, TypeVar

from sqltree.expr.algebra import N

_Item = TypeVar("_Item")

TERMS_PER_GROUP = 16
"""Terms are added left to right in groups of this many, as engines limit an expression's depth."""
MAX_EXPONENT = 700.0
"""A thousand powers of e this large have a finite sum, whose inverse is a normal double."""
FEW_CLASSES = 16
"""Up to this many, each class's result may be written out from every score, which reads best."""

Store: TypeAlias = Callable[[str, N], N]
"""Has an engine compute a named term once for each row, and gives the term that reads it."""


class Doubles(Protocol[N]):
    """What a link needs of an engine, besides arithmetic operators."""

    def constant(self, value: float) -> N: ...

    def exp(self, term: N) -> N: ...

    def greatest(self, terms: Sequence[N]) -> N: ...

    def clamp(self, term: N, bound: float) -> N:
        """The nearest number from `-bound` to `bound`."""

    def unless_negative(self, term: N) -> N:
        """The term, which is missing where it is below zero."""

    def interpolate(self, term: N, xs: Sequence[float], ys: Sequence[float]) -> N:
        """As NumPy's `interp`."""


@dataclass(frozen=True)
class Scores(Generic[N]):
    """A row's scores. Each is computed only if a link asks for it."""

    doubles: Doubles[N]
    score: Callable[[int], N]
    count: int
    may_overflow: bool
    """Whether an exponent can pass `MAX_EXPONENT`. In some engines that is an error."""

    def exp(self, term: N) -> N:
        if self.may_overflow:
            term = self.doubles.clamp(term, MAX_EXPONENT)
        return self.doubles.exp(term)


class Link(ABC):
    name: ClassVar[str]
    threshold: ClassVar[float] = 0.0
    """Of two classes, the second wins if the one score is above this."""
    rereads_score: ClassVar[bool] = False
    """Whether the inverse names one score many times, so that SQL must compute it beforehand."""

    @abstractmethod
    def inverse(self, scores: Scores[N], label: int | None) -> N:
        """The probability of the class with index `label`, or a regression's prediction."""

    def inverses(self, scores: Scores[N], store: Store[N]) -> Callable[[int], N]:
        """The same for any label, where all are wanted. What they have in common is stored."""
        return partial(self.inverse, scores)


class _FixedLink(Link):
    """A link with no parameters, of which there is one instance."""

    def __reduce__(self) -> str:
        """Pickled by name, so that an unpickled model has the very same link."""
        return self.name.upper()


class _Identity(_FixedLink):
    """The scores are the predictions, or the shares of the classes."""

    name = "identity"
    threshold = 0.5

    def inverse(self, scores: Scores[N], label: int | None) -> N:
        if scores.count > 1:
            return scores.score(label or 0)
        return scores.doubles.constant(1.0) - scores.score(0) if label == 0 else scores.score(0)


class _Logit(_FixedLink):
    """The logistic function of one score, or the softmax of several."""

    name = "logit"

    def inverse(self, scores: Scores[N], label: int | None) -> N:
        # Only differences are raised to a power. They are exact, and nothing cancels afterwards.
        if scores.count > 1:
            assert label is not None
            others = (other for other in range(scores.count) if other != label)
            leads = [scores.score(other) - scores.score(label) for other in others]
        else:
            leads = [scores.score(0) if label == 0 else -scores.score(0)]
        one = scores.doubles.constant(1.0)
        return one / grouped_sum([one, *map(scores.exp, leads)])

    def inverses(self, scores: Scores[N], store: Store[N]) -> Callable[[int], N]:
        if scores.count <= FEW_CLASSES:
            return super().inverses(scores, store)
        each = [scores.score(label) for label in range(scores.count)]
        greatest = store("greatest", scores.doubles.greatest(each))
        powers = [scores.exp(score - greatest) for score in each]
        denominator = store("denominator", grouped_sum(powers))
        return lambda label: powers[label] / denominator


class _Log(_FixedLink):
    """The score is the logarithm of a prediction that must be positive."""

    name = "log"

    def inverse(self, scores: Scores[N], label: int | None) -> N:
        return scores.exp(scores.score(0))


IDENTITY: Link = _Identity()
LOGIT: Link = _Logit()
LOG: Link = _Log()


def in_groups(
    terms: Sequence[_Item], join: Callable[[Sequence[_Item]], _Item], size: int = TERMS_PER_GROUP
) -> _Item:
    """Join neighbours into groups, and those into groups, until there is one."""
    while len(terms) > 1:
        groups = (terms[at : at + size] for at in range(0, len(terms), size))
        terms = [join(group) if len(group) > 1 else group[0] for group in groups]
    return terms[0]


def grouped_sum(terms: Sequence[N]) -> N:
    """The sum in the one order of additions that every engine follows."""
    return in_groups(terms, lambda group: reduce(operator.add, group))
