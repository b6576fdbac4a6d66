"""95% intervals for the mean of a few independent values."""

import functools
import math
from collections.abc import Sequence

import numpy as np

LEAST_VALUES = 3
"""Two values often agree by chance, and would then give an interval of no width."""
_RESAMPLES = 4000


def mean_interval(values: Sequence[float]) -> tuple[float, float] | None:
    """The bootstrap's percentiles, widened to Student's interval where that reaches further.

    A bootstrap never leaves the range of its values, so alone it is far too narrow for a handful.
    """
    if len(values) < LEAST_VALUES:
        return None
    low, high = np.quantile(resampled_means(values), [0.025, 0.975])
    mean = math.fsum(values) / len(values)
    reach = student_quantile(len(values) - 1) * float(np.std(values, ddof=1)) / math.sqrt(len(values))
    return min(float(low), mean - reach), max(float(high), mean + reach)


def resampled_means(values: Sequence[float]) -> np.ndarray:
    """The same for the same values, in any order."""
    return _resampled_shares(len(values)) @ np.sort(np.asarray(values, dtype=float))


@functools.lru_cache(maxsize=8)
def _resampled_shares(count: int) -> np.ndarray:
    return np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _RESAMPLES) / count


@functools.cache
def student_quantile(degrees: int) -> float:
    """What 95% of Student's distribution lies within. SciPy would be a large dependency for this alone."""
    # With t = sqrt(degrees) * tan(angle), the density is proportional to cos(angle) ** (degrees - 1).
    edges = np.linspace(0, math.pi / 2, 20_001)
    mass = np.cumsum(np.cos((edges[:-1] + edges[1:]) / 2) ** (degrees - 1))
    return math.sqrt(degrees) * math.tan(np.interp(0.95 * mass[-1], mass, edges[1:]))
