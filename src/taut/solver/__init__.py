"""The path solver. It reaches data only through a `Problem`."""
