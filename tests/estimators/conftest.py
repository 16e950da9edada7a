import numpy as np
import pyarrow as pa
import pytest

import sqltree


@pytest.fixture(scope="session")
def loans():
    """A small table with missing values, a string feature and a noisy binary target."""
    random = np.random.default_rng(0)
    rows = 400
    income = random.normal(50, 15, rows)
    age = random.integers(18, 80, rows)
    job = random.choice(["clerk", "O'Brien", "nurse", "pilot"], rows)
    risk = (income < 45) + (job == "clerk") * 1.0 + (age < 30) + random.normal(0, 0.4, rows)
    return pa.table(
        {
            "income": pa.array(income, mask=random.random(rows) < 0.1),
            "age": age,
            "job": pa.array(job.tolist(), mask=random.random(rows) < 0.1),
            "bad": (risk > 1).astype(np.int64),
        }
    )


@pytest.fixture(scope="session")
def classifier(backend):
    def make(**parameters):
        return sqltree.DecisionTreeClassifier(**{"backend": backend, "max_depth": 3} | parameters)

    return make


@pytest.fixture(scope="session")
def regressor(backend):
    def make(**parameters):
        return sqltree.DecisionTreeRegressor(**{"backend": backend, "max_depth": 3} | parameters)

    return make


@pytest.fixture(scope="session")
def fitted(classifier, loans):
    """Shared between tests, which must not change it. It uses all three features."""
    estimator = classifier().fit(loans, "bad")
    assert estimator.model_.used_features == (0, 1, 2)
    return estimator


@pytest.fixture
def saved(tmp_path_factory):
    """A function that gives the bytes of an estimator's model file."""

    def content(estimator):
        path = tmp_path_factory.mktemp("saved") / "model.json"
        estimator.save(path)
        return path.read_bytes()

    return content
