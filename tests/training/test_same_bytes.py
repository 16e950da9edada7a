"""One table gives one model file, however the table is stored and the engine is set."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.fitting import fit, root_of

ROWS = 4_000


def make_table(rows):
    rng = np.random.default_rng(3)

    def with_nulls(values, kind=None):
        return pa.array(values, kind, mask=rng.random(rows) < 0.1)

    count, amount = rng.integers(-300, 300, rows), rng.lognormal(0, 3, rows)
    seconds, shop = rng.integers(1.6e9, 1.7e9, rows), rng.zipf(1.3, rows) % 400
    ratio = np.where(rng.random(rows) < 0.05, np.nan, rng.normal(size=rows)).astype(np.float32)
    signal = (count > 0) + (amount > 1.0) * 1.0 + (seconds > 1.65e9) + shop % 2 + (ratio > 0)
    signal += rng.normal(size=rows) / 3
    return pa.table(
        {
            "count": with_nulls(count),
            "amount": with_nulls(amount),
            "ratio": with_nulls(ratio.astype(np.float64)),
            "at": with_nulls(seconds * 10**6, pa.timestamp("us")),
            "shop": with_nulls(np.char.add("s", shop.astype(str))),
            "price": signal * 0.1,
            "grade": np.array(["low", "mid", "high"])[np.digitize(signal, [2, 3])],
            "w": rng.random(rows) + 0.01,
        }
    )


TABLE = make_table(ROWS)


def shuffled(table):
    return table.take(np.random.default_rng(0).permutation(len(table)))


def recast(**types):
    schema = pa.schema(field.with_type(types.get(field.name, field.type)) for field in TABLE.schema)
    return TABLE.cast(schema)


@pytest.fixture(
    scope="module",
    params=[
        ("squared_error", None),
        ("squared_error", 32),
        ("entropy", None),
        ("gini", 32),
    ],
    ids=str,
)
def model_bytes(request, backend, tmp_path_factory):
    criterion, max_bins = request.param
    target, other = ("price", "grade") if criterion == "squared_error" else ("grade", "price")
    parameters = {"max_depth": 5, "max_bins": max_bins, "exclude": [other]}
    path = tmp_path_factory.mktemp("models") / "model.json"

    def model_bytes(data, **resources):
        estimator = fit(backend, criterion, data, target, "w", **parameters, **resources)
        assert len(estimator.model_.used_features) == 5
        estimator.save(path)
        return path.read_bytes()

    return model_bytes


@pytest.fixture(scope="module")
def expected(model_bytes):
    return model_bytes(TABLE)


@pytest.mark.slow
def test_rows_shuffled_into_50_files(model_bytes, expected, tmp_path):
    for number, batch in enumerate(shuffled(TABLE).to_batches(ROWS // 50)):
        pq.write_table(pa.table(batch), tmp_path / f"{number}.parquet", row_group_size=30)
    assert model_bytes(tmp_path, threads=4) == expected


@pytest.mark.slow
def test_one_thread_and_little_memory(model_bytes, expected, tmp_path):
    pq.write_table(TABLE, path := tmp_path / "table.parquet")
    assert model_bytes(path, threads=1, memory_limit="100MB") == expected


def test_narrow_types_and_a_dictionary(model_bytes, expected):
    words = pa.dictionary(pa.int32(), pa.string())
    types = {"count": pa.int16(), "ratio": pa.float32(), "at": pa.timestamp("s")}
    assert model_bytes(shuffled(recast(**types, shop=words, grade=words))) == expected


@pytest.mark.slow
def test_wide_types(model_bytes, expected):
    types = {"count": pa.decimal128(38, 0), "at": pa.timestamp("ns"), "shop": pa.large_string()}
    assert model_bytes(recast(**types)) == expected


@pytest.mark.slow
def test_rows_of_zero_weight_leave_no_trace(model_bytes, expected):
    strays = {"count": 10**12, "amount": -1e30, "shop": "new", "price": 1e15, "grade": "x", "w": 0}
    table = pa.concat_tables([TABLE, pa.Table.from_pylist([strays] * 500, TABLE.schema)])
    assert model_bytes(table) == expected


@pytest.mark.slow
def test_data_four_times_the_memory_limit(backend, tmp_path):
    if backend == "clickhouse":
        pytest.xfail("its buffers alone need more than this limit")
    rng = np.random.default_rng(0)
    columns = {f"x{index}": rng.normal(size=100_000) for index in range(15)}
    block = pa.table({**columns, "y": columns["x0"] * columns["x1"] + columns["x2"]})
    pq.write_table(block, path := tmp_path / "block.parquet", row_group_size=20_000)
    paths = [tmp_path / f"{copy}.parquet" for copy in range(21)]
    for copy in paths:
        copy.hardlink_to(path)
    assert len(paths) * block.nbytes > 4 * 64e6
    tight = fit(backend, "squared_error", paths, max_depth=2, memory_limit="64MB")
    assert root_of(tight).rows == 2_100_000
    assert tight.model_ == fit(backend, "squared_error", paths, max_depth=2).model_
