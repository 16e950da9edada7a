"""Shows a model as text, rules and pictures, with helpers that the analyses draw and print by."""
