"""Names, categories and labels stay text, and match exactly."""

import unicodedata

import pyarrow as pa
import pytest

from sqltree import InputError
from sqltree.model.columns import Feature, Kind
from sqltree.model.model import Target
from sqltree.model.tree import CategorySplit, ThresholdSplit
from sqltree.sql.dialects import DIALECTS
from tests.support.engines.scoring import assert_exports_agree, estimator_of
from tests.support.random_models import REGRESSION, model_of

AWKWARD = [
    *("O'Brien", "''", '"', "`", "[x]", "\\", "\\\\", "\\'", "\\n", "\\u0041", "\\x41", "\\%"),
    *("a\nb", "a\r\nb", "a\tb", "--", "a -- b", "/* a */", "#", "a;b", "a.b", "a,b", "(a)"),
    *("${x}", "$$", "$1", "{{ x }}", "{% x %}", "{x:String}", "{0}", "%s", "%", "_", "?", ":x"),
    *("select", "NULL", "true", "1", " a", "á", "ß", "木", "Жук", "قط"),
]
# Each is equal to another under some engine's default collation, or as a number.
LOOKALIKES = [
    *("", " ", "a", "A", "a ", "a  ", "a\xa0", "a\u0301", "a\u200b", "\uff41", "s", "ss", "null"),
    *("01", "1.0", "жук", "\U0001f600", "\U0001f601", "\ufffd", "\x1a", "\x7f"),
    *("\x1b[2J", "\a1", "\x9b0m", "\x85'\\", "\b\v\f"),
]
TEXTS = sorted(AWKWARD + LOOKALIKES)
CATEGORY = Feature("x", Kind.STRING, categorical=True)


def chain(features, splits, target=REGRESSION):
    """Each split peels off a leaf, with a result of its own."""
    count = len(splits) + 1
    if target.classes:
        leaves = [tuple(float(n == leaf) for n in range(count)) for leaf in range(count)]
    else:
        leaves = [(float(leaf),) for leaf in range(count)]
    preorder = [item for pair in zip(splits, leaves, strict=False) for item in pair] + leaves[-1:]
    return estimator_of(model_of(features, preorder, target))


def one_leaf_each(categories):
    return chain([CATEGORY], [CategorySplit(0, (each,), True, False) for each in categories])


def test_each_category_matches_only_itself(engine):
    table = pa.table({"x": [*TEXTS, "unseen", None]})
    halves = [CategorySplit(0, tuple(TEXTS[n::2]), bool(n), bool(n)) for n in range(2)]
    estimators = [one_leaf_each(TEXTS), *(chain([CATEGORY], [split]) for split in halves)]
    assert_exports_agree(engine, estimators, table)


def test_each_label_comes_back_unchanged(engine):
    splits = [ThresholdSplit(0, row, False) for row in range(len(TEXTS) - 1)]
    estimator = chain([Feature("x", Kind.INTEGER)], splits, Target("y", Kind.STRING, tuple(TEXTS)))
    sql = estimator.to_sql(dialect=engine.dialect)
    assert engine.select([sql], pa.table({"x": range(len(TEXTS))}))[1] == [TEXTS]


def test_each_name_means_its_own_column(engine):
    names = [*AWKWARD, "Mixed Case"]
    if engine.dialect != "mysql":  # whose names cannot end in a space, or leave the basic plane
        names += ["trailing ", "\U0001f600"]
    if engine.dialect == "bigquery":  # which keeps a leading $ for its own names
        names = [name for name in names if not name.startswith("$")]
    features = [Feature(name, Kind.INTEGER) for name in names]
    splits = [ThresholdSplit(index, 0, False) for index in range(len(names))]
    table = pa.table({name: [int(name != row) for row in [*names, None]] for name in names})
    assert_exports_agree(engine, [chain(features, splits)], table)


def controls_in(sql):
    return {each for each in sql if unicodedata.category(each) == "Cc"} - {"\n"}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_no_control_character_of_a_value_is_left_raw(dialect):
    splits = [CategorySplit(0, (each,), True, False) for each in TEXTS[1:]]
    estimator = chain([CATEGORY], splits, Target("y", Kind.STRING, tuple(TEXTS)))
    assert not controls_in(estimator.to_sql(dialect=dialect))


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("control", ["\x1b", "\a", "\r", "\x9b"])
def test_a_control_character_in_a_name_is_escaped_or_refused(dialect, control):
    name, split = f"a{control}b", ThresholdSplit(0, 0, False)
    in_column = chain([Feature(name, Kind.INTEGER)], [split])
    in_label = chain([Feature("x", Kind.INTEGER)], [split], Target("y", Kind.STRING, (name, "c")))
    for estimator, renamed in [
        (in_column, {"column_names": {name: "x"}}),
        (in_label, {"output_names": {f"probability_{name}": "p"}}),
    ]:
        options = {"dialect": dialect, "form": "select", "table": "t"}
        assert not controls_in(estimator.to_sql(**options, **renamed))
        try:
            assert not controls_in(estimator.to_sql(**options))
        except InputError as refusal:
            assert next(iter(renamed)) in str(refusal) and not controls_in(str(refusal))


@pytest.mark.parametrize("dialect", ["postgres", "clickhouse", "spark", "bigquery"])
def test_an_escaped_name_means_its_own_column(connect, dialect):
    name = "a\x1b\\\"'\x9b"
    estimator = chain([Feature(name, Kind.INTEGER)], [ThresholdSplit(0, 0, False)])
    engine = connect(dialect)
    engine.load("escaped", pa.table({name: [0, 1]}))
    rows = engine.run(estimator.to_sql(dialect=dialect, form="select", table="escaped"))
    assert sorted(rows) == [(0.0, 0), (1.0, 1)]


@pytest.mark.parametrize("members", [["b", "O'Brien", "a", "\\", "2", "1"], ["B", "unseen"]])
def test_an_enum_matches_by_value_and_may_lack_the_models_categories(engine, members):
    categories = sorted(["1", "2", "A", "O'Brien", "\\", "a", "absent", "b"])
    listed = chain([CATEGORY], [CategorySplit(0, tuple(categories[1:]), True, True)])
    table = pa.table({"x": pa.array([*members, None]).dictionary_encode()})
    assert_exports_agree(engine, [one_leaf_each(categories), listed], table)
