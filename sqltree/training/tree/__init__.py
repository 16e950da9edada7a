"""Growing one batch of trees: the growth loop, the choice of a split, decoding and pruning."""
