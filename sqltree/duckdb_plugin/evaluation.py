"""A model's metrics as one DuckDB query, so that `sqltree_evaluate` needs no Python.

They are those of `evaluate` without weights. The model and the best constant are measured side by
side: the column `who` says which a row is about.
"""

from sqltree.analysis.metrics.losses import Deviance, own_loss, own_quantile
from sqltree.analysis.metrics.tables import TITLES
from sqltree.analysis.metrics.totals import EPSILON
from sqltree.export.sql.assembler import exported_query
from sqltree.export.sql.names import feature_columns, scored_columns
from sqltree.export.sql.selects import Select
from sqltree.model import outputs
from sqltree.model.classes import class_of_interest
from sqltree.model.columns import Kind
from sqltree.model.links import MAX_EXPONENT
from sqltree.model.model import Model
from sqltree.sql.algebra import Sql, SqlAlgebra
from sqltree.sql.dialects import DUCKDB
from sqltree.sql.quoting import identifier, literal, text

SOURCE = "\0"
"""Stands for the table to evaluate on. No name or literal holds this character."""

# From `ties`, which has the `events` and the `others` at each value `p` of a prediction.
_RANKED = """\
running AS (
  SELECT *, sum(events) OVER above AS hits, sum(others) OVER above AS misses,
    sum(events) OVER whole AS all_events, sum(others) OVER whole AS all_others
  FROM ties
  WINDOW whole AS (PARTITION BY who, label), above AS (PARTITION BY who, label ORDER BY p DESC)
),
ranked AS (
  SELECT who, label, all_events,
    fsum(others * (hits - events / 2)) / nullif(all_events * all_others, 0) AS auc,
    max(abs(hits / nullif(all_events, 0) - misses / nullif(all_others, 0))) AS ks,
    coalesce(fsum(events * hits / (hits + misses)) / nullif(all_events, 0), 0) AS average_precision,
    fsum(events * (1 - p) ** 2 + others * p ** 2) AS squares
  FROM running GROUP BY who, label, all_events, all_others
)"""

# A label is a class's place among the `chances`, as text, or else '?' and an unknown label.
_OF_CLASSIFIER = """\
labels AS (
  SELECT label, TRY_CAST(label AS INTEGER) AS place, coalesce(n, 0)::DOUBLE AS n, total
  FROM (SELECT range::VARCHAR AS label FROM range(1, {classes} + 1))
  FULL JOIN (SELECT actual AS label, count(*) AS n FROM scored GROUP BY 1) USING (label), counted
),
subjects AS (FROM labels WHERE {is_subject}),
ties AS (
  SELECT 'value' AS who, label, coalesce(chances[place], 0) AS p,
    count_if(actual = label)::DOUBLE AS events, count_if(actual <> label)::DOUBLE AS others
  FROM scored, subjects GROUP BY 1, 2, 3
  UNION ALL SELECT 'baseline', label, n / total, n, total - n FROM subjects
),
{ranked},
confusion AS (
  SELECT 'value' AS who, actual, vote, count(*)::DOUBLE AS n,
    -fsum(ln(least(greatest(chances[TRY_CAST(actual AS INTEGER)], {tiny}), 1 - {tiny}))) AS loss
  FROM scored GROUP BY 1, 2, 3
  UNION ALL
  SELECT 'baseline', label, (SELECT first(label ORDER BY n DESC, place NULLS LAST) FROM labels), n,
    -n * ln(least(n / total, 1 - {tiny}))
  FROM labels WHERE n > 0
),
margins AS (
  SELECT who, label, sum(confusion.n * (actual = label AND vote = label)::INTEGER) AS hits,
    sum(confusion.n * (actual = label)::INTEGER) AS having_it,
    sum(confusion.n * (vote = label)::INTEGER) AS getting_it
  FROM confusion, subjects GROUP BY 1, 2
),
metrics AS (
  FROM (
    SELECT who, sum(n * (actual = vote)::INTEGER) / sum(n) AS accuracy,
      fsum(loss) / sum(n) AS log_loss
    FROM confusion GROUP BY who
  ) JOIN (
    SELECT who, fsum(squares) / any_value(total) AS brier,
      avg(auc) AS auc, 2 * avg(auc) - 1 AS gini, avg(ks) AS ks,
      avg(average_precision) FILTER (all_events > 0 OR {has_label}) AS average_precision
    FROM ranked, counted GROUP BY who
  ) USING (who) JOIN (
    SELECT who, avg(coalesce(hits / nullif(getting_it, 0), 0)) AS precision,
      avg(coalesce(hits / nullif(having_it, 0), 0)) AS recall
    FROM margins WHERE having_it + getting_it > 0 OR {has_label} GROUP BY who
  ) USING (who)
)"""
_CLASSIFIER_METRICS = {
    *("accuracy", "log_loss", "brier", "auc", "gini", "ks"),
    *("average_precision", "precision", "recall"),
}

_OF_REGRESSOR = """\
sides AS (
  SELECT 'value' AS who, actual, rate, exposure FROM scored
  UNION ALL SELECT 'baseline', actual, (SELECT {constant} FROM scored), exposure FROM scored
),
ties AS (
  SELECT who, 0 AS label, rate AS p, fsum(actual) AS events, fsum(exposure) AS others
  FROM sides GROUP BY 1, 2, 3
),
{ranked},
errors AS (
  SELECT who, favg((actual - rate * exposure) ** 2) AS mse, sqrt(mse) AS rmse,
    favg(abs(actual - rate * exposure)) AS mae,
    CASE WHEN count(*) < 2 THEN NULL WHEN min(actual) = max(actual) THEN (mse = 0)::DOUBLE
      ELSE round(1 - mse / var_pop(actual), CASE who WHEN 'value' THEN 17 ELSE 9 END) + 0 END AS r2,
    CASE who WHEN 'value' THEN favg(rate * exposure - actual) ELSE 0 END AS bias,
    avg((actual <= rate)::INTEGER) AS coverage,
    favg(exposure * ({loss})) AS {loss_name}
  FROM sides GROUP BY who
),
metrics AS (SELECT errors.*, {gini} AS gini FROM errors)"""
_GINI = "CASE who WHEN 'value' THEN (SELECT 2 * auc - 1 FROM ranked WHERE who = 'value') ELSE 0 END"

_QUERY = """\
WITH scored AS MATERIALIZED (
  SELECT {items} FROM (
{scored}
  ) WHERE {is_present}
),
counted AS (SELECT count(*)::DOUBLE AS total FROM scored),
{steps}
SELECT unnest([{names}]) AS metric, unnest(own) AS value, unnest(constant) AS baseline FROM (
  SELECT
    CASE WHEN (FROM counted) = 0 THEN error({no_rows})
      ELSE (SELECT [total, {columns}] FROM metrics, counted WHERE who = 'value') END AS own,
    (SELECT [total, {columns}] FROM metrics, counted WHERE who = 'baseline') AS constant
)"""


def select_metrics(model: Model) -> str:
    """Rows of `metric`, `value` and `baseline`, for the table `SOURCE`. NULL is undefined."""
    write = _for_classifier if model.is_classifier else _for_regressor
    wanted, items, steps, metrics = write(model)
    names = [name for name in TITLES if name in metrics]
    assert model.target.name is not None
    target = f"input.{identifier(model.target.name, DUCKDB)} AS sqltree_target"
    columns = scored_columns(feature_columns(model, None, DUCKDB), "input", DUCKDB)
    unscored = Select(f"{SOURCE} AS input", "input", kept=[target])
    has_nan = model.target.kind.is_number
    return _QUERY.format(
        items=", ".join(items),
        scored=exported_query(model, wanted, DUCKDB, columns, unscored).sql(DUCKDB),
        is_present=(DUCKDB.not_nan if has_nan else "{} IS NOT NULL").format("sqltree_target"),
        steps=steps,
        names=", ".join(text(name, DUCKDB) for name in ("rows", *names)),
        columns=", ".join(identifier(name, DUCKDB) for name in names),
        no_rows=text(f"there is no row with a value in {model.target.name!r}", DUCKDB),
    )


def _for_classifier(model: Model) -> tuple[dict[str, outputs.Output], list[str], str, set[str]]:
    """What to score, the items of `scored`, the later steps, and the metrics that they give."""
    classes, kind = model.target.classes, model.target.kind
    chances = {
        f"sqltree_p{at}": outputs.probability_output(model, at) for at in range(len(classes))
    }
    given = DUCKDB.operands.get(kind, "{}").format("sqltree_target")
    places = "".join(
        f"WHEN {given} = {literal(label, kind, DUCKDB)} THEN '{place}' "
        for place, label in enumerate(classes, 1)
    )
    items = [
        f"CASE {places}ELSE '?' || sqltree_target END COLLATE \"binary\" AS actual",
        "(sqltree_vote + 1)::VARCHAR AS vote",
        f"[{', '.join(chances)}] AS chances",
    ]
    label = class_of_interest(model)
    steps = _OF_CLASSIFIER.format(
        classes=len(classes),
        is_subject="true" if label is None else f"place = {label + 1}",
        has_label=label is not None,
        tiny=literal(EPSILON, Kind.FLOAT, DUCKDB),
        ranked=_RANKED,
    )
    wanted = {"sqltree_vote": outputs.vote_output(model), **chances}
    return wanted, items, steps, _CLASSIFIER_METRICS


def _for_regressor(model: Model) -> tuple[dict[str, outputs.Output], list[str], str, set[str]]:
    """As `_for_classifier`. A `rate` is the prediction for one unit of any exposure."""
    a, loss, quantile = SqlAlgebra(DUCKDB), own_loss(model), own_quantile(model)
    wanted, rate, exposure = (
        {"sqltree_rate": outputs.prediction_output(model)},
        "sqltree_rate",
        "1e0",
    )
    if model.exposure is not None:
        wanted = {
            "sqltree_score": outputs.score_outputs(model)[0],
            "sqltree_exposure": outputs.exposure_outputs(model)[0],
        }
        rate = f"exp(least(sqltree_score, {MAX_EXPONENT}))"
        exposure = _checked("sqltree_exposure", "> 0", "the exposure must be positive in every row")
    actual = _checked("sqltree_target::DOUBLE", "IS NOT NULL", "the target must be finite")
    metrics = {"mse", "rmse", "mae", "r2", "bias" if quantile is None else "coverage"}
    if isinstance(loss, Deviance):
        test = ">= 0" if loss.target_range.holds(0.0) else "> 0"
        actual = _checked(actual, test, f"the {loss.loss} deviance needs a target {test}")
        metrics.add("gini")
    if loss:
        metrics.add(loss.metric)
    mean = "fsum(actual) / fsum(exposure)"
    steps = _OF_REGRESSOR.format(
        constant=mean
        if quantile is None
        else f"quantile_disc(actual, {quantile * (1 - 1e-12)!r}e0)",
        ranked=_RANKED,
        loss=loss.row_loss(a, Sql("(actual / exposure)"), Sql("rate")) if loss else "0",
        loss_name=loss.metric if loss else "unused",
        gini=_GINI if "gini" in metrics else "NULL",
    )
    return (
        wanted,
        [f"{actual} AS actual", f"{rate} AS rate", f"{exposure} AS exposure"],
        steps,
        metrics,
    )


def _checked(number: str, test: str, complaint: str) -> str:
    refusal = f"error({text(complaint, DUCKDB)})"
    return f"CASE WHEN isfinite({number}) AND {number} {test} THEN {number} ELSE {refusal} END"
