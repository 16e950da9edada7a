"""How `sqltree train` fits its model, and on which rows it assesses it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import sqltree
from sqltree.cli.flag_text import flag_of
from sqltree.cli.flags import BY_CROSS_VALIDATION
from sqltree.cli.jobs import Assessment
from sqltree.cli.opening import Printer
from sqltree.cli.options import SplitOptions, TrainingOptions
from sqltree.errors import InputError
from sqltree.model.model import Method
from sqltree.parameters.settings import stops_early

if TYPE_CHECKING:
    from sqltree.model.model import Model
    from sqltree.sources import Source


@dataclass(frozen=True)
class Plan:
    goal: TrainingOptions
    holdout: float | None
    cv: int | None
    split: SplitOptions
    flags: dict[str, Any]
    validation: object
    """The rows that early stopping watches, or None."""
    init_model: object
    """The estimator to continue, or None."""

    def check(self) -> None:
        """Refuse flags that contradict each other, or that would have no effect."""
        from sqltree.analysis.folds.validation import check_fraction

        has_folds = self.chooses_alpha or self.cv is not None
        if self.init_model is not None:
            self._check_can_continue()
        if self.holdout is not None:
            if has_folds:
                raise InputError(
                    "--holdout cannot go with --cv or --ccp-alpha cv, whose folds would use the "
                    "held-out rows; they report an out-of-sample score of their own"
                )
            check_fraction(self.holdout, "--holdout")
        if self.chooses_alpha and self.goal.model is not Method.TREE:
            raise InputError("--ccp-alpha cv needs --model tree; compare ensembles with --cv")
        if self.holdout is None and not has_folds:
            self._check_split_has_effect()

    def _check_can_continue(self) -> None:
        if self.goal.model is not Method.BOOSTING:
            raise InputError("--init-model needs --model boosting")
        if self.holdout is not None or self.cv is not None:
            raise InputError(
                "--init-model cannot go with --holdout or --cv, since that model may have seen the "
                "held-out rows; score the result on later ones with `sqltree evaluate`"
            )

    def _check_split_has_effect(self) -> None:
        for name in self.split.given():
            flag = flag_of(name)
            if name == "stratify":
                raise InputError(f"{flag} needs --holdout, --cv or --ccp-alpha cv")
            if not self.stops_early:
                raise InputError(
                    f"{flag} needs --holdout, --cv, --ccp-alpha cv or --n-iter-no-change"
                )
            if self.validation is not None:
                raise InputError(f"--validation replaces {flag}; give one of them")

    @property
    def stops_early(self) -> bool:
        return stops_early(self.flags)

    @property
    def refits(self) -> bool:
        """A model that lacks the latest rows is out of date. Any other holdout's is kept."""
        return self.holdout is None or self.split.time is not None

    @property
    def chooses_alpha(self) -> bool:
        return self.flags.get("ccp_alpha") == BY_CROSS_VALIDATION

    def fit(
        self, estimator: Any, source: "Source", say: Printer, *, must_assess: bool
    ) -> Assessment | None:
        """Fit in place. With no rows set aside, it assesses only if it must."""
        from sqltree.estimators.final_fit import fit_on_all_rows

        target, weight, split = self.goal.target, self.goal.sample_weight, self.split
        assessment = self._assess_first(estimator, source, say, must_assess=must_assess)
        if self.validation is not None:
            estimator.fit(
                source,
                target,
                weight,
                X_val=self.validation,
                sample_weight_val=weight,
                init_model=self.init_model,
            )
        elif self.refits:
            fit_on_all_rows(
                estimator,
                source,
                target,
                weight,
                groups=split.groups,
                time=split.time,
                init_model=self.init_model,
            )
        if assessment or not must_assess:
            return assessment
        if self.validation is None:
            return Assessment.from_result("training", estimator.evaluate(source, target, weight))
        evaluation = estimator.evaluate(self.validation, target, weight)
        return Assessment.from_result("validation", evaluation)

    def describe_rows(self, model: "Model", assessment: Assessment | None) -> str:
        """Which rows the final model learnt from."""
        rows = f"all {model.training_rows:,} rows"
        if assessment and not self.refits:
            rows = f"{model.training_rows:,} rows, without the {assessment.rows:,} held out"
        if self.stops_early and self.split.time is not None:
            return f"Fitted on {rows}, for the rounds that early stopping chose on the latest"
        if self.flags.get("n_estimators") == "auto":
            return f"Fitted on {rows}, for the rounds that early stopping chose"
        if self.stops_early and self.validation is None:
            return f"Fitted on {rows}, of which early stopping set some aside to watch"
        return f"Fitted on {rows}"

    def _assess_first(
        self, estimator: Any, source: "Source", say: Printer, *, must_assess: bool
    ) -> Assessment | None:
        """Run any holdout, which fits the estimator, or any folds, which may set its alpha."""
        target = self.goal.target
        division: dict[str, Any] = self.split.given() | {
            "sample_weight": self.goal.sample_weight,
            "random_state": self.flags.get("random_state", 0),
        }
        if self.holdout is not None:
            evaluation = sqltree.holdout(
                estimator, source, target, fraction=self.holdout, **division
            )
            say(f"On the held-out rows:\n{evaluation}")
            return Assessment.from_result("holdout", evaluation)
        folds: dict[str, Any] = {} if self.cv is None else {"folds": self.cv}
        if self.chooses_alpha:
            estimator.set_params(ccp_alpha=0.0)
            choice = sqltree.choose_ccp_alpha(estimator, source, target, **folds, **division)
            estimator.set_params(ccp_alpha=choice.alpha)
            say(choice)
            if not must_assess:
                return None
        elif self.cv is None:
            return None
        result = sqltree.cross_validate(estimator, source, target, **folds, **division)
        say(result)
        return Assessment.from_result("cross-validation", result)
