from datetime import date
from decimal import Decimal
from math import inf, nan
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sqltree.matching.target import infer_task

pytestmark = pytest.mark.filterwarnings("ignore:.*taken for classes")


@pytest.mark.parametrize(
    ("values", "task"),
    [
        ([str(number) for number in range(30)], "classification"),
        ([True, None], "classification"),
        ([date(2024, 1, 1)], "classification"),
        ([*range(20), None], "classification"),
        (list(range(21)), "regression"),
        ([*map(float, range(20)), -0.0, nan, None], "classification"),
        ([0.0, 0.5], "regression"),
        ([0.0, inf], "regression"),
        ([Decimal("1.00"), Decimal("2.00")], "classification"),
        ([Decimal("1.00"), Decimal("2.01")], "regression"),
        (pa.array([0, 1], pa.float16()), "classification"),
        (pa.array(range(21)).dictionary_encode(), "regression"),
        ([0] * 100_000 + [0.5], "regression"),
    ],
)
def test_the_target_decides_in_every_kind_of_source(values, task):
    table = pa.table({"y.z": values})
    pq.write_table(table, "data.parquet")
    for data in (table, table.to_reader(), "data.parquet"):
        assert infer_task(data, "y.z") == task


def test_values_are_counted_across_files_and_partitions():
    for part in range(21):
        Path(f"parts/p={part}").mkdir(parents=True)
        pq.write_table(pa.table({"y": [part]} if part else {"x": [0]}), f"parts/p={part}/0.parquet")
    assert infer_task("parts", "y") == "classification"
    assert infer_task("parts", "p") == "regression"


def test_reading_stops_once_the_answer_is_known():
    batch = pa.record_batch({"y": [0.5]})
    batches = iter([batch] * 10)
    assert infer_task(pa.RecordBatchReader.from_batches(batch.schema, batches), "y") == "regression"
    assert len(list(batches)) == 9
