"""Both sides of each number at which a fit changes its method, as docs/architecture.md lists."""

import ast
import logging
import pkgutil
import re
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sqltree
from sqltree.model.format import dumps

pytestmark = pytest.mark.filterwarnings("ignore::sqltree.errors.SqltreeWarning")

ARCHITECTURE = Path(__file__).parents[1] / "docs" / "architecture.md"
PACKAGE = Path(sqltree.__file__).parent
TREE = sqltree.DecisionTreeRegressor
FOREST = sqltree.RandomForestRegressor
BOOSTING = sqltree.GradientBoostingRegressor
DUCKDB = "engines.duckdb.database"


def floats(rows, columns=1, distinct=None):
    random = np.random.default_rng(0)
    values = random.normal(size=(columns, rows))
    if distinct:
        values = random.integers(0, distinct, (columns, rows)) / 7
    features = {f"x{index}": column for index, column in enumerate(values)}
    return pa.table({**features, "y": values.sum(axis=0) + random.normal(size=rows)})


def categories(count):
    random = np.random.default_rng(0)
    codes = np.arange(count * 12) % count
    y = random.normal(size=count)[codes] + random.normal(size=len(codes))
    return pa.table({"kind": codes.astype(str), "y": y})


def fit(kind, data, weight=None, **parameters):
    defaults = {"max_depth": 1} if kind is TREE else {"max_depth": 1, "n_estimators": 2}
    return dumps(kind(**defaults | parameters).fit(data, "y", weight).model_)


# Numbers that shape the model. Each function fits a table of the given size.


def by_rows_of_a_tree(rows, backend):
    return fit(TREE, floats(rows), backend=backend)


def by_rows_of_boosting(rows, backend):
    return fit(BOOSTING, floats(rows, 8), max_depth=3, backend=backend)


def by_values_for_each_bin(values, backend):
    with mock.patch("sqltree.training.binning.sampling.MAX_ROWS_COUNTED", 0):
        table = floats(210_000, 2, distinct=values * 64)
        noise = floats(len(table))["x0"]  # or equal rows would spoil the sample
        return fit(
            TREE, table.set_column(1, "x1", noise), max_bins=64, max_depth=3, backend=backend
        )


def by_categories(count, backend):
    return fit(TREE, categories(count), max_depth=3, backend=backend)


def by_rare_categories(count, backend):
    table = pa.concat_tables([categories(count)[:count], categories(20)])
    return fit(FOREST, table, min_samples_category=10, backend=backend)


def by_weighted_rows(rows, backend):
    table = floats(rows).append_column("w", pa.array(np.arange(rows) % 50 + 1))
    return fit(BOOSTING, table, "w", max_depth=8, backend=backend)


def by_rows_boosted_in_full(rows, backend):
    return fit(BOOSTING, floats(rows), backend=backend)


RULES = {
    "parameters.settings._MAX_ROWS_BOOSTED_IN_FULL": (by_rows_boosted_in_full, +1),
    "training.preparation._MAX_ROWS_SEARCHED_EXACTLY": (by_rows_of_a_tree, +1),
    "parameters.settings._MAX_ROWS_WITH_DRAWN_FEATURES": (by_rows_of_boosting, +1),
    "training.binning.sampling.MAX_ROWS_COUNTED": (by_rows_of_a_tree, +1),
    "training.binning.sampling._MIN_VALUES_PER_BIN": (by_values_for_each_bin, -1),
    "training.binning.categories._FEW_CATEGORIES": (by_categories, +1),
    "training.binning.categories._ONE_BYTE": (by_rare_categories, +1),
    "training.ensemble.aggregates._SMALL_TABLE": (by_weighted_rows, -1),
}
"""With each, the step from the constant's value to the nearest size on its other side."""


@pytest.mark.slow
@pytest.mark.parametrize("constant", RULES)
def test_the_model_changes_at_the_number_and_alike_on_each_backend(constant, monkeypatch):
    fit_of_size, step = RULES[constant]
    at, past = value_of(constant), value_of(constant) + step
    models = {size: fit_of_size(size, "duckdb") for size in (at, past)}
    for backend in ("native", "polars"):
        assert {size: fit_of_size(size, backend) for size in models} == models
    monkeypatch.setattr(f"sqltree.{constant}", past)
    assert fit_of_size(at, "duckdb") == models[at]
    assert fit_of_size(past, "duckdb") != models[past]


# Numbers that only divide the work


def mixed(_=None):
    """Floats with missing values, a heavy tail, a declared category and many strings."""
    random, table = np.random.default_rng(1), floats(600, 2)
    added = {
        "gaps": np.where(random.random(600) < 0.2, np.nan, table["y"].to_numpy().round()),
        "tails": random.standard_cauchy(600) ** 3,
        "shop": random.integers(0, 5, 600),
        "name": random.integers(0, 40, 600).astype(str),
    }
    return pa.table({**added, **dict(zip(table.column_names, table.columns, strict=True))})


def as_stream(_):
    return mixed().to_reader(100)


def as_query(folder):
    pq.write_table(pa.table({"shop": [0, 1, 2]}), shops := folder / "shops.parquet")
    rows = f"FROM '{as_file(folder)}' JOIN '{shops}' USING (shop) WHERE x0 > -1"
    return sqltree.source(query=rows)


def as_file(folder):
    pq.write_table(mixed(), path := folder / "rows.parquet", row_group_size=250)
    return path


@dataclass
class Switch:
    """A fit of a small table, and a value of the constant that puts it on the other side."""

    value: float
    backend: str = "duckdb"
    witness: str | None = None
    """A function that is called more or less often on the other side.

    Without one, the SQL differs.
    """
    kind: type = FOREST
    parameters: dict = field(default_factory=dict)
    given: dict = field(default_factory=dict)
    """Other constants' values, on both sides."""
    data: object = mixed

    def run(self, folder, caplog):
        """The model, and a measure of the work that made it."""
        parameters = {"max_depth": 3, "threads": 2, "categorical_features": ["shop"]}
        parameters |= self.parameters | {"backend": self.backend}
        if self.witness:
            name = f"sqltree.{self.witness}"
            with mock.patch(name, autospec=True, side_effect=pkgutil.resolve_name(name)) as spy:
                model = fit(self.kind, self.data(folder), **parameters)
            return model, spy.call_count
        caplog.clear()
        with caplog.at_level(logging.DEBUG, logger="sqltree.sql"):
            return fit(self.kind, self.data(folder), **parameters), sum(map(len, caplog.messages))


MANY_ROWS = {f"{DUCKDB}._MAX_ROWS_UNNESTED": 0}
BITMASKS = {"sql.training.routing._MIN_ROWS_FOR_BITMASKS": 0}
DEEP = {"max_depth": 7, "max_bins": 32, "features": ["x0", "x1"], "categorical_features": None}
NATIVE_SEARCH = "engines.native.search.NativeSearch"
BLOCKS = "engines.native.table.write_column"
IN_DUCKDB = "engines.native.preparer.NativePreparer._duckdb"
POLARS_SEARCH = "engines.polars.staged_rows.PolarsStagedRows.find_candidates"

SWITCHES = {
    "sources.spooling.MEMORY_BYTES": Switch(100, witness="sources.spooling._write", data=as_stream),
    "training.binning.codings._MAX_CODES_OF_SMALL_TABLE": Switch(
        0, parameters={"memory_limit": "200MB"}
    ),
    "training.binning.edge_lookup._MAX_SLOTS_PER_BIN": Switch(2),
    "training.ensemble.quantiles._MAX_SLICES": Switch(
        16, kind=BOOSTING, parameters={"loss": "absolute_error"}
    ),
    "training.tree.builder._ROWS_IN_A_PASS": Switch(1, parameters={"n_estimators": 3}),
    "training.tree.builder._MAX_TREES_IN_UPDATE": Switch(1, parameters={"oob_score": True}),
    "training.tree.builder._MAX_NODES_IN_UPDATE": Switch(1, parameters={"oob_score": True}),
    "sql.training.routing._MAX_JOINS": Switch(
        0, kind=TREE, parameters=DEEP, given={f"{DUCKDB}._CASE_DEPTH": 1}
    ),
    "sql.training.routing._MIN_ROWS_FOR_BITMASKS": Switch(0, kind=TREE, parameters=DEEP),
    "sql.training.bitmask_routing._MAX_GROUPS": Switch(
        0, kind=TREE, parameters=DEEP, given=BITMASKS
    ),
    "sql.training.bitmask_routing.CODES": Switch(8, kind=TREE, parameters=DEEP, given=BITMASKS),
    "sql.training.histograms._MIN_NODES_TO_SORT": Switch(1, "spark", kind=TREE),
    "engines.sql.search._CELLS_PER_STREAM": Switch(100, kind=TREE),
    "engines.duckdb.queries._MAX_BUILT_ROWS": Switch(0, data=as_query),
    "engines.duckdb.queries._MIN_KEPT_SHARE": Switch(0.9, data=as_query),
    f"{DUCKDB}._MAX_COPIED_VALUES": Switch(0, data=as_file),
    f"{DUCKDB}._MAX_ROWS_UNNESTED": Switch(599, kind=TREE),
    f"{DUCKDB}._MAX_COLUMNS_UNNESTED": Switch(1, parameters=DEEP),
    f"{DUCKDB}._MAX_JOINS": Switch(5),
    f"{DUCKDB}._MAX_AGGREGATES": Switch(5, given=MANY_ROWS),
    f"{DUCKDB}._MAX_SURVEYS": Switch(3),
    f"{DUCKDB}._MIN_ROWS_PER_SURVEY": Switch(
        600, given={f"{DUCKDB}._MAX_COPIED_VALUES": 0, f"{DUCKDB}._ROWS_PER_OPENED_COLUMN": 1}
    ),
    f"{DUCKDB}._BYTES_PER_HASH_TABLE": Switch(10**18),
    f"{DUCKDB}._MAX_HISTOGRAM_BYTES": Switch(1),
    f"{DUCKDB}._SLOT_BITS": Switch(1),
    f"{DUCKDB}._MAX_STREAMS": Switch(1, given={"engines.sql.search._CELLS_PER_STREAM": 100}),
    f"{DUCKDB}._MAX_INLINE_VALUES": Switch(0),
    f"{DUCKDB}._CASE_DEPTH": Switch(1, kind=TREE),
    f"{DUCKDB}._SPLITS_PER_LOOKUP": Switch(1_000, kind=TREE, parameters=DEEP, given=BITMASKS),
    "engines.native.budgets.MAX_BLOCK_ROWS": Switch(599, "native", BLOCKS),
    "engines.native.budgets._MIN_BLOCK_ROWS": Switch(300, "native", BLOCKS),
    "engines.native.budgets._MAX_HISTOGRAM_BYTES": Switch(
        1_000, "native", f"{NATIVE_SEARCH}.candidates"
    ),
    "engines.native.budgets._MAX_SCRATCH_BYTES": Switch(400, "native", IN_DUCKDB),
    "engines.native.budgets._BYTES_PER_OPEN_COLUMN": Switch(
        10**18, "native", IN_DUCKDB, given={"engines.native.budgets._BYTES_PER_VALUE": 10**18}
    ),
    "engines.native.keys._ROWS_WORTH_A_READER": Switch(
        100, "native", "sources.source.parquet_batches", data=as_file
    ),
    "engines.native.preparer._MAX_SURVEYED": Switch(
        1, "native", "engines.native.keys.KeyReader.share"
    ),
    "engines.native.histograms._MAX_DRAWN_SHARE": Switch(
        1, "native", "engines.native.histograms.np.subtract", parameters={"max_features": 0.5}
    ),
    "engines.native.search._CELLS_WORTH_A_THREAD": Switch(1, "native", f"{NATIVE_SEARCH}.prepare"),
    "engines.polars.histograms._MIN_ROWS_COUNTED_APART": Switch(
        0, "polars", "engines.polars.histograms.PolarsHistograms._count_unpivoted"
    ),
    "engines.polars.preparer._MAX_STAGED_AT_ONCE": Switch(
        5, "polars", "engines.polars.preparer.PolarsPreparer._select_codes"
    ),
    "engines.polars.staged_rows._MAX_AGGREGATES": Switch(5, "polars", POLARS_SEARCH),
    "engines.polars.staged_rows._MAX_HISTOGRAM_BYTES": Switch(1, "polars", POLARS_SEARCH),
    "engines.polars.staged_table._MAX_CHUNK_BYTES": Switch(
        10_000, "polars", "engines.polars.session.PolarsSession.sink"
    ),
    "engines.spark.database._MIN_ROWS_PER_SCAN": Switch(0, "spark", kind=TREE, data=as_file),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("constant", "runs_on"), [(constant, switch.backend) for constant, switch in SWITCHES.items()]
)
def test_the_work_changes_and_the_model_does_not(
    constant, runs_on, request, monkeypatch, tmp_path, caplog
):
    if runs_on == "spark":
        request.getfixturevalue("spark")
    if "STREAM" in constant and duckdb.__version__.startswith("1."):
        pytest.skip("DuckDB 1.x takes no sorted streams")
    switch = SWITCHES[constant]
    for name, value in switch.given.items():
        monkeypatch.setattr(f"sqltree.{name}", value)
    model, work = switch.run(tmp_path, caplog)
    monkeypatch.setattr(f"sqltree.{constant}", switch.value)
    other_model, other_work = switch.run(tmp_path, caplog)
    assert other_work != work
    assert other_model == model


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rows", "columns"), [(255, 2), (256, 4), (257, 5), (65_535, 1), (65_536, 1)]
)
def test_the_widths_of_codes(rows, columns):
    """Each row has a value of its own, and so a code."""
    table, parameters = floats(rows, columns), {"max_bins": None, "max_depth": 2}
    backends = ("duckdb", "native", "polars")
    assert len({fit(FOREST, table, backend=name, **parameters) for name in backends}) == 1


# The list, the code and these tests agree

NOT_SWITCHES = {
    "limits, past which a call is refused": """
        engines.resources.MAX_MEMORY engines.resources.MAX_THREADS engines.resources.MIN_MEMORY
        engines.spark.keys._MAX_DIGITS engines.spark.launch._MIN_MEMORY training.keys._FIRST_DAY
        training.preparation._MAX_MAGNITUDE engines.folds.MIN_ROWS""",
    "bounds on arithmetic": """
        sql.training.bitmask_routing.BITS training.draws.PRIME
        training.binning.grid._TOO_LARGE_TO_ROUND training.objectives.base._ALWAYS_SAFE_STEP
        training.objectives.log_loss._MIN_HESSIAN training.statistics._BITS_OF_SPREAD
        training.statistics._BITS_OF_TYPICAL_GAP training.weighting._MAX_BITS
        training.binning.sampling._HUGE training.objectives.squared_error._BITS_OF_SPREAD
        training.objectives.squared_error._MAX_EXPONENT training.draws._FACTOR_BITS
        training.objectives.log_loss._MIN_BITS training.objectives.log_loss._MAX_BITS
        training.objectives.log_loss._BITS_OF_RAREST""",
    "strides and indices of compiled loops": """
        engines.native.interpreter.VECTOR engines.native.survey._PARTS_AT_ONCE
        engines.native.table._SLAB_BYTES""",
    "terms of a listed switch": """
        training.binning.sampling.SAMPLE_ROWS training.ensemble.quantiles._MIN_SLICES
        training.ensemble.quantiles._SLICES_IN_A_PASS training.tree.builder._MIN_TREES
        engines.native.budgets._BYTES_PER_VALUE engines.native.numbering._COPIES_IN_A_SORT
        engines.native.numbering._BYTES_PER_HASH engines.spark.database._FETCHES_IN_MEMORY""",
    "rules of boosting's defaults, which test_auto.py tests": """
        training.ensemble.signal._RATE_FACTOR training.ensemble.signal._LOWEST_RATE
        training.ensemble.signal._HIGHEST_RATE
        training.ensemble.signal._HIGHEST_RATE_OF_FEW_ROUNDS""",
    "rules of the profile, which test_profile.py tests": "training.profile._BANDS",
    "rules of warnings": """
        training.leak_checks._ALMOST_ALL training.leak_checks._MAX_MEAN_GAP
        training.leak_checks._MIN_ROWS""",
    "sizes in scoring": """
        engines.duckdb.engine._BYTES_PER_WRITER engines.native.explainers._BLOCK_CELLS
        engines.native.explainers._MAX_BLOCK_ROWS engines.native.explainers._MIN_BLOCK_ROWS
        engines.native.predictor._BLOCK_CELLS engines.native.predictor._MAX_BLOCK_ROWS
        engines.native.shapley._ROWS_AT_ONCE engines.native.traversal._ROWS_AT_ONCE""",
}


def value_of(constant):
    return pkgutil.resolve_name(f"sqltree.{constant}")


def documented():
    rows = re.findall(r"^\| `([\w.]+)` \| ([\d,.]+) \|", ARCHITECTURE.read_text(), re.MULTILINE)
    return {constant: float(value.replace(",", "")) for constant, value in rows}


def bounds_in(path):
    """The module's own numeric constants that it compares with something, or passes to `min`."""
    module = ast.parse(path.read_text(encoding="utf-8"))
    numbers = {
        target.id
        for line in module.body
        if isinstance(line, ast.Assign)
        and re.fullmatch(r"[\d(][\de.,*/+() -]*", ast.unparse(line.value))
        for target in ast.walk(line)
        if isinstance(target, ast.Name)
    }
    for node in ast.walk(module):
        is_ordering = isinstance(node, ast.Compare) and re.search("[<>]", ast.unparse(node))
        if is_ordering or (isinstance(node, ast.Call) and ast.unparse(node.func) == "min"):
            yield from numbers & {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


def test_the_documented_numbers_are_those_of_the_code_and_of_these_tests():
    pytest.importorskip("pyspark", reason="Spark's constants need the extra `engines`")
    tested = {constant: round(value_of(constant), 2) for constant in (*RULES, *SWITCHES)}
    assert documented() == tested


def test_every_bound_in_the_code_of_a_fit_is_listed():
    found = {
        ".".join([*path.relative_to(PACKAGE).with_suffix("").parts, name])
        for folder in ("training", "sql/training", "engines")
        for path in (PACKAGE / folder).rglob("*.py")
        for name in bounds_in(path)
    }
    assert found - documented().keys() == set(" ".join(NOT_SWITCHES.values()).split())
