"""What each server is asked to do in its own way: its query plans, its tables and its settings."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from sqltree.engines.resources import Resources
from sqltree.sources.servers.server import Settings
from sqltree.sql.training.explode import Explode
from sqltree.sql.training.grouping_sets import GroupingSets
from sqltree.sql.training.routing import JoinRouter
from sqltree.sql.training.strategies import Strategies
from sqltree.sql.training.union_all import UnionAll


@dataclass(frozen=True, kw_only=True)
class Profile:
    strategies: Strategies
    features_at_once: int
    """How many one statement may survey or count."""
    joins_at_once: int
    """How many one statement may stage, if they need joins."""
    max_columns: int = sys.maxsize
    """How many a fit may read."""
    create_temporary: str | None
    """Makes a table with a `{name}` from a `{query}`, if the server has temporary ones."""
    create_in_schema: str
    analyze: str | None = None
    """Follows either, for a planner that has to be told of a table's size."""
    drop: str = "DROP TABLE IF EXISTS {name}"
    limits: Callable[[Resources], Settings] = lambda resources: {}
    """The settings of every statement."""
    settings: Settings
    """Those that sqltree's own statements are written for. A user's query never runs under them."""


_CLICKHOUSE_WRITERS = 8  # or its `max_threads`, if that is lower


def _limit_postgres(resources: Resources) -> Settings:
    limits: dict[str, object] = {}
    if resources.memory_limit:  # each sort and each hash table may take that much
        limits["work_mem"] = f"{min(resources.memory_limit // 8 // 1024, 2**20)}kB"
    if resources.threads:
        limits["max_parallel_workers_per_gather"] = resources.threads - 1
    return limits


def _limit_clickhouse(resources: Resources) -> Settings:
    writers = resources.threads or _CLICKHOUSE_WRITERS
    limits = {"max_insert_threads": writers}
    if resources.threads:
        limits["max_threads"] = resources.threads
    if resources.memory_limit:
        limits["max_memory_usage"] = resources.memory_limit
        # Each writer gathers rows for a part, 256 MB of them by default, and copies them twice.
        limits["min_insert_block_size_bytes"] = resources.memory_limit // writers // 8
        limits["max_bytes_before_external_group_by"] = resources.memory_limit // 4
        limits["max_bytes_before_external_sort"] = resources.memory_limit // 4
    return limits


_POSTGRES = Profile(
    # A CASE is true branching there, and cheaper than any join or look-up.
    strategies=Strategies(
        aggregation=UnionAll(),
        router=partial(JoinRouter, case_depth=12, splits_per_lookup=sys.maxsize),
        reuses_ctes=True,
        stores_routed_rows=True,
    ),
    features_at_once=32,
    joins_at_once=32,
    max_columns=900,  # a row must fit a page of 8 kB
    create_temporary="CREATE TEMPORARY TABLE {name} AS\n{query}",
    create_in_schema="CREATE UNLOGGED TABLE {name} WITH (autovacuum_enabled = off) AS\n{query}",
    analyze="ANALYZE {name}",
    limits=_limit_postgres,
    settings={
        "work_mem": "64MB",
        "default_statistics_target": 10,
        # Nothing is known of a CTE's rows, and a wrong guess would make a join quadratic.
        "enable_nestloop": "off",
        "enable_mergejoin": "off",
        "join_collapse_limit": 1,
        "parallel_tuple_cost": 0.001,  # or a statement that stores many rows gets no workers
    },
)

# Merges, compression and statistics would each cost more than they save in a table's short life.
_ON_DISK = """{name} ENGINE = MergeTree ORDER BY tuple()
SETTINGS max_bytes_to_merge_at_max_space_in_pool = 0, default_compression_codec = 'NONE',
    auto_statistics_types = '', ratio_of_defaults_for_sparse_serialization = 1,
    index_granularity = 65536, parts_to_delay_insert = 100000, parts_to_throw_insert = 100000
AS\n{query}"""
_CLICKHOUSE = Profile(
    strategies=Strategies(
        aggregation=GroupingSets(),
        router=partial(JoinRouter, case_depth=9, splits_per_lookup=0),
        reuses_ctes=False,
        stores_counts=True,
        maps_categories=True,
    ),
    features_at_once=32,
    joins_at_once=32,
    create_temporary=f"CREATE TEMPORARY TABLE {_ON_DISK}",
    create_in_schema=f"CREATE TABLE {_ON_DISK}",
    drop="DROP TABLE IF EXISTS {name} SYNC",
    limits=_limit_clickhouse,
    settings={
        # Standard SQL's meanings
        "enable_analyzer": 1,
        "prefer_column_name_to_alias": 1,
        "join_use_nulls": 1,
        "join_default_strictness": "ALL",
        "cast_keep_nullable": 1,
        "enable_positional_arguments": 1,
        "short_circuit_function_evaluation": "enable",
        "force_grouping_standard_compatibility": 1,
        "group_by_use_nulls": 0,
        "aggregate_functions_null_for_empty": 0,
        "empty_result_for_aggregation_by_empty_set": 0,
        "transform_null_in": 0,
        "use_variant_as_common_type": 0,
        # Each double's exact bits
        "precise_float_parsing": 1,
        "compile_expressions": 0,
        "optimize_arithmetic_operations_in_aggregate_functions": 0,
        "max_subquery_depth": 1_000,
        "group_by_two_level_threshold": 10**6,  # its many small blocks would slow a later sort
    },
)

_TRINO = Profile(
    # A CASE must fit one of the JVM's methods, and a plan may have 150 stages.
    strategies=Strategies(
        aggregation=Explode(scans_grids_apart=lambda rows: False),
        router=partial(JoinRouter, case_depth=6, splits_per_lookup=4),
        reuses_ctes=False,
        stores_counts=True,
    ),
    features_at_once=100,
    joins_at_once=24,
    create_temporary=None,
    create_in_schema="CREATE TABLE {name} AS\n{query}",
    settings={},
)

PROFILES: Mapping[str, Profile] = {
    "postgres": _POSTGRES,
    "clickhouse": _CLICKHOUSE,
    "trino": _TRINO,
}
"""By the name of the dialect."""
