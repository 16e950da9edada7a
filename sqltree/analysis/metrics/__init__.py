"""How well a model predicts. `evaluate.py` is the way in, and `evaluation.py` the result."""
