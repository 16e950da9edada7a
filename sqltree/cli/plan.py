"""Checks that the flags of `sqltree train` go together, and makes a job of them."""

from dataclasses import dataclass
from typing import Any

from sqltree.cli.flag_text import flag_of
from sqltree.cli.opening import Printer
from sqltree.cli.options import SplitOptions, TrainingOptions
from sqltree.errors import InputError
from sqltree.jobs.requirements import Requirement
from sqltree.jobs.training import BY_CROSS_VALIDATION, TrainingJob
from sqltree.model.model import Method, Model
from sqltree.parameters.settings import stops_early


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
    def chooses_alpha(self) -> bool:
        return self.flags.get("ccp_alpha") == BY_CROSS_VALIDATION

    def job(self, requirements: list[Requirement], current: object, say: Printer) -> TrainingJob:
        return TrainingJob(
            target=self.goal.target,
            sample_weight=self.goal.sample_weight,
            holdout=self.holdout,
            cv=self.cv,
            chooses_alpha=self.chooses_alpha,
            **self.split.given(),
            random_state=self.flags.get("random_state", 0),
            validation=self.validation,
            init_model=self.init_model,
            requirements=requirements,
            current=current,
            say=say,
        )

    def describe_rows(self, model: Model, held_out: int) -> str:
        """Which rows the final model learnt from. `held_out` counts those that it did not."""
        rows = f"all {model.training_rows:,} rows"
        if held_out:
            rows = f"{model.training_rows:,} rows, without the {held_out:,} held out"
        if self.stops_early and self.split.time is not None:
            return f"Fitted on {rows}, for the rounds that early stopping chose on the latest"
        if self.flags.get("n_estimators") == "auto":
            return f"Fitted on {rows}, for the rounds that early stopping chose"
        if self.stops_early and self.validation is None:
            return f"Fitted on {rows}, of which early stopping set some aside to watch"
        return f"Fitted on {rows}"
