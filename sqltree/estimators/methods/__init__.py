"""The methods that all six estimators have, in a class for each job.

Modules that need pyarrow, an engine or matplotlib are imported by the methods that use them, so
that a program which only loads a model and scores records starts quickly.
"""
