"""`taut fit`."""


def fit() -> None:
    """Fit."""
