import numpy as np
import pyarrow as pa
import pytest


@pytest.fixture(scope="session")
def table():
    """Two features, a weight, and targets for two classes, four classes and a regression."""
    random = np.random.default_rng(0)
    a, b = random.normal(size=600), random.integers(0, 20, 600)
    signal = a + b / 10 + random.normal(size=600)
    return pa.table(
        {
            "a": a,
            "b": b,
            "weight": random.uniform(0.1, 3, 600),
            "two": (signal > 1).astype(int),
            "four": np.array(list("wxyz"))[np.digitize(signal, [0, 1, 2])],
            "amount": signal,
        }
    )
