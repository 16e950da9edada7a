"""Calibrating the probabilities of a model of two classes on labelled rows."""
