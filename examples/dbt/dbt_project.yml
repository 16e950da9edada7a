# Trains and scores inside dbt. With sqltree and dbt-duckdb in one environment, run here:
#   dbt build
name: bank
profile: bank
flags:
  send_anonymous_usage_stats: false
models:
  bank:
    +materialized: table  # as a view, a model that trains would do so whenever it is read
