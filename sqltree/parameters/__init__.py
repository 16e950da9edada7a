"""The estimators' parameters: the declaration and the check of each."""
