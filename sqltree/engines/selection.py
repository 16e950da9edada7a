"""Opening the engine that the parameter `backend` names. Each is imported only when chosen."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from sqltree.engines.protocol import Engine
from sqltree.engines.resources import Resources
from sqltree.errors import EngineError, InputError, suggest, warn
from sqltree.model.model import Method

if TYPE_CHECKING:
    from sqltree.sources import Source
    from sqltree.training.keys import Problem
    from sqltree.training.progress import Progress
    from sqltree.training.protocol import RowPreparer

BACKENDS = ("auto", "database", "duckdb", "native", "polars", "spark")


def check_backend(name: object) -> None:
    if not isinstance(name, str) or name not in BACKENDS:
        raise InputError(f"backend {name!r} is not known; {suggest(name, BACKENDS)}")


def open_engine(
    name: str, resources: Resources, source: "Source | None" = None, method: Method = Method.TREE
) -> AbstractContextManager[Engine]:
    """Open an engine to work on `source`. It is an error if the source changes meanwhile."""
    backend = _choose_backend(name, source, method)
    engine = _open_backend(backend, resources, source)
    if source is None:
        return engine
    resources.impose_on(source)
    return _watch_for_changes(engine, source)


@contextmanager
def open_preparer(
    name: str,
    resources: Resources,
    source: "Source",
    problem: "Problem",
    method: Method,
    progress: "Progress",
) -> Iterator["RowPreparer"]:
    """Open an engine for a fit. Under "auto", one that keeps its rows hands samples over."""
    if name == "database" and not source.owner:
        raise InputError(
            f"backend 'database' fits inside PostgreSQL, ClickHouse or Trino, and "
            f"{source.description} is in none; name a table there with sqltree.source, or use "
            "backend 'auto'"
        )
    with open_engine(name, resources, source, method) as engine, ExitStack() as stack:
        receiver = None
        if name == "auto" and source.owner and method is not Method.TREE and can_compile():
            from sqltree.engines.native.engine import open_native

            receiver = stack.enter_context(open_native(resources)).receiver(progress)
        preparer = engine.preparer(source, problem, progress)
        if receiver:
            from sqltree.engines.sql.preparer import SqlPreparer

            assert isinstance(preparer, SqlPreparer)
            preparer.hand_over_to(receiver)
        yield preparer


def _choose_backend(name: str, source: "Source | None", method: Method) -> str:
    """A table that stays in an engine is read by that engine, and by no other."""
    check_backend(name)
    if source is not None:
        name = source.choose_backend(name)
    # A model that was fitted in a server still scores rows that are here.
    is_here = source is None or not source.is_in_server
    if name != "auto" and not (name == "database" and is_here):
        return name
    return "native" if method is not Method.TREE and can_compile() else "duckdb"


def _open_backend(
    name: str, resources: Resources, source: "Source | None"
) -> AbstractContextManager[Engine]:
    if name == "database":
        from sqltree.engines.server.engine import open_server

        assert source
        return open_server(resources, source)
    if name == "spark":
        from sqltree.engines.spark.launch import require_pyspark

        require_pyspark()
        from sqltree.engines.spark.engine import open_spark

        return open_spark(resources, source)
    if name == "native":
        if obstacle := _obstacle_to_compiling():
            raise EngineError(f"backend 'native' {obstacle}, or use backend 'duckdb'")
        from sqltree.engines.native.engine import open_native

        return open_native(resources)
    if name == "polars":
        from sqltree.engines.polars.engine import open_polars

        return open_polars(resources)

    from sqltree.engines.duckdb.engine import open_duckdb

    return open_duckdb(resources)


@contextmanager
def _watch_for_changes(
    engine: AbstractContextManager[Engine], source: "Source"
) -> Iterator[Engine]:
    from sqltree.sources.changes import refuse_changes

    with refuse_changes(source), engine as opened:
        yield opened


@cache  # so that the warning comes once
def can_compile() -> bool:
    if obstacle := _obstacle_to_compiling():
        warn(f"ensembles run in SQL, to the same result but slower: backend 'native' {obstacle}")
    return not obstacle


def load_explainers() -> None:
    """Load the loops that compute contributions. With Numba's compiler off, they run as Python."""
    if obstacle := _obstacle_to_importing_numba():
        raise EngineError(f"computing contributions {obstacle}")
    from sqltree.engines.native.jit import load_kernels

    load_kernels("contributions")


def _obstacle_to_compiling() -> str | None:
    if obstacle := _obstacle_to_importing_numba():
        return obstacle
    if import_module("numba").config.DISABLE_JIT:
        return "needs Numba's compiler, which is turned off; unset NUMBA_DISABLE_JIT"
    return None


def _obstacle_to_importing_numba() -> str | None:
    try:
        import_module("numba")
    except (ImportError, OSError) as error:  # the second if LLVM's library cannot be loaded
        return f"needs Numba, which cannot be imported ({error}); install numba"
    return None
