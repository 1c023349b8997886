"""The largest table that is encoded."""

MAX_COLUMNS = 1_000_000
MAX_LEVELS = 250_000  # of one categorical column
MAX_FEATURES = 2_000_000  # columns of the matrix
MAX_DEGREE = 30
MAX_DERIVED_VALUES = 1_000_000_000  # rows times powers and interactions: 8 GB


def require_at_most(count: int, limit: int, subject: str, what: str, advice: str = "") -> None:
    if count > limit:
        raise ValueError(f"{subject} {count:,} {what}; the limit is {limit:,}. {advice}".rstrip())
