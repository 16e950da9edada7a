"""The dbt macro, in a real dbt-duckdb project."""

from contextlib import chdir

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from sqltree import DecisionTreeClassifier, RandomForestRegressor
from tests.support.dbt import run_dbt

JINJA = [
    *("{{ x }}", "{{ 1 + 1 }}", "2", "{% endraw %}", "{% raw %}", "{% endmacro %}", "{#", "#}"),
    *("{{{", "-%}", "{{ '\\u007b' }}", "O'Brien\\", "a\r\nb", "a\nb", "a\u2028b", "a ", "a", "木"),
]
COLUMN = '{{ ref("x") }} {# \r\n {% endraw %}'
PROJECT = {
    "dbt_project.yml": "name: bank\nprofile: bank\nflags: {send_anonymous_usage_stats: false}",
    "profiles.yml": "bank: {target: dev, outputs: {dev: {type: duckdb, path: bank.duckdb}}}",
    "models/loans.sql": "SELECT * FROM 'loans.parquet'",
    "models/scored.sql": (
        "{{ config(materialized='table') }}\n"
        "SELECT id, {{ risk() }} AS prediction, {{ risk_leaf() }} AS leaf FROM {{ ref('loans') }} l"
    ),
    "models/selected.sql": "{{ config(materialized='table') }} {{ scored_loans() }}",
    "models/few.sql": "SELECT * FROM {{ ref('loans') }} WHERE id < 3",
    "models/other_table.sql": "{{ scored_loans(ref('few')) }}",
    "models/whole_select.sql": "{{ risk(ref('few')) }}",
    "models/with_reasons.sql": "{{ why(relation=ref('few')) }}",
}


def test_no_name_or_value_is_read_as_jinja(tmp_path):
    table = pa.table({"id": range(len(JINJA)), COLUMN: JINJA})
    model = DecisionTreeClassifier(max_depth=None, min_samples_category=1, exclude="id")
    model.fit(table, JINJA)
    forest = RandomForestRegressor(n_estimators=2, min_samples_category=1, exclude="id")
    forest.fit(table, range(len(JINJA)))
    pq.write_table(table, tmp_path / "loans.parquet")
    macros = {
        "macros/risk.sql": model.to_sql(form="dbt", name="risk"),
        "macros/leaf.sql": model.to_sql(form="dbt", name="risk_leaf", output="leaf", alias="l"),
        "macros/why.sql": forest.to_sql(form="dbt", name="why", reasons=1),
        "macros/select.sql": forest.to_sql(
            form="dbt", name="scored_loans", table="loans", output="prediction", keep="id"
        ),
    }
    for name, text in (PROJECT | macros).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())

    run_dbt("run", tmp_path)
    with duckdb.connect(tmp_path / "bank.duckdb") as connection, chdir(tmp_path):
        other = connection.sql("FROM other_table ORDER BY id").fetchall()
        whole = connection.sql("SELECT prediction FROM whole_select ORDER BY id").fetchall()
        reasons = connection.sql("SELECT contribution_1 FROM with_reasons ORDER BY id").fetchall()
        rows = connection.sql("SELECT prediction, leaf FROM scored ORDER BY id").fetchall()
        selected = connection.sql("FROM selected ORDER BY id").fetchall()
    assert selected == list(zip(forest.predict(table), range(len(JINJA)), strict=True))
    assert other == selected[:3]
    assert whole == [(label,) for label in JINJA[:3]]
    amounts = forest.contributions(table[:3], method="path")[:, 0]
    assert reasons == [(amount if amount > 0 else None,) for amount in amounts]
    assert rows == list(zip(JINJA, model.apply(table).tolist(), strict=True))


def test_a_qualified_table_is_a_source():
    model = DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    macro = model.to_sql(form="dbt", name="risk", table=["raw", "it's"])
    assert "FROM {{ relation or source('raw', 'it\\u0027s') }} AS" in macro
