"""Holdouts and cross-validation: scoring a model on rows that it was not fitted on."""
