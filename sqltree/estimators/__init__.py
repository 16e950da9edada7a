"""The public estimators, which check their arguments and hand the work to an engine.

Each of the six combines a kind of model (`trees.py`, `forests.py`, `boosting.py`) with a task
(`Classifier` or `Regressor`, in `base.py`). Their parameters are declared in
`sqltree.parameters.settings`.
"""
