"""Counter-based random numbers, which give all controllers common random numbers whatever their actions."""

import numpy as np

from ecodrive.core.jit import kernel

# The stream of the bus's driver, and the first streams of the signals and of the cars.
DRIVER_STREAM = 0
FIRST_SIGNAL_STREAM = 1
SIGNAL_STREAM_COUNT = 900
FIRST_CAR_STREAM = 1_000

# Keeps the counter positive during the warm-up, whose ticks are negative.
_COUNTER_OFFSET = 1e6


@kernel(inline="always")
def hash_uniform(seed: float, stream: int, counter: float) -> float:
    """Return a uniform number in [0, 1) that depends on the arguments alone (SplitMix64)."""
    bits = (np.uint64(seed) << np.uint64(32)) + (np.uint64(stream) << np.uint64(44))
    bits += np.uint64(counter + _COUNTER_OFFSET)
    bits *= np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) / 2.0**53
