"""Partial dependence: how the mean prediction follows one feature."""
