"""Small solves to tune on, in a few minutes."""

import solves
from measure import Setup
from problems import QUICK


def run(setup: Setup) -> str:
    return solves.run(setup, QUICK)
