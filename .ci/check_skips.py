"""Say which tests a run skipped, and fail unless all that they lacked was a public data set.

    python .ci/check_skips.py REPORT.xml DATA_DIRECTORY

The data sets may not be redistributed, so a bare clone has none. Where their directory exists,
any skip is a failure, but for a library that this Python is too old for. An expected failure is
listed too, and is no skip: it ran, and met a stated limit of its engine.
"""

import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

NO_DATA = "the data set "  # how tests/support/shared.py begins its reason
NEWER_PYTHON = "needs scikit-learn 1.10"  # which needs Python 3.12


def main(report: str, data_directory: str) -> None:
    reasons: Counter[str] = Counter()
    for skip in ElementTree.parse(report).iter("skipped"):
        if skip.get("type") == "pytest.xfail":
            print(f"Expected to fail: {skip.get('message')}")
        else:
            reasons[skip.get("message", "")] += 1
    for reason, count in sorted(reasons.items()):
        print(f"Skipped {count}: {reason}")
    has_data = Path(data_directory).exists()
    if sys.version_info < (3, 12):
        reasons.pop(NEWER_PYTHON, None)
    if any(has_data or not reason.startswith(NO_DATA) for reason in reasons):
        sys.exit("CI must run every test that it has the data for.")


if __name__ == "__main__":
    main(*sys.argv[1:])
