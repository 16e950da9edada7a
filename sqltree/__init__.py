"""Decision trees that train where the data lives, and score as SQL."""
