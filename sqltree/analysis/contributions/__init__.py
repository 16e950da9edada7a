"""What each column adds to a row's score."""
