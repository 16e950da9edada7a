"""What Spark's plan for a scan says of its cost."""

import re
from collections.abc import Iterator

from sqltree.engines.spark.session import BorrowedSession

# A line of a plan: the tree's indent, perhaps a stage's number as in `*(1)`, and the step's name.
_STEP = re.compile(r"^([ :+-]*)(?:\*\(\d+\) )?(FileScan \w+|\w+)", re.MULTILINE)
_CACHE = "InMemoryTableScan"
_COLUMNAR_READS = {"FileScan parquet", "FileScan orc", _CACHE}
_LIGHT_STEPS = {"AdaptiveSparkPlan", "ColumnarToRow", "Filter", "Project", "Union"}


def is_columnar(session: BorrowedSession, sql: str) -> bool:
    """Whether each of a scan's columns costs only its share: no join or sort would run again."""
    [(plan,)] = session.rows(f"EXPLAIN {sql}")
    return set(_list_steps(plan)) <= _COLUMNAR_READS | _LIGHT_STEPS


def _list_steps(plan: str) -> Iterator[str]:
    """The steps of a plan, but for those under a cache, which ran only once to fill it."""
    cache_depth = None
    for indent, step in _STEP.findall(plan):
        is_under_cache = cache_depth is not None and len(indent) > cache_depth
        if not is_under_cache:
            cache_depth = len(indent) if step == _CACHE else None
            yield step
