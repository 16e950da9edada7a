#!/bin/sh
# A model's whole life, in SQL and shell alone. It needs the command `sqltree`, and keeps nothing.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

sqltree sql bank.duckdb -f "$here/loans.sql"

echo "== Train. A version is deployed only if it is good, and no worse than the one in use."
sqltree sql bank.duckdb <<'SQL'
CREATE TEMP MACRO train(settings) AS sqltree_fit('risk', 'loans', 'defaulted', struct_concat(
  settings, {holdout: 0.2, groups: 'id', require: ['auc>=0.7', 'auc>=current-0.005']}
));
SELECT train({max_depth: 3});
FROM sqltree_rules('risk') SELECT text, rows, round(probability, 3) AS probability;

-- This one lacks the debt, so it is kept but not deployed. The next is better.
SELECT train({max_depth: 3, exclude: 'debt'}).deployed AS deployed;
SELECT train({model: 'boosting'}).deployed AS deployed;
SELECT version, round(metrics.auc, 3) AS auc, deployed FROM sqltree_history('risk');
SQL

echo "== Score and evaluate next month's loans. Any DuckDB client can run this, without Python."
sqltree sql bank.duckdb <<'SQL'
SELECT id, risk(m) AS prediction, round(risk_probability(m), 3) AS probability
FROM next_month AS m LIMIT 3;
SELECT metric, round(value, 3) AS value, round(baseline, 3) AS baseline
FROM sqltree_evaluate('risk', 'next_month');
SQL

echo "== Deploy a view that gives the two main reasons for each score."
sqltree export bank.duckdb --model-name risk --form view --name scored --table next_month \
  --output probability --reasons 2 --keep id --replace | sqltree sql bank.duckdb
sqltree sql bank.duckdb -c "FROM scored ORDER BY probability DESC LIMIT 3"

echo "== Look for drift. Status 4 means that a requirement was not met."
status=0
sqltree drift bank.duckdb bank.duckdb --model-name risk --table next_month \
  --require 'psi<0.25' --require 'unseen<0.01' || status=$?
echo "drift exited with $status"

if [ "$status" = 4 ]; then
  echo "== Go back to the small tree until someone has looked, and see what that changes."
  sqltree sql bank.duckdb <<'SQL'
SELECT sqltree_rollback('risk') AS deployed_version;
SELECT version, deployed FROM sqltree_history('risk');
SQL
  sqltree compare bank.duckdb bank.duckdb bank.duckdb --model-name risk --old-version 3 \
    --table next_month
fi
