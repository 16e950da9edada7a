"""The statements of a fit, of folds and of evaluation take all special syntax from the dialect."""

import re
from contextlib import closing
from dataclasses import fields, replace

import numpy as np
import pyarrow as pa
import pytest

import sqltree
from sqltree.model.format import dumps
from sqltree.sql.dialects import DIALECTS, DUCKDB
from sqltree.sql.dialects.training_syntax import TrainingSyntax
from tests.support.guest_engine import PLAIN_STRATEGIES, GuestEngine

pytestmark = pytest.mark.filterwarnings("ignore::sqltree.errors.SqltreeWarning")


def rows(count=300):
    random = np.random.default_rng(0)
    x = random.normal(size=count)
    shop = random.integers(0, 20, count)
    amount = np.exp(x / 2 + shop % 3 / 2 + random.normal(size=count) / 2)
    return pa.table(
        {
            "x": x,
            "gaps": pa.array(x.round(1), mask=random.random(count) < 0.2),
            "age": random.integers(18, 60, count),
            "shop": [f"{'éZa'[number % 3]}{number}" for number in shop],
            "weight": random.random(count) + 0.1,
            "amount": amount,
            "is_high": (amount > 1.5).astype(int),
            "band": np.digitize(amount, [1, 2]),
        }
    )


ROWS = rows()
SHARED = {"features": ["x", "gaps", "age", "shop"], "backend": "duckdb"}
ENSEMBLE = SHARED | {"n_estimators": 2, "max_depth": 2, "max_bins": 16}


def fit(estimator, target, weight=None):
    return dumps(estimator.fit(ROWS, target, weight).model_), {}


def hold_out(estimator, target, **options):
    evaluation = sqltree.holdout(estimator, ROWS, target, **options)
    metrics = {k: v for k, v in evaluation.to_dict().items() if isinstance(v, int | float)}
    assert len(metrics) > 3
    return dumps(estimator.model_), metrics


JOBS = {
    "deep tree": lambda: fit(
        sqltree.DecisionTreeClassifier(max_depth=7, max_bins=16, **SHARED), "is_high"
    ),
    "exact tree": lambda: fit(
        sqltree.DecisionTreeRegressor(max_depth=3, pair_features=[["x", "-", "age"]], **SHARED),
        "amount",
    ),
    "weighted forest": lambda: fit(
        sqltree.RandomForestClassifier(oob_score=True, **ENSEMBLE), "band", "weight"
    ),
    "quantile boosting": lambda: fit(
        sqltree.GradientBoostingRegressor(loss="quantile", **ENSEMBLE), "amount", "weight"
    ),
    "constrained boosting": lambda: hold_out(
        sqltree.GradientBoostingClassifier(monotonic_cst={"x": 1}, subsample=0.8, **ENSEMBLE),
        "is_high",
    ),
    "strata": lambda: hold_out(
        sqltree.DecisionTreeClassifier(max_depth=2, **SHARED), "band", stratify=True
    ),
    "groups": lambda: hold_out(
        sqltree.DecisionTreeRegressor(max_depth=1, **SHARED), "amount", groups="shop"
    ),
}


def run_as_on_duckdb(job, engine, monkeypatch):
    """Run a job on the engine, with the statements of a large table, and check its results."""
    expected_model, expected_metrics = JOBS[job]()
    monkeypatch.setattr("sqltree.sql.training.routing._MIN_ROWS_FOR_BITMASKS", 0)
    engine.stand_in_for_duckdb(monkeypatch)
    with closing(engine):
        model, metrics = JOBS[job]()
    assert engine.session.statements
    assert model == expected_model
    assert metrics == pytest.approx(expected_metrics, rel=1e-9)


# On another engine

POSTGRES = replace(
    DIALECTS["postgres"],
    training=TrainingSyntax(
        one_if="CAST(CAST({condition} AS INTEGER) AS {type})",
        bit_count="bit_count(CAST({} AS BIT(64)))",
        flags_type="TEXT",
        flag_is_set="substr({flags}, {position} + 1, 1) = '1'",
        hex="upper(encode(convert_to({}, 'UTF8'), 'hex'))",
        materialized="MATERIALIZED ",
    ),
)


@pytest.mark.slow
@pytest.mark.parametrize("job", JOBS)
def test_postgres_needs_only_a_dialect_and_an_adapter(job, connect, monkeypatch):
    run_as_on_duckdb(job, GuestEngine(connect("postgres"), POSTGRES), monkeypatch)


# With DuckDB's own spellings between marks

OPEN, CLOSE = "/*<*/", "/*>*/"

COMMON_WORDS = """
    WITH, AS, SELECT DISTINCT, SELECT, FROM, WHERE, GROUP BY, ORDER BY, DESC, NULLS LAST, LIMIT,
    UNION ALL, CROSS JOIN, LEFT JOIN, JOIN, USING, ON, CASE, WHEN, THEN, ELSE, END, CAST, AND, OR,
    IS NOT DISTINCT FROM, NOT, IN, IS, BETWEEN, NULL, TRUE, FALSE, FILTER, OVER, PARTITION BY,
    ROWS UNBOUNDED PRECEDING"""
COMMON_FUNCTIONS = """
    abs array_agg coalesce count lead length ln max min nullif power row_number sqrt sum
    translate"""
COMMON_OPERATORS = "+ - * / % = <> < <= > >= ||"


def marked(spelling):
    """Put marks around all of a template but its fields. Numbers and flags stay as they are."""
    if isinstance(spelling, tuple):
        return tuple(map(marked, spelling))
    if isinstance(spelling, dict):
        return {key: marked(value) for key, value in spelling.items()}
    if not isinstance(spelling, str) or not spelling:
        return spelling
    return OPEN + re.sub(r"\{\w*\}", rf"{CLOSE}\g<0>{OPEN}", spelling) + CLOSE


def with_marks(record, *names):
    names = names or [field.name for field in fields(record)]
    return replace(record, **{name: marked(getattr(record, name)) for name in names})


MARKED = replace(
    with_marks(DUCKDB, "type_names", "nan", "infinities", "operands"),
    ensembles=with_marks(DUCKDB.ensembles, "exp", "greatest"),
    training=with_marks(DUCKDB.training),
)


def find_special_syntax(sql):
    """The words, functions and operators outside the marks that not every engine has."""
    rest = re.sub(f"{re.escape(OPEN)}.*?{re.escape(CLOSE)}", ",", sql, flags=re.DOTALL)
    rest = re.sub(r"'[^']*'|\b\d[\d.]*(e-?\d+)?\b", "0", rest)
    words = "|".join(word.strip() for word in COMMON_WORDS.split(","))
    rest = re.sub(rf"\b({words})\b", ",", rest)
    found = set(re.findall(r"\w*[A-Z]\w*", rest))
    found |= set(re.findall(r"(\w+)\(", rest)) - set(COMMON_FUNCTIONS.split())
    found |= set(re.findall(r"[^\w\s,.()]+", rest)) - set(COMMON_OPERATORS.split())
    return found | set(re.findall(r"[\w)] +([a-z]\w*)", rest))  # an operator that is a word


def find_unnamed_subqueries(sql):
    sql, starts, found = sql.replace(OPEN, "").replace(CLOSE, ""), [], []
    for bracket in re.finditer(r"(FROM |JOIN )?\(|\)( AS )?", sql):
        if "(" in bracket[0]:
            starts.append(bracket)
            continue
        start = starts.pop()
        if start[1] and not bracket[2]:
            found.append(sql[start.start() : bracket.end()])
    return found


@pytest.mark.parametrize(
    ("sql", "special"),
    [
        ("SELECT CAST(x AS DOUBLE) FROM t SEMI JOIN u USING (k)", {"DOUBLE", "SEMI"}),
        (
            "SELECT bit_count(x & 1), x >> 2, [1], x div 2",
            {"bit_count", "&", ">>", "[", "]", "div"},
        ),
        ("SELECT * EXCEPT (x) FROM t GROUP BY ALL QUALIFY 1", {"EXCEPT", "ALL", "QUALIFY"}),
        (f"SELECT {marked('hex({})').format('x::y')} FROM t", {"::"}),
    ],
)
def test_the_check_finds_special_syntax(sql, special):
    assert find_special_syntax(sql) == special


def test_the_check_finds_a_subquery_with_no_name():
    sql = "SELECT 1 FROM (SELECT (1) FROM (SELECT 2)) AS named"
    assert find_unnamed_subqueries(sql) == ["FROM (SELECT 2)"]


@pytest.mark.slow
@pytest.mark.parametrize("job", JOBS)
def test_no_special_syntax_bypasses_the_dialect(job, connect, monkeypatch):
    strategies = replace(PLAIN_STRATEGIES, sorted_streams=1)
    engine = GuestEngine(connect("duckdb"), MARKED, strategies, joins_at_once=3)
    run_as_on_duckdb(job, engine, monkeypatch)
    for sql in engine.session.statements:
        assert find_special_syntax(sql) == set(), sql
        assert find_unnamed_subqueries(sql) == []
