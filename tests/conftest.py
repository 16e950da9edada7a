"""Fixtures for the whole suite."""

import pytest

BACKENDS = ["duckdb", "polars"]


@pytest.fixture(params=BACKENDS, scope="session")
def backend(request):
    """The name of a training backend. A test that takes it runs once on each."""
    return request.param
