"""The paper's recipe, step by step: the dual (46), its peaks (56), and the primal (61)."""

import numpy as np
import rkbs

rng = np.random.default_rng(0)
X = rng.standard_normal((12, 2))
y = np.sin(X[:, 0]) * X[:, 1]
space = rkbs.Space(inputs=2, widths=(2, 2))

# (46) has a constraint for every theta. Start with a sample, and add the peaks that break it.
pool = space.sample(300, X)
for step in range(100):
    C = rkbs.solve_dual(space, X, y, pool)
    peaks = space.dual_function(X, C).peaks(starts=512, within=0.3, seed=step)
    upper, height = C @ y, peaks.values[0]
    print(f"{len(pool):5} thetas: the norm is between about {upper / height:.4f} and {upper:.4f}")
    if height < 1.002:
        break
    pool = np.concatenate([pool, peaks.thetas[peaks.values > 1]])

# The last peaks alone would seldom interpolate, as the dual is not exact. Use the whole pool.
f = rkbs.solve_primal(space, X, y, pool)
print(f)
print(rkbs.interpolate(space, X, y, tol=0.002))
