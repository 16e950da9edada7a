import re
import subprocess
import sys
from pathlib import Path

import pytest

import sqltree

CHECKOUT = Path(__file__).parent.parent
HEAVY = {"duckdb", "numpy", "pandas", "polars", "pyarrow", "sklearn"}


@pytest.mark.parametrize(
    "arguments",
    [["-c", "import sqltree"], ["-m", "sqltree", "--help"], ["-m", "sqltree", "check", "--help"]],
    ids=" ".join,
)
def test_no_engine_is_imported_before_it_is_needed(arguments):
    command = [sys.executable, "-X", "importtime", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = set(re.findall(r"\| +(\w+)", log))
    assert "sqltree" in imported
    assert not imported & HEAVY


def test_every_public_name_is_documented():
    expected = {"DecisionTreeClassifier", "DecisionTreeRegressor", "check", "csv", "load"}
    assert expected | {"install", "load_from"} <= {*sqltree.__all__}
    assert [name for name in sqltree.__all__ if not getattr(sqltree, name).__doc__] == []


def test_links_between_pages_lead_somewhere():
    broken = [
        (page.name, link)
        for page in [CHECKOUT / "README.md", *CHECKOUT.glob("docs/*.md")]
        for link in re.findall(r"]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
        if not (page.parent / link).exists()
    ]
    assert broken == []
