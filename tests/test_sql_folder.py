from pathlib import Path

import duckdb

from sql.regenerate import files

FOLDER = Path(__file__).parent.parent / "sql"


def test_the_files_are_current():
    on_disk = {path.name: path.read_text(encoding="utf-8") for path in FOLDER.glob("*.sql")}
    assert on_disk == files(), "run python sql/regenerate.py"


def test_the_files_run_by_hand_and_the_tree_fits_its_table():
    connection = duckdb.connect()
    connection.execute((FOLDER / "fit.sql").read_text(encoding="utf-8"))
    scored = connection.execute((FOLDER / "score.duckdb.sql").read_text(encoding="utf-8"))
    rows = scored.fetchall()
    assert len(rows) == 12
    assert [row[-1] for row in rows] == [row[2] for row in rows]
