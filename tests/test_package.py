import re
import subprocess
import sys
from pathlib import Path

import pytest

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


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_to_a_file_and_a_heading_in_it():
    broken = []
    for page in [
        *CHECKOUT.glob("*.md"),
        CHECKOUT / "sql/README.md",
        *CHECKOUT.glob("docs/**/*.md"),
    ]:
        for path, anchor in re.findall(
            r"]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
        ):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, path, anchor))
    assert broken == []


@pytest.mark.parametrize(
    ("has_data", "reason", "status"),
    [(False, "the data set hmeq.csv is not in", 0), (True, "the data set", 1), (False, "Java", 1)],
)
def test_ci_forgives_only_the_skips_of_a_clone_without_data(tmp_path, has_data, reason, status):
    report = tmp_path / "tests.xml"
    report.write_text(f'<testsuite><testcase><skipped message="{reason}"/></testcase></testsuite>')
    data = tmp_path if has_data else tmp_path / "absent"
    command = [sys.executable, CHECKOUT / ".ci" / "check_skips.py", report, data]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == status
    assert f"Skipped 1: {reason}" in result.stdout
