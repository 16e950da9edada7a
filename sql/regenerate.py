"""Write this folder's SQL files, and the table of dialects: python sql/regenerate.py"""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from sqltree.engines.duckdb.database import DuckDBDatabase
from sqltree.engines.duckdb.session import Session
from sqltree.engines.resources import Resources
from sqltree.engines.sql.preparer import SqlPreparer
from sqltree.export.sql.forms import to_sql
from sqltree.model.columns import Field, Kind
from sqltree.parameters.settings import Settings
from sqltree.sql.dialects import DIALECTS, Dialect
from sqltree.sql.query import SmallTable, inline
from sqltree.training.fit import fit_model
from sqltree.training.keys import Problem

LOANS = """CREATE TABLE loans AS
    SELECT CAST(income AS DOUBLE) AS income, purpose, defaulted FROM (VALUES
        (18, 'car', 1), (21, 'home', 1), (25, 'study', 1), (NULL, 'car', 1),
        (NULL, 'home', 1), (40, 'car', 0), (44, 'home', 0), (47, 'boat', 1),
        (52, 'study', 0), (58, 'car', 0), (63, 'home', 0), (71, 'boat', 1)
    ) AS given(income, purpose, defaulted)"""

PROBLEM = Problem(
    features=(Field("income", Kind.FLOAT, "double"), Field("purpose", Kind.STRING, "string")),
    categorical=frozenset({"purpose"}),
    target=Field("defaulted", Kind.INTEGER, "int32"),
)
SETTINGS = Settings(criterion="entropy", max_depth=2, max_bins=255)

DIALECTS_PAGE = Path(__file__).parent.parent / "docs" / "reference" / "dialects.md"
TABLE = re.compile(r"(?<=<!-- Written by sql/regenerate.py -->\n).*(?=<!-- End)", re.DOTALL)
HEADER = """\
| Dialect | In CI | Nested `CASE` | Bytes of SQL | Exact digits | Digits after the seconds |
|---|---|---|---|---|---|
"""


class WrittenOut(DuckDBDatabase):
    """Puts every look-up table in the SQL, where a fit would hand the long ones over as Arrow."""

    def supply(self, columns: SmallTable) -> str:
        return inline(self.a, columns)


def files() -> dict[str, str]:
    with Session(Resources()) as session, recording() as statements:
        session.execute(LOANS)
        database = WrittenOut(session, PROBLEM, read_loans)
        database.scratch.prefix = "sqltree_fit"  # in place of a random one
        database.configure()
        preparer = SqlPreparer(database)
        model = fit_model("DecisionTreeClassifier", preparer, PROBLEM, SETTINGS, lambda *_: None)
    return {
        "fit.sql": "".join(f"{statement};\n\n" for statement in statements).rstrip() + "\n",
        **{
            f"score.{name}.sql": f"SELECT *,\n{to_sql(model, dialect=name)} AS prediction\n"
            "FROM loans;\n"
            for name in DIALECTS
        },
    }


def dialects_page() -> str:
    table = HEADER + "".join(map(table_row, DIALECTS.values()))
    return TABLE.sub(f"\n{table}\n", DIALECTS_PAGE.read_text(encoding="utf-8"))


def table_row(dialect: Dialect) -> str:
    limits = dialect.limits
    figures = (limits.nesting, limits.text_bytes, limits.decimal_digits, limits.clock_digits)
    cells = (
        ", ".join(f"`{name}`" for name in (dialect.name, *dialect.aliases)),
        f"Executed on {dialect.executed_on}" if dialect.executed_on else "Only parsed",
        *("any" if figure is None else f"{figure:,}" for figure in figures),
    )
    return f"| {' | '.join(cells)} |\n"


def read_loans(names: Sequence[str]) -> str:
    return f"SELECT {', '.join(f'{name} AS in{i}' for i, name in enumerate(names))} FROM loans"


@contextmanager
def recording() -> Iterator[list[str]]:
    statements: list[str] = []

    class Recorder(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            statements.append(record.getMessage())

    logger, recorder = logging.getLogger("sqltree.sql"), Recorder()
    level = logger.level
    logger.addHandler(recorder)
    logger.setLevel(logging.DEBUG)
    try:
        yield statements
    finally:
        logger.removeHandler(recorder)
        logger.setLevel(level)


if __name__ == "__main__":
    for name, text in files().items():
        (Path(__file__).parent / name).write_text(text, encoding="utf-8")
    DIALECTS_PAGE.write_text(dialects_page(), encoding="utf-8")
