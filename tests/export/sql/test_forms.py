"""What the forms refuse, and why. Those that they accept are run in the files beside this one."""

import pyarrow as pa
import pytest
import sqlglot

from sqltree import DecisionTreeClassifier, DecisionTreeRegressor, InputError

SELECT = {"form": "select", "table": "t"}


def fit(labels=("no", "yes"), **columns):
    return DecisionTreeClassifier().fit(pa.table(columns or {"x": [1, 2]}), list(labels))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"form": "index"}, "choose from 'expression', 'select', 'view', 'table', 'macro', 'dbt'"),
        ({"form": ["view"]}, "is not known"),
        ({"form": "function", "name": "f"}, "only for dialect 'postgres'; for 'duckdb', choose"),
        ({"form": "macro", "dialect": "mariadb"}, "'select', 'view', 'table', 'dbt'"),
        ({"table": "t"}, "table does not apply to form 'expression'.*are 'select', 'view'"),
        ({"form": "macro", "name": "f", "alias": "l"}, "alias does not apply"),
        (SELECT | {"replace": True}, "replace does not apply"),
        (SELECT | {"label": "yes"}, "or with output 'probability'"),
        ({"form": "view"}, "needs a name and a table"),
        ({"form": "macro", "name": "f", "replace": "no"}, "True or False"),
        (SELECT | {"form": "view", "name": "v", "dialect": "sqlite", "replace": True}, "drop"),
        *(({"form": "select", "table": bad}, "table ") for bad in ("", "a.", '"a', [], 3, [1])),
        ({"alias": ""}, "alias takes names"),
        ({"output": ""}, "output '' is not known"),
        ({"column_names": ["x"]}, "must be a dict"),
        ({"column_names": {"X": "y"}}, "did you mean 'x'"),
        ({"column_names": {"x": None}}, "a new name for 'x'"),
        (SELECT | {"output_names": {"probability_ye": "p"}}, "did you mean 'probability_yes'"),
        (SELECT | {"output_names": {"prediction": "X"}}, "'X' and 'x' have the same name"),
        (SELECT | {"dialect": "mysql", "output_names": {"prediction": "p "}}, "cannot keep"),
        ({"form": "dbt", "name": "a", "table": "a.b.c"}, "a model's name or source.table"),
        ({"form": "dbt", "name": "a() %}"}, "only ASCII letters"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(InputError, match=message):
        fit().to_sql(**options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dialect", "longest"),
    [("postgres", "é" * 31 + "a"), ("mysql", "é" * 64), ("sqlserver", "🌳" * 64)],
)
@pytest.mark.parametrize("option", ["table", "name", "alias", "column_names", "output_names"])
def test_a_name_is_refused_just_past_the_limit(dialect, longest, option):
    def export(name):
        renames = {"column_names": {"x": name}, "output_names": {"prediction": name}}
        options = {"table": "t", "name": "v", option: renames.get(option, name)}
        return fit().to_sql(dialect=dialect, form="view", **options)

    assert longest in export(longest)
    with pytest.raises(InputError, match=f"shorter one with {option}"):
        export(longest + "a")


def test_labels_that_differ_in_case_need_names_where_the_engine_ignores_it():
    model = fit(labels=("yes", "Yes"))
    assert '"probability_Yes"' in model.to_sql(dialect="postgres", **SELECT)
    with pytest.raises(InputError, match="tell them apart with output_names"):
        model.to_sql(**SELECT)
    assert '"loud"' in model.to_sql(output_names={"probability_Yes": "loud"}, **SELECT)


@pytest.mark.parametrize("column", ["a", "A"])
def test_two_features_cannot_share_a_column(column):
    model = fit(labels="wxyz", a=[1, 1, 2, 2], b=[1, 2, 1, 2])
    with pytest.raises(InputError, match=f"'{column}' and 'a' have the same name in duckdb"):
        model.to_sql(column_names={"b": column})


def test_a_postgres_function_has_at_most_100_arguments():
    # Each node of a complete tree has a column of its own, true in its right child.
    paths = [f"{row:07b}" for row in range(128)]
    nodes = sorted({path[:depth] for path in paths for depth in range(7)})
    table = pa.table({f"x{node}": [p.startswith(node + "1") for p in paths] for node in nodes})
    model = DecisionTreeRegressor().fit(table, list(range(128)))
    with pytest.raises(InputError, match=r"uses 127 columns.*form 'view'"):
        model.to_sql(dialect="postgres", form="function", name="f")


@pytest.mark.parametrize("dialect", ["snowflake", "sqlserver"])
def test_a_view_parses_where_no_engine_is_at_hand(dialect):
    sql = fit().to_sql(dialect=dialect, form="view", name="v", table='s."t 1"', replace=True)
    view = sqlglot.parse_one(sql, {"sqlserver": "tsql"}.get(dialect, dialect))
    query = view.expression
    assert view.args["replace"]
    assert query.named_selects == ["prediction", "probability_no", "probability_yes", "*"]
    assert query.find(sqlglot.exp.Table).db == "s"


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        *(f"p{mark}" for mark in '!"$()*,./;?@[\\]^`{}~€🌳\x01'),
        "_TABLE_p",
        "_file_p",
        "_Partitions",
    ],
)
def test_a_result_name_that_bigquery_rejects(name):
    with pytest.raises(InputError, match=r"bigquery cannot keep.*give another with output_names"):
        fit().to_sql(dialect="bigquery", output_names={"prediction": name}, **SELECT)


@pytest.mark.parametrize("name", ["p &%=+:'<>#|-", "木e\u0301½\u2013\u203f", "_tables", "p_FILE_"])
def test_a_result_name_that_bigquery_keeps(name):
    sql = fit().to_sql(dialect="bigquery", output_names={"prediction": name}, **SELECT)
    assert f"AS `{name}`" in sql


def test_a_label_with_a_point_needs_a_name_in_bigquery():
    model = fit(labels=("1.5", "2"))
    with pytest.raises(InputError, match=r"'probability_1\.5'"):
        model.to_sql(dialect="bigquery", **SELECT)
    renamed = {"probability_1.5": "low"}
    assert "AS `low`" in model.to_sql(dialect="bigquery", output_names=renamed, **SELECT)


def test_a_bigquery_view_names_its_tables_dataset():
    view = {"dialect": "bigquery", "form": "view", "name": "d.v"}
    for table in ("d.t", ["p", "d", "t"], '"p.d.t"'):
        assert fit().to_sql(table=table, **view)
    for table in ("t", ["t"]):
        with pytest.raises(InputError, match=r"give table as dataset\.table"):
            fit().to_sql(table=table, **view)


def test_a_sql_server_view_is_named_without_its_database():
    view = {"dialect": "sqlserver", "form": "view", "table": "d.s.t"}
    assert "CREATE VIEW [s].[v1.2] AS" in fit().to_sql(name='s."v1.2"', **view)
    for name in ("d.s.v", ["d", "s", "v"]):
        with pytest.raises(InputError, match=r"at most schema\.view; leave the database out"):
            fit().to_sql(name=name, **view)
