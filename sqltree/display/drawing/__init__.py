"""Everything that needs matplotlib. None of it uses pyplot, whose state is the caller's."""
