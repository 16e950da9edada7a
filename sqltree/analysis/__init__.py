"""What a fitted model does on rows: metrics, folds, drift, dependence and contributions."""
