"""A model as a PostgreSQL function or a DuckDB macro, with an argument for each column it uses."""

from collections.abc import Iterable

from sqltree.errors import InputError
from sqltree.export.sql.assembler import expression, macro_body
from sqltree.export.sql.conditions import ScoredColumn
from sqltree.export.sql.names import quote_path
from sqltree.export.sql.request import ExportRequest
from sqltree.model.columns import Kind
from sqltree.model.model import Method, Model
from sqltree.model.outputs import Output
from sqltree.model.tree import CategorySplit, ThresholdSplit
from sqltree.sql.quoting import text

_MAX_POSTGRES_ARGUMENTS = 100
_BIGINT = range(-(2**63), 2**63)

# No type has a width or a scale. An integer may be beyond bigint, which would also round a decimal.
_POSTGRES_TYPES = {
    Kind.INTEGER: "numeric",
    Kind.FLOAT: "double precision",
    Kind.DECIMAL: "numeric",
    Kind.BOOLEAN: "boolean",
    Kind.STRING: "text",
    Kind.DATE: "date",
    Kind.TIME: "time",
    Kind.TIMESTAMP: "timestamp",
    Kind.TIMESTAMPTZ: "timestamptz",
}

# OR REPLACE alone would leave a model with other arguments in place, for its callers to go on
# using. Such a model is known by how it is declared, and passes on its grants before it is dropped.
_REPLACE_FUNCTION = """\
DO ${tag}$
DECLARE
  fresh regprocedure;
  stale record;
  given record;
BEGIN
{definition};
  fresh := {signature};
  FOR stale IN
    SELECT oid::regprocedure AS signature, proacl FROM pg_proc
    WHERE (pronamespace, proname) = (SELECT pronamespace, proname FROM pg_proc WHERE oid = fresh)
      AND oid <> fresh
      AND (prosqlbody IS NOT NULL OR starts_with(prosrc, '/* sqltree '))
      AND provolatile = 'i' AND proparallel = 's' AND NOT proisstrict
      AND proargtypes::regtype[] <@ '{{{types}}}'
  LOOP
    IF stale.proacl IS NOT NULL THEN
      EXECUTE concat('REVOKE ALL ON FUNCTION ', fresh, ' FROM PUBLIC');
    END IF;
    FOR given IN SELECT * FROM aclexplode(stale.proacl) LOOP
      EXECUTE concat(
        'GRANT EXECUTE ON FUNCTION ', fresh, ' TO ',
        CASE WHEN given.grantee = 0 THEN 'PUBLIC' ELSE given.grantee::regrole::text END,
        CASE WHEN given.is_grantable THEN ' WITH GRANT OPTION' END
      );
    END LOOP;
    EXECUTE concat('DROP FUNCTION ', stale.signature);
  END LOOP;
END
${tag}$"""


def postgres_function(request: ExportRequest) -> str:
    """Its columns are not prepared: with a subquery, all trees would be set up for each row."""
    columns = request.quoted_columns
    if len(columns) > _MAX_POSTGRES_ARGUMENTS:
        raise InputError(
            f"the model uses {len(columns)} columns, and a postgres function takes at most "
            f"{_MAX_POSTGRES_ARGUMENTS} arguments; use form 'view' or 'table', "
            "or train on fewer features"
        )
    types = _postgres_arguments(request.model)
    parameters = (f"{sql} {types[index]}" for index, sql in columns.items())
    definition = (
        f"{request.create('FUNCTION')}({_one_per_line(parameters)})\n"
        f"RETURNS {_postgres_result(request.result)}\n"
        f"IMMUTABLE PARALLEL SAFE CALLED ON NULL INPUT\n{_postgres_body(request)}"
    )
    if not request.replace:
        return definition
    name = quote_path(request.name, "name", request.dialect)
    return _REPLACE_FUNCTION.format(
        tag=request.tag,
        definition=definition,
        signature=text(f"{name}({', '.join(types.values())})", request.dialect),
        types=",".join(dict.fromkeys(_POSTGRES_TYPES.values())),
    )


def duckdb_macro(request: ExportRequest) -> str:
    """The parameters have no types, so each argument keeps its own."""
    body = macro_body(request.model, [request.result], request.scored_columns)
    return f"{request.create('MACRO')}({_one_per_line(request.quoted_columns.values())}) AS\n{body}"


def _postgres_body(request: ExportRequest) -> str:
    """SQL is inlined into the caller's query, whose JIT would spend minutes on an ensemble."""
    model = request.model
    if model.method is Method.TREE:
        return f"LANGUAGE sql RETURN {request.expression()}"
    # By number, since PL/pgSQL has names of its own, such as FOUND.
    columns = {index: ScoredColumn(f"${at}") for at, index in enumerate(request.columns, 1)}
    sql, quote = (
        expression(model, request.result, request.dialect, columns),
        f"${request.tag}_body$",
    )
    return f"LANGUAGE plpgsql AS {quote}{request.comment}\nBEGIN RETURN {sql};\nEND {quote}"


def _postgres_arguments(model: Model) -> dict[int, str]:
    """The type for each column in use.

    Only a double takes a number of any type. It stands for an integer, unless a split is so large
    that neighbouring integers would round to it.
    """
    large = set()
    for split in (node.split for tree in model.trees for node in tree.nodes if node.split):
        if model.features[split.feature].kind is not Kind.INTEGER:
            continue
        if isinstance(split, ThresholdSplit) and abs(int(split.threshold)) >= 2**53:
            large.add(split.feature)
        if isinstance(split, CategorySplit) and any(abs(int(c)) >= 2**53 for c in split.categories):
            large.add(split.feature)
    types = {}
    for index in model.used_columns:
        kind = model.features[index].kind
        is_small_integer = kind is Kind.INTEGER and index not in large
        types[index] = _POSTGRES_TYPES[Kind.FLOAT if is_small_integer else kind]
    return types


def _postgres_result(output: Output) -> str:
    if output.kind is Kind.INTEGER and all(value in _BIGINT for value in output.values.values()):
        return "bigint"
    return _POSTGRES_TYPES[output.kind]


def _one_per_line(parameters: Iterable[str]) -> str:
    lines = ",".join(f"\n  {parameter}" for parameter in parameters)
    return f"{lines}\n" if lines else ""
