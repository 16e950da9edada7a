"""A second opinion: independent engines must train the same model and give the same scores."""
