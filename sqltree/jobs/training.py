"""A job's fit: on which rows it is assessed, beside the model that it may replace."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

from sqltree.errors import InputError, warn
from sqltree.jobs.requirements import Outcome, Requirement

if TYPE_CHECKING:
    from sqltree.analysis.folds.validation import CrossValidation
    from sqltree.analysis.metrics.evaluation import Evaluation
    from sqltree.model.model import Model
    from sqltree.sources import Source

BY_CROSS_VALIDATION = "cv"
"""As a `ccp_alpha`, it has the job choose one."""


@dataclass(frozen=True)
class Assessment:
    """A model's metrics, and the rows that they come from."""

    on: str
    """One of "holdout", "cross-validation", "validation" and "training"."""
    rows: int
    metrics: Mapping[str, float]
    current: Mapping[str, float] | None = None
    """The current model's metrics on the same rows."""

    @classmethod
    def from_results(
        cls,
        on: str,
        result: "Evaluation | CrossValidation",
        current: "Evaluation | CrossValidation | None",
    ) -> Self:
        theirs = None if current is None else named_metrics(current)
        return cls(on, result.rows, named_metrics(result), theirs)


def named_metrics(result: "Evaluation | CrossValidation") -> dict[str, float]:
    from sqltree.analysis.metrics.evaluation import Evaluation
    from sqltree.analysis.metrics.tables import metrics_of

    metrics = metrics_of(result) if isinstance(result, Evaluation) else result.mean
    return {"score": result.score, **metrics}


@dataclass(frozen=True, kw_only=True)
class TrainingJob:
    target: str
    sample_weight: str | None = None
    holdout: float | None = None
    cv: int | None = None
    chooses_alpha: bool = False
    groups: str | None = None
    time: str | None = None
    stratify: bool = False
    random_state: int = 0
    validation: object = None
    """The rows that early stopping watches."""
    init_model: object = None
    """The estimator to continue."""
    requirements: Sequence[Requirement] = ()
    current: Any = None
    """The estimator that the new one would replace, if there is one and a requirement needs it."""
    say: Callable[[object], None] = field(default=lambda result: None)

    @property
    def columns(self) -> list[str | None]:
        """Those that it needs beside the features, starting with the target."""
        compared = self.current.model_ if self.current else None
        used = [compared.features[at].name for at in compared.used_columns] if compared else []
        return [self.target, self.sample_weight, self.groups, self.time, *used]

    @property
    def refits(self) -> bool:
        """Whether the model is fitted on all rows in the end, and is not the holdout's.

        One that lacks the latest rows is out of date. But if it is to be the next run's current
        model, it must not have seen the rows on which that run compares the two.
        """
        is_compared = any(requirement.is_relative for requirement in self.requirements)
        return self.holdout is None or (self.time is not None and not is_compared)

    def fit(self, estimator: Any, source: "Source", *, must_assess: bool) -> Assessment | None:
        """Fit in place. With no rows set aside, it assesses only if it must."""
        from sqltree.estimators.final_fit import fit_on_all_rows

        self._check_requirements(estimator)
        must_assess = must_assess or bool(self.requirements)
        target, weight, earlier = self.target, self.sample_weight, self.init_model
        assessment = self._assess_first(estimator, source, must_assess=must_assess)
        if self.validation is not None:
            watched = {"X_val": self.validation, "sample_weight_val": weight}
            estimator.fit(source, target, weight, **watched, init_model=earlier)
        elif self.refits:
            held_out_by = {"groups": self.groups, "time": self.time}
            fit_on_all_rows(estimator, source, target, weight, **held_out_by, init_model=earlier)
        if must_assess and not assessment:
            assessment = self._assess_last(estimator, source)
        if assessment:
            self._warn_of_flattery(estimator.model_, assessment)
        return assessment

    def judge(self, model: "Model", assessment: Assessment | None) -> list[Outcome]:
        if assessment is None:
            return []
        for requirement in self.requirements:
            requirement.check_class(model)
        metrics, current = {**assessment.metrics, "rows": model.training_rows}, None
        if assessment.current is not None:
            current = {**assessment.current, "rows": self.current.model_.training_rows}
        return [requirement.judge(metrics, current) for requirement in self.requirements]

    def _check_requirements(self, estimator: Any) -> None:
        for requirement in self.requirements:
            requirement.check_applies(estimator._task)
        if self.current and self.current.model_.task is not estimator._task:
            raise InputError(
                f"the current model is a {self.current.model_.task}, so a {estimator._task} cannot "
                "be compared with it; drop the requirements that name it"
            )

    def _assess_first(
        self, estimator: Any, source: "Source", *, must_assess: bool
    ) -> Assessment | None:
        """Run any holdout, which fits the estimator, or any folds, which may set its alpha."""
        from sqltree.analysis.folds import validation
        from sqltree.analysis.folds.alpha_choice import choose_ccp_alpha
        from sqltree.analysis.folds.splitting import Scheme

        scheme = Scheme(self.random_state, self.groups, self.stratify, self.time)
        rows = source, self.target, self.sample_weight
        if self.holdout is not None:
            held_out = validation.hold_out(estimator, *rows, scheme, self.holdout, self.current)
            self.say(f"On the held-out rows:\n{held_out[0]}")
            return Assessment.from_results("holdout", *held_out)
        folds = validation.DEFAULT_FOLDS if self.cv is None else self.cv
        if self.chooses_alpha:
            estimator.set_params(ccp_alpha=0.0)
            choice = choose_ccp_alpha(
                estimator,
                source,
                self.target,
                folds=folds,
                sample_weight=self.sample_weight,
                random_state=self.random_state,
                groups=self.groups,
                stratify=self.stratify,
                time=self.time,
            )
            estimator.set_params(ccp_alpha=choice.alpha)
            self.say(choice)
            if not must_assess:
                return None
        elif self.cv is None:
            return None
        results = validation.validate_on_folds(estimator, *rows, scheme, folds, self.current)
        self.say(results[0])
        return Assessment.from_results("cross-validation", *results)

    def _assess_last(self, estimator: Any, source: "Source") -> Assessment:
        from sqltree.analysis.folds.validation import evaluate_rival

        on, rows = (
            ("training", source) if self.validation is None else ("validation", self.validation)
        )
        arguments = rows, self.target, self.sample_weight
        own = estimator.evaluate(*arguments)
        current = self.current and evaluate_rival(self.current, arguments, own, estimator._analysis)
        return Assessment.from_results(on, own, current)

    def _warn_of_flattery(self, model: "Model", assessment: Assessment) -> None:
        if not any(requirement.metric != "rows" for requirement in self.requirements):
            return
        if assessment.on == "training":
            warn(
                "the requirements are checked on the training rows, which flatter; "
                "give a holdout, such as 0.2"
            )
        elif self.current and (reason := self._find_overlap(model, assessment)):
            warn(f"the current model may have seen the held-out rows, which flatters it: {reason}")

    def _find_overlap(self, model: "Model", assessment: Assessment) -> str | None:
        """Why the current model's fit may not have held out the rows that this one has."""
        current = self.current.model_
        if assessment.on == "cross-validation":
            return "it was not fitted on these folds; compare the two on a holdout"
        if assessment.on != "holdout":
            return None
        assert model.holdout
        if current.holdout is None:
            return "it records no holdout; fit it again with this one"
        if not current.holdout.covers(model.holdout):
            before, now = vars(current.holdout), vars(model.holdout)
            differing = ", ".join(name for name in now if before[name] != now[name])
            return f"its holdout differs in {differing}; fit both with the same"
        ours, theirs = ({column.name for column in each.inputs} for each in (model, current))
        if ours != theirs and self.groups is None and self.time is None:
            return (
                "it has other columns, and a row's values decide whether it is held out; "
                "fit both with an id as the groups"
            )
        return None
