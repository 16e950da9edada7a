"""The public estimators: thin fronts that check arguments and hand the work to an engine."""
