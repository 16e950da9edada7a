"""The rules that define a tree, and the loop that grows one. Knows no engine."""
