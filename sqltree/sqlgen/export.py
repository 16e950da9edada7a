"""A model as SQL for someone else to run."""

from sqltree.model.model import Model
from sqltree.model.outputs import resolve_output
from sqltree.sqlgen.case import ScoredColumn, case_expression
from sqltree.sqlgen.dialects import dialect_named
from sqltree.sqlgen.quoting import identifier


def to_sql(
    model: Model, *, dialect: str = "duckdb", output: str = "prediction", label: object = None
) -> str:
    """One expression over columns that have the names and kinds they had in training."""
    spelling = dialect_named(dialect)
    columns = {
        index: ScoredColumn(identifier(model.features[index].name, spelling))
        for index in model.used_features
    }
    return case_expression(model, resolve_output(model, output, label), spelling, columns)
