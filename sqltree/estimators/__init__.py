"""The public estimators, which check their arguments and hand the work to an engine.

Each of the six combines a method (`trees.py`, `forests.py`, `boosting.py`) with a task
(`Classifier` or `Regressor`, in `base.py`), and inherits its parameters from
`sqltree.parameters.catalog`. What they share is in `state.py` and `methods/`. A fit opens its data
in `inputs.py`, chooses the columns in `columns.py`, and settles its settings in `resolution.py`.
"""
