"""The report: one page that says how good a model is, what drives it, and whether it still fits."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqltree.analysis.dependence.means import Dependence
from sqltree.analysis.drift import wording
from sqltree.analysis.drift.shifts import LARGE, MODERATE, Shift
from sqltree.analysis.metrics import findings
from sqltree.analysis.metrics.evaluation import Evaluation
from sqltree.display import page, phrases
from sqltree.display.page import Chart
from sqltree.display.plots import plot_tree
from sqltree.display.rules import RuleTable
from sqltree.display.text import summary, visible
from sqltree.model.classes import Threshold, class_names, is_class_in_doubt
from sqltree.model.history import TITLES
from sqltree.model.model import Method, Model

MAX_RULES = 32

_MAX_CATEGORIES_DRAWN = 10
_PAGE_WIDTH, _BAR_PITCH, _EFFECT_HEIGHT = 765, 16, 190  # points


@dataclass(frozen=True)
class Report:
    model: Model
    data: str
    """What the evaluated rows are called."""
    evaluation: Evaluation
    effects: Sequence[Dependence]
    effect_rows: int
    """How many rows the effects are means over, out of `all_rows`."""
    all_rows: int
    shifts: Sequence[Shift] | None
    """The columns', and last the prediction's."""
    rules: RuleTable | None
    label: int | None
    """The index of the class that the call or the model names."""
    threshold: Threshold | None

    def html(self) -> str:
        from sqltree.analysis.metrics.page import page_context

        model = self._model_with_label()
        name = model.target.name
        is_tree = model.method is Method.TREE
        return page.render(
            "report.html",
            title="Model report" + ("" if name is None else f": {visible(name)}"),
            summary=summary(model),
            data=visible(self.data),
            evaluation=page_context(self.evaluation),
            findings=[phrases.capitalized(text) for text in self._findings()],
            training=list(self._training_charts()),
            importances=self._importance_chart(),
            effects=list(map(self._effect_chart, self.effects)),
            effect_rows=self.effect_rows,
            all_rows=self.all_rows,
            drift=self.shifts and self._drift_table(self.shifts),
            has_two_classes=len(model.target.classes) == 2,
            thresholds=(MODERATE, LARGE),
            tree=is_tree and page.chart(plot_tree(model, threshold=self.threshold), "The tree"),
            rules=self.rules and self.rules._ranked_cells(self.threshold),
            max_rules=MAX_RULES,
            settings=self._settings(),
        )

    def _model_with_label(self) -> Model:
        """The model with the page's class of interest in place of its own."""
        if self.label is None:
            return self.model
        name = class_names(self.model.target)[self.label]
        return replace(self.model, parameters={**self.model.parameters, "pos_label": name})

    def _findings(self) -> Iterator[str]:
        """What a reader should know before anything else."""
        evaluation = self.evaluation
        if is_class_in_doubt(self._model_with_label()):
            first, second = class_names(self.model.target)
            yield (
                f"this page is about {second!r}, the second label and the commoner. If the class "
                f"of interest is {first!r}, name it as label, or as the model's pos_label"
            )
        if worse := findings.loss_to_constant([evaluation]):
            yield worse
        yield from findings.miscalibration(evaluation)
        if evaluation.rows == self.model.training_rows:
            yield (
                "there are as many rows here as the model was trained on. If they are the same "
                "rows, these figures overstate how it will do on new ones"
            )
        if len(set(self.model.class_weights)) > 1 and not self.model.is_calibrated:
            yield "the fit weighted its classes, so its probabilities are not the real rates"
        if self.shifts:
            yield from wording.warnings(self.shifts)
            *columns, prediction = self.shifts
            if moved := [repr(each.feature) for each in columns if (each.psi or 0) >= LARGE]:
                named = phrases.joined(moved[: phrases.MAX_CATEGORIES_SHOWN], len(moved))
                yield f"there is a large shift from the reference in {named}"
            if (prediction.psi or 0) >= MODERATE:
                yield f"the prediction has shifted, with a PSI of {prediction.psi:.2f}"

    def _training_charts(self) -> Iterator[Chart]:
        from sqltree.display.drawing import history

        measured = self.model.history
        if losses := [name for name in ("train_loss", "validation_loss") if measured.get(name)]:
            yield page.chart(history.draw(self.model, losses), "Loss")
        for name in ("validation_auc", "validation_average_precision"):
            if measured.get(name):
                yield page.chart(history.draw(self.model, [name]), TITLES[name])

    def _importance_chart(self) -> Chart:
        from sqltree.display.drawing import figures, importances

        bars = min(len(self.model.used_features), importances.MAX_BARS)
        figure = figures.new_figure(_PAGE_WIDTH, _BAR_PITCH * (bars + 2), layout="constrained")
        ax = figure.add_subplot()
        importances.draw(self.model, ax)
        ax.set_title("", loc="left")
        ax.tick_params(labelsize=9)
        return page.chart(figure, "Importances")

    def _effect_chart(self, found: Dependence) -> Chart:
        from sqltree.analysis.dependence import chart as dependence
        from sqltree.display.drawing import figures

        ax = figures.small_axes("", "", height=_EFFECT_HEIGHT)
        # What a missing value would do matters only where some are missing.
        figure = dependence.draw(
            found, ax, max_categories=_MAX_CATEGORIES_DRAWN, shows_missing=bool(found.counts[-1])
        )
        notes = []
        if found.feature.categorical and len(found.values) - 1 > _MAX_CATEGORIES_DRAWN:
            notes.append(f"The {_MAX_CATEGORIES_DRAWN} most common categories.")
        if len(found.classes) > dependence.MAX_LABELS:
            notes.append(f"The {dependence.MAX_LABELS} labels that it moves most.")
        return page.chart(figure, visible(found.feature.name), " ".join(notes))

    def _drift_table(self, found: Sequence[Shift]) -> list[list[str]]:
        *columns, prediction = found
        columns.sort(key=lambda each: -(each.psi or 0))
        return wording.shift_table([prediction._replace(feature="(prediction)"), *columns])

    def _settings(self) -> dict[str, str]:
        model = self.model
        settings: dict[str, Any] = {"features": f"{len(model.columns):,}"}
        if model.training_rows:
            settings["training rows"] = f"{model.training_rows:,}"
        if model.weight_column is not None:
            settings["sample_weight"] = model.weight_column
        settings |= {name: value for name, value in model.parameters.items() if value is not None}
        return {visible(name): visible(_as_text(value)) for name, value in settings.items()}


def _as_text(setting: object) -> str:
    return setting if isinstance(setting, str) else json.dumps(setting, ensure_ascii=False)
