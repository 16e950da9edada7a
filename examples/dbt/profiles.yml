bank:
  target: dev
  outputs:
    dev:
      type: duckdb
      path: bank.duckdb
      threads: 2
      plugins:
        - module: sqltree.dbt
