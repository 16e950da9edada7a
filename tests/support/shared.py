"""Real data sets, kept beside the repository because they may not be redistributed."""

from pathlib import Path

import pytest

_DATA = Path(__file__).resolve().parents[3] / "shared" / "data"


def shared_data(name):
    """The path of a data set. Skips the test where it is absent."""
    path = _DATA / name
    if not path.exists():
        pytest.skip(f"the data set {name} is not in ../shared/data")
    return path
