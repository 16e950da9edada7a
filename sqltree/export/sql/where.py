"""A leaf's constraints as a condition for a WHERE clause."""

from collections.abc import Mapping, Sequence

from sqltree.export.sql.case import SplitConditions, feature_conditions
from sqltree.export.sql.names import feature_columns, scored_columns
from sqltree.model.model import Model
from sqltree.model.rules import ANY_VALUE, CategorySet, Constraint, Range
from sqltree.model.tree import CategorySplit, MissingSplit, Split, ThresholdSplit
from sqltree.sql import limits
from sqltree.sql.dialects import dialect_named


def where_clause(
    model: Model,
    constraints: Sequence[Constraint],
    dialect_name: str,
    alias: str | None = None,
    column_names: Mapping[str, str] | None = None,
) -> str:
    """True for the rows that meet every constraint, and false or NULL for the others.

    Every OR is in parentheses, so more can be added with AND.
    """
    dialect = dialect_named(dialect_name)
    columns = scored_columns(feature_columns(model, column_names, dialect), alias, dialect)
    conditions = feature_conditions(model, dialect, columns)
    parts = [_condition(each, conditions[each.feature]) for each in constraints]
    never, always = dialect.constant_conditions
    sql = " AND ".join(part or never for part in parts) or always
    limits.check_size(sql, dialect)
    return sql


def _condition(constraint: Constraint, conditions: SplitConditions) -> str | None:
    """None if no row can meet the constraint."""
    sides = _sides(constraint.feature, constraint.present) if constraint.present else []
    # One guard keeps NaN out, and none is needed where missing values are let in anyway.
    guarded = None if constraint.allows_missing else len(sides) - 1
    present = " AND ".join(
        conditions.goes(split, left=left, may_be_missing=position == guarded)
        for position, (split, left) in enumerate(sides)
    )
    if not constraint.allows_missing:
        return present or None
    missing = conditions.goes(MissingSplit(constraint.feature), left=False, may_be_missing=True)
    if len(sides) > 1:
        present = f"({present})"
    return f"({present} OR {missing})" if present else f"({missing})"


def _sides(feature: int, present: Range | CategorySet) -> list[tuple[Split, bool]]:
    """A constraint as splits, each with whether the values go left there. Missing ones do not.

    A rule is thus written by the code that writes the CASE, and cannot disagree with it.
    """
    if isinstance(present, CategorySet):
        split = CategorySplit(feature, present.listed, not present.excluded, missing_left=False)
        return [(split, True)]
    if present == ANY_VALUE:
        return [(MissingSplit(feature), True)]
    sides: list[tuple[Split, bool]] = []
    if present.above is not None:
        sides.append((ThresholdSplit(feature, present.above, missing_left=True), False))
    if present.up_to is not None:
        sides.append((ThresholdSplit(feature, present.up_to, missing_left=False), True))
    return sides
