"""The compiled engine. Numba loops bin the rows, grow trees on them, and score ensembles."""
