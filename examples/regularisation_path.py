"""From the zero function towards the interpolant, as lam falls."""

import matplotlib.pyplot as plt
import numpy as np
import rkbs

rng = np.random.default_rng(0)
x = np.sort(rng.uniform(-2, 2, 60))
y = np.sin(2.5 * x) + 0.2 * rng.standard_normal(60)
solutions = rkbs.path(rkbs.Space(inputs=1), x, y, n_lams=16, min_ratio=1e-4, intercept=True)

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
rkbs.plot.path(solutions, ax=left)
grid = np.linspace(-2, 2, 400)
for solution in solutions[3::4]:
    print(repr(solution))
    right.plot(grid, solution.function(grid), label=f"lam {solution.lam:.2g}")
right.plot(x, y, "k.")
right.legend()
figure.savefig("regularisation_path.png")
