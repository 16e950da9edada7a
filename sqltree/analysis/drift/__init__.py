"""How far a table has moved from another."""
