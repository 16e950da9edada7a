"""Tables for other libraries to fit, and the rows on which an imported model could go wrong."""

import math

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from sqltree.estimators.loading import estimator_of
from sqltree.export.sql.assembler import expression, scored_rows
from sqltree.export.sql.names import feature_columns, scored_columns
from sqltree.model.format import dumps, loads
from sqltree.model.outputs import leaf_output
from sqltree.sql.dialects import DUCKDB

JOBS = ["sales", "Clerk", "it's", "self", "office", "never seen"]
LARGEST = float(np.finfo(np.float32).max)
SPECIAL = [math.nan, 0.0, -0.0, 1e-35, -1e-35, 1e-36, -1e-36, 7e-46, -7e-46, 8e-46, 1e38, -1e38]


def frame(seed=0, rows=400, *, missing=True, categories=True):
    """A frame with a signal in every column, and that signal."""
    rng = np.random.default_rng(seed)
    columns = {
        "wide": rng.normal(size=rows) * 1e6,
        "tenths": rng.integers(-20, 20, rows) / 10,
        "sparse": rng.normal(size=rows) * (rng.random(rows) < 0.6),
        "count": rng.integers(0, 9, rows).astype(float),
    }
    signal = sum(np.sin(2 * column / column.std()) for column in columns.values())
    signal += 2 * (columns["sparse"] == 0) + rng.normal(size=rows) / 2
    for name in ("tenths", "count") if missing else ():
        columns[name][gaps := rng.random(rows) < 0.15] = math.nan
        signal += 1.5 * gaps
    for name, values in {"job": JOBS, "branch": [30, 10, 20, 70, 50]}.items() if categories else ():
        codes = rng.integers(-missing, len(values) - 1, rows)
        columns[name] = pd.Categorical.from_codes(codes, values)
        signal += 1.5 * (codes % 2)
    return pd.DataFrame(columns), signal - signal.mean()


def classes(signal, labels):
    """Equally frequent labels, in the order of the signal."""
    return np.array(labels)[signal.argsort().argsort() * len(labels) // len(signal)]


def around(threshold):
    """A threshold, its neighbouring doubles and float32s, and the ties in rounding to those."""
    single = np.float32(np.clip(threshold, -1e38, 1e38))
    singles = [float(np.nextafter(single, np.float32(side))) for side in (-np.inf, np.inf)]
    centres = [threshold, float(single), *singles, *((float(single) + s) / 2 for s in singles)]
    return [math.nextafter(c, side) for c in centres for side in (-math.inf, c, math.inf)]


def hard_rows(X, splits, *, special=SPECIAL, seed=0):
    """Rows of `X` with one value moved onto each hard spot, and rows that have several.

    `splits` holds the library's own (column, threshold, rows of X that reach the split), so that
    each split is met by rows that lie on it.
    """
    rng = np.random.default_rng(seed)
    spots = [(name, special, range(len(X))) for name in X.select_dtypes(float) for _ in range(3)]
    spots += [(name, around(threshold), rows) for name, threshold, rows in splits]
    spots = [
        (name, value, rng.choice(rows))
        for name, values, rows in spots
        for value in values
        if X[name].dtype == float and len(rows) and not abs(value) > LARGEST
    ]
    rows = X.iloc[[row for *_, row in spots]].reset_index(drop=True)
    for name in X.select_dtypes(float):
        moved = [at for at, spot in enumerate(spots) if spot[0] == name]
        rows.loc[moved, name] = [spots[at][1] for at in moved]
    mixed = pd.DataFrame({n: rows[n].sample(200, replace=True, random_state=rng).array for n in X})
    return pd.concat([X[:50], rows, mixed], ignore_index=True)


def as_table(rows):
    """The rows as a database has them: plain values, NULL beside NaN, and unseen categories.

    Half the missing categories are values that the library never saw, which pandas makes missing.
    """
    columns = {}
    is_odd = np.arange(len(rows)) % 2 == 1
    for name, column in rows.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            unseen = "SALES" if isinstance(column.cat.categories[0], str) else 1
            gaps = [unseen if odd else None for odd in is_odd]
            values = zip(column.astype(object), gaps, strict=True)
            columns[name] = pa.array([gap if pd.isna(value) else value for value, gap in values])
        else:
            columns[name] = pa.array(column.to_numpy(), mask=column.isna().to_numpy() & is_odd)
    return pa.table(columns)


def assert_same_leaves(ours, theirs):
    """Each tree divides the rows alike, however its leaves are numbered."""
    ours, theirs = (np.reshape(leaves, (len(leaves), -1)).T for leaves in (ours, theirs))
    for mine, other in zip(ours, theirs, strict=True):
        assert len(set(zip(mine, other, strict=True))) == len(set(mine)) == len(set(other))


def leaves_in_sql(model, connection):
    """Each row's leaves in the table `scored`: by compact trees, and by those of an expression.

    No export gives an ensemble's leaves, so they are asked of the code that writes exports.
    """
    columns = scored_columns(feature_columns(model, None, DUCKDB), None, DUCKDB)
    outputs = {f"leaf_{tree}": leaf_output(model, tree) for tree in range(len(model.trees))}
    compact = scored_rows(model, outputs, DUCKDB, columns, "FROM scored")
    cases = ", ".join(expression(model, output, DUCKDB, columns) for output in outputs.values())
    queries = (compact, f"SELECT {cases} FROM scored")
    return [np.array(connection.sql(query).fetchall()) for query in queries]


def assert_predicts(imported, table, expected, *, leaves, labels=None, tolerance=1e-12):
    """The saved model gives the library's results by `predict`, as records, in SQL and in Polars.

    `expected` has the probabilities of all classes, or a regression's predictions.
    """
    assert loads(dumps(imported.model_)) == imported.model_
    imported = estimator_of(loads(dumps(imported.model_)))
    is_classifier = imported.model_.is_classifier
    predict = imported.predict_proba if is_classifier else imported.predict
    outputs = [{}]
    if is_classifier:
        outputs = [{"output": "probability", "label": c} for c in imported.classes_.tolist()]
    with duckdb.connect() as connection:
        connection.register("data", table)
        connection.execute("CREATE TABLE scored AS FROM data")
        sql = imported.to_sql(form="select", table="scored")
        added = connection.sql(sql).to_arrow_table().drop_columns(table.column_names)
        in_sql = leaves_in_sql(imported.model_, connection)
    selected = added.columns[-len(outputs) :]
    polars = pl.from_arrow(table).select(imported.to_polars(**outputs[-1])).to_series()
    expected = np.reshape(expected, (len(table), -1))
    close = {"rtol": tolerance, "atol": tolerance}
    np.testing.assert_allclose(predict(table).reshape(expected.shape), expected, **close)
    np.testing.assert_allclose(np.column_stack(selected), expected, **close)
    np.testing.assert_allclose(polars, expected[:, -1], **close)
    found = imported.apply(table)
    np.testing.assert_array_equal(imported.apply(table[::7].to_pylist()), found[::7])
    for ours in (found, *in_sql):
        assert_same_leaves(ours, leaves)
    if labels is not None:
        assert imported.predict(table).tolist() == added[0].to_pylist() == labels.tolist()
