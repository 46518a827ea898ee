"""A long solve that survives being killed. Run it again, and it goes on from its last round."""

from pathlib import Path

import numpy as np
import rkbs

X = np.random.default_rng(0).standard_normal((400, 4))
y = np.sin(X[:, 0] * X[:, 1]) + np.abs(X[:, 2])
checkpoint = Path("checkpoint.npz")

solution = rkbs.regularize(
    rkbs.Space(inputs=4, widths=(2, 2)),
    X,
    y,
    lam=0.1,
    start=rkbs.load(checkpoint) if checkpoint.exists() else None,
    callback=lambda progress: progress.function.save(checkpoint),
)
print(f"Began at the objective {solution.history[0].objective:.4f}")
print(solution)
