"""Sizes past which a file is refused before it can exhaust memory."""

MAX_COLUMNS = 100_000
MAX_SPARSE_COLUMNS = 100_000_000
MAX_PARQUET_CELLS = 2_000_000_000
_ALWAYS_UNPACKED = 256 * 2**20
_MAX_UNPACKED = 4 * 2**30
_MAX_RATIO = 200


def unpacked_limit(packed: int) -> int:
    """How many bytes a compressed file of this size may hold."""
    return min(max(_ALWAYS_UNPACKED, _MAX_RATIO * packed), _MAX_UNPACKED)


def check_unpacked(unpacked: int, packed: int) -> None:
    if unpacked > (limit := unpacked_limit(packed)):
        raise ValueError(
            f"It unpacks to more than {limit // 2**20:,} MiB, the limit for a compressed file of its size. "
            "Give the table as plain CSV or Parquet."
        )
