"""Tables and queries of PostgreSQL, ClickHouse and Trino, whose rows stay in their server.

`server.py` says what an adapter does, and each server has a file with its own. `table.py` is the
source. `sqltree.engines.server` fits and scores there.
"""
