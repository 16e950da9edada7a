"""Train a tree on a Parquet file of made-up loans, read it, and score with plain SQL."""

import tempfile
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import sqltree


def make_loans(rows: int, seed: int) -> pa.Table:
    """Loans as they come: some incomes are NULL, the purpose is text and the start is a date."""
    random = np.random.default_rng(seed)
    income = random.lognormal(10.8, 0.5, rows).astype(int)
    undeclared = random.random(rows) < 0.1
    purpose = random.choice(["business", "car", "holiday", "house"], rows)
    opened = np.datetime64("2020-01-01") + random.integers(0, 1461, rows)

    stretched = undeclared | (income < 40_000)
    speculative = np.isin(purpose, ["business", "holiday"])
    lax_checks = opened < np.datetime64("2021-01-01")
    risky = np.where(stretched, speculative, lax_checks)
    return pa.table(
        {
            "income": pa.array(income, mask=undeclared),
            "purpose": purpose,
            "opened": opened,
            "defaulted": random.random(rows) < np.where(risky, 0.85, 0.04),
        }
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "loans.parquet"
        pq.write_table(make_loans(20_000, seed=1), path)
        model = sqltree.DecisionTreeClassifier(max_depth=3, min_impurity_decrease=0.005)
        model.fit(path, "defaulted")

    print(model.to_text())
    case = model.to_sql()
    print(f"\nThe same tree as SQL:\n{case}")

    print("\nDuckDB scores 5,000 new loans with that expression alone:")
    connection = duckdb.connect()
    connection.register("new_loans", make_loans(5_000, seed=2))
    connection.sql(f"""
        SELECT defaulted, {case} AS predicted, count(*) AS loans
        FROM new_loans GROUP BY ALL ORDER BY ALL
    """).show()


if __name__ == "__main__":
    main()
