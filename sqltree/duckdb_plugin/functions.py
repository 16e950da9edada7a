"""The SQL functions `sqltree_fit`, `sqltree_rollback` and `sqltree_drop`.

Each is a temporary macro over a Python function. The macro describes the caller's session to
it, and turns a returned message into an error, which DuckDB would otherwise bury in a traceback.
"""

import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from sqltree.duckdb_plugin.fitting import SOURCE_OPTIONS, fit_with_options, parse_options, plan_job
from sqltree.duckdb_plugin.resolution import resolve_source
from sqltree.duckdb_plugin.session_state import SESSION_STATE, SessionState
from sqltree.duckdb_plugin.store import Store
from sqltree.engines.duckdb.catalog import Catalog
from sqltree.engines.duckdb.macros import Origin, check_available, find_clash, macro_names
from sqltree.errors import InputError, SqltreeError, each_warning_once, warn
from sqltree.estimators.loading import estimator_of
from sqltree.sql.dialects.common import ascii_lower

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_COMMENT = "Added by sqltree.install"


def install(connection: "DuckDBPyConnection") -> None:
    """Add the SQL functions `sqltree_fit`, `sqltree_rollback` and `sqltree_drop` to a connection.

    `sqltree_fit(name, source, target, options := NULL)` trains on a table, view, path or URL, and
    stores the model as that name's next version. If it meets the option `require`, it is deployed:
    the macro `name(row)` then scores a row with it. `options` is a struct or a JSON object of the
    estimator's parameters; of `model` ("tree", "forest" or "boosting"), `task`, `sample_weight`,
    `holdout` and `require`; and of the keywords of `sqltree.source`.
    `sqltree_rollback(name, version := NULL)` deploys an earlier version, and `sqltree_drop(name)`
    removes a model with all of them.

    These three last as long as the connection. The rest is plain SQL that stays in the database,
    for any DuckDB client without Python: the scoring macros, `sqltree_history(name)`,
    `sqltree_rules(name)`, `sqltree_importances(name)` and `sqltree_evaluate(name, source)`.

    Args:
        connection: An open DuckDB connection. The tables `sqltree_models` and `sqltree_versions`
            are created in its current schema, unless the database is read-only.

    Example:
        >>> import duckdb, sqltree
        >>> db = duckdb.connect()
        >>> sqltree.install(db)
        >>> _ = db.execute("CREATE TABLE t AS SELECT range % 10 AS x, x > 6 AS y FROM range(100)")
        >>> _ = db.execute("SELECT sqltree_fit('high', 't', 'y')")
        >>> db.execute("SELECT high({'x': 2}), high({'x': 9})").fetchall()
        [(False, True)]
    """
    catalog = Catalog(connection)
    clash = find_clash(catalog, [function.name for function in _FUNCTIONS], [_COMMENT])
    if clash:
        raise InputError(f"sqltree.install would replace or hide {clash}; rename it first")
    if catalog.is_read_only:  # anything that the database lacks is then the connection's own
        Store(catalog).prepare()
    else:
        with _open_session(connection, SessionState.read(catalog)) as session:
            Store(session).prepare()
    # The caller's connection is busy during a call, so sessions are opened from this one.
    spare = connection.cursor()
    for function in _FUNCTIONS:
        _define(catalog, function, _Runner(spare, function))


def _fit(
    session: Catalog,
    caller: SessionState,
    name: str,
    source: str | None,
    target: str,
    options: str | None,
) -> object:
    parsed = parse_options(options)
    check_available(session, name, Origin.FIT)
    _check_not_hidden(caller, name)
    store = Store(session)
    store.check_names_are_free()  # so that a clash shows before the training and not after it
    job = plan_job(target, parsed)
    if any(each.is_relative for each in job.requirements) and store.deployed_version(name):
        job = replace(job, current=estimator_of(store.read(name)))
    with each_warning_once() as warnings:
        source_options = {key: parsed[key] for key in SOURCE_OPTIONS if key in parsed}
        resolved = resolve_source(session, caller, source, source_options)
        with session.transaction():  # every pass reads the same rows
            model, assessment = fit_with_options(resolved.data, job, parsed)
        unmet = [outcome for outcome in job.judge(model, assessment) if not outcome.is_met]
        for outcome in unmet:
            warn(f"model {name!r} is stored but not deployed, since {outcome.describe()}")
    return store.add(name, resolved.name, model, assessment, warnings, deploys=not unmet)


def _roll_back(session: Catalog, caller: SessionState, name: str, version: str | None) -> object:
    if version is not None and not version.isdecimal():
        raise InputError(f"version must be a whole number; got {version!r}")
    _check_not_hidden(caller, name)
    return Store(session).roll_back(name, None if version is None else int(version))


def _drop(session: Catalog, caller: SessionState, name: str) -> object:
    Store(session).drop(name)
    return name


def _check_not_hidden(caller: SessionState, name: str) -> None:
    names = macro_names(ascii_lower(name))
    for entry in caller.entries:
        if entry.is_temporary and not entry.is_relation and ascii_lower(entry.name) in names:
            raise InputError(
                f"the temporary macro {entry.name!r} would hide model {name!r}; choose another name"
            )


@dataclass(frozen=True)
class _Function:
    name: str
    action: Callable[..., object]
    result_type: str
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()

    @property
    def parameters(self) -> tuple[str, ...]:
        return (*self.required, *self.optional)


_FUNCTIONS = (
    _Function(
        "sqltree_fit",
        _fit,
        "STRUCT(name VARCHAR, task VARCHAR, source VARCHAR, training_rows BIGINT, "
        "warnings VARCHAR[], version INTEGER, evaluated_on VARCHAR, "
        "metrics MAP(VARCHAR, DOUBLE), deployed BOOLEAN)",
        ("name", "source", "target"),
        ("options",),
    ),
    _Function("sqltree_rollback", _roll_back, "INTEGER", ("name",), ("version",)),
    _Function("sqltree_drop", _drop, "VARCHAR", ("name",)),
)


class _Runner:
    """Runs a function once for each statement and arguments, however often DuckDB evaluates it."""

    def __init__(self, spare: "DuckDBPyConnection", function: _Function) -> None:
        self._spare = spare
        self._function = function
        self._lock = threading.Lock()
        self._statement: int | None = None
        self._outcomes: dict[tuple[str | None, ...], dict[str, object]] = {}

    def call(self, statement: int, state: str, arguments: list[str | None]) -> dict[str, object]:
        key = tuple(arguments)
        with self._lock:
            if statement != self._statement:
                self._statement, self._outcomes = statement, {}
            if key not in self._outcomes:
                try:
                    self._outcomes[key] = {"result": self._run(state, key), "failure": None}
                except SqltreeError as error:
                    self._outcomes[key] = {"result": None, "failure": str(error)}
            return self._outcomes[key]

    def _run(self, state: str, arguments: Sequence[str | None]) -> object:
        for parameter, argument in zip(self._function.required, arguments, strict=False):
            if argument is None and parameter != "source":  # the option `query` can replace it
                raise InputError(f"{parameter} is NULL; pass it as text")
        caller = SessionState.parse(state)
        with _open_session(self._spare, caller) as session:
            return self._function.action(session, caller, *arguments)


@contextmanager
def _open_session(connection: "DuckDBPyConnection", caller: SessionState) -> Iterator[Catalog]:
    """A new session, in which names mean what they mean to the caller."""
    with connection.cursor() as cursor:
        session = Catalog(cursor)
        caller.apply_settings(session)
        yield session


def _define(catalog: Catalog, function: _Function, runner: _Runner) -> None:
    # All connections to a database share its Python functions, but each needs its own.
    hidden = f"_{function.name}_{uuid.uuid4().hex}"
    types: Any = ["UBIGINT", "VARCHAR", "VARCHAR[]"]
    outcome: Any = f"STRUCT(result {function.result_type}, failure VARCHAR)"
    catalog.connection.create_function(hidden, runner.call, types, outcome, side_effects=True)
    parameters = [*function.required, *(f"{name} := NULL" for name in function.optional)]
    values = ("to_json(options)" if name == "options" else name for name in function.parameters)
    arguments = (f"CAST({value} AS VARCHAR)" for value in values)
    call = f"{hidden}(current_query_id(), {SESSION_STATE}, [{', '.join(arguments)}])"
    unwrap = (
        "CASE WHEN outcome.failure IS NULL THEN outcome.result "
        f"ELSE error('{function.name}: ' || outcome.failure) END"
    )
    # A lambda over a list of one gives the call's outcome a name, so that it is written once.
    catalog.run(
        f"CREATE OR REPLACE TEMP MACRO {function.name}({', '.join(parameters)}) AS "
        f"list_transform([{call}], lambda outcome: {unwrap})[1]"
    )
    catalog.run(f"COMMENT ON MACRO temp.main.{function.name} IS '{_COMMENT}'")
