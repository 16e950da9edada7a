"""Runs a model's exports on an engine, and insists on what `predict` gives."""

import tempfile
from pathlib import Path

import sqltree
from sqltree.storage.model_files import save_model

# Well inside what every engine takes as one statement.
_STATEMENT_BYTES = 100_000


def estimator_of(model):
    """A fitted estimator for a model that was built without training."""
    with tempfile.TemporaryDirectory() as folder:
        save_model(model, path := Path(folder, "model.json"))
        return sqltree.load(path)


def outputs_of(estimator):
    """The arguments of `to_sql` for the leaf, the prediction and each class's probability."""
    labels = estimator.classes_.tolist() if estimator.model_.is_classifier else []
    shares = [{"output": "probability", "label": label} for label in labels]
    return [{"output": "leaf"}, {"output": "prediction"}, *shares]


def assert_exports_agree(engine, estimators, table):
    """Every output of every estimator, on every row of the table as the engine holds it."""
    exports = [
        (estimator, output, estimator.to_sql(dialect=engine.dialect, **output))
        for estimator in estimators
        for output in outputs_of(estimator)
    ]
    held = engine.load_numbered("scored", table)
    found = [
        column
        for batch in _batches(sql for *_, sql in exports)
        for column in engine.evaluate(batch, "scored")
    ]
    expected = [column for estimator in estimators for column in _scores(estimator, held)]
    for (_, output, sql), values, wanted in zip(exports, found, expected, strict=True):
        pairs = enumerate(zip(values, wanted, strict=True))
        wrong = [row for row, (value, right) in pairs if value != right]
        assert not wrong, (
            f"{output} differs on {len(wrong)} of {len(held)} rows: {values[wrong[0]]!r}, not "
            f"{wanted[wrong[0]]!r}, for {held.slice(wrong[0], 1).to_pylist()} from\n{sql[:2000]}"
        )


def _scores(estimator, table):
    is_classifier = estimator.model_.is_classifier
    shares = estimator.predict_proba(table).T.tolist() if is_classifier else []
    return [estimator.apply(table).tolist(), estimator.predict(table).tolist(), *shares]


def _batches(expressions):
    batch = []
    for expression in expressions:
        if batch and sum(map(len, batch)) + len(expression) > _STATEMENT_BYTES:
            yield batch
            batch = []
        batch.append(expression)
    yield batch
