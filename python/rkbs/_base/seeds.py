"""Keys for the core's random streams."""

import numpy as np

from .checks import integer


def key(seed: int, *purpose: int) -> int:
    """One key for each seed and purpose, whatever was drawn before."""
    sequence = np.random.SeedSequence(integer("seed", seed, 0), spawn_key=purpose)
    return int(sequence.generate_state(1, np.uint64)[0])
