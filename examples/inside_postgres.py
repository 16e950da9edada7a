"""From a join in PostgreSQL to a scored table there, with no row leaving the server.

    python examples/inside_postgres.py postgresql://me@localhost/sandbox

It makes the tables example_customers, example_loans and example_scored, in place of any that have
those names. Needs the postgres extra: pip install ".[postgres]"
"""

import argparse

import psycopg

import sqltree

MAKE_TABLES = """
DROP TABLE IF EXISTS example_customers, example_loans, example_scored;
SELECT setseed(0);

CREATE TABLE example_customers AS
SELECT id AS customer_id,
       (20000 + 80000 * random())::numeric(9, 2) AS income,
       (ARRAY['north', 'south', 'east', 'west'])[1 + id % 4] AS region
FROM generate_series(1, 2000) AS id;

CREATE TABLE example_loans AS
SELECT id, customer_id, amount, DATE '2024-01-01' + id % 700 AS opened,
       random() < amount / income * CASE region WHEN 'east' THEN 1.5 ELSE 0.5 END AS defaulted
FROM (
    SELECT id, 1 + id % 2000 AS customer_id, (1000 + 40000 * random())::numeric(9, 2) AS amount
    FROM generate_series(1, 10000) AS id
) AS applied
JOIN example_customers USING (customer_id);
"""
LOANS = """
SELECT id, amount, opened, income, region, defaulted
FROM example_loans JOIN example_customers USING (customer_id)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    with psycopg.connect(parser.parse_args().url, autocommit=True) as connection:
        connection.execute(MAKE_TABLES)

        loans = sqltree.source(connection, query=LOANS)
        model = sqltree.DecisionTreeClassifier(backend="database", max_depth=4, exclude=["id"])
        held_out = sqltree.holdout(model, loans, "defaulted", time="opened")
        print(model.to_text())
        print(f"On the latest {held_out.rows:,} loans: AUC {held_out.auc:.3f}")

        scored = sqltree.source(connection, table="example_scored")
        rows = model.predict_to(loans, scored, keep=["id"], probabilities=True)
        at_risk = connection.execute("SELECT count(*) FROM example_scored WHERE prediction")
        print(f"Scored {rows:,} loans in the server. {next(at_risk)[0]:,} are expected to default.")


if __name__ == "__main__":
    main()
