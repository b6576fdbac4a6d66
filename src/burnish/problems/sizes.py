"""How a range of sizes becomes buckets. The driver uses it too, so it imports no torch."""

from burnish.core.errors import UsageError

MOST_BUCKETS = 32


def bucket_sizes(low: int, high: int) -> list[int]:
    """Both ends, and the powers of two between them."""
    if not 1 <= low <= high:
        raise UsageError(f"A range of sizes must start at 1 or more and rise, and {low}..{high} does not.")
    return sorted({low, high, *(2**power for power in range(high.bit_length()) if 2**power > low)})
