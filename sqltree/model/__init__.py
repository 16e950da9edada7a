"""What a fitted model is, and how it is saved. Knows no engine."""
