"""The minimum-norm interpolant of 1-D data, beside its dual function. Atoms sit where |g| = 1."""

import matplotlib.pyplot as plt
import numpy as np
import rkbs

x = np.array([-1.6, -1.1, -0.5, 0.1, 0.4, 1.0, 1.7])
y = np.array([0.3, -0.5, 0.6, 0.9, 0.1, -0.4, 0.5])
solution = rkbs.interpolate(rkbs.Space(inputs=1), x, y, intercept=True, tol=1e-6)
f, g = solution.function, solution.dual_function
print(solution)

# With an intercept, a peak has |(w, b)| = |v| = 1 / sqrt(2), which leaves one angle.
angles = np.linspace(-np.pi, np.pi, 2001)
thetas = np.column_stack([np.cos(angles), np.sin(angles), 1 + 0 * angles, 0 * angles]) / np.sqrt(2)

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
rkbs.plot.function(f, x, y, ax=left).set_title(f"f, of norm {solution.objective:.3f}")
right.plot(angles, g(thetas))
right.plot(np.arctan2(f.thetas[:, 1], f.thetas[:, 0]), np.sign(f.thetas[:, 2]), "o", label="atoms")
right.hlines([-1, 1], -np.pi, np.pi, "grey", "dotted")
right.set(xlabel="angle of (w, b)", title="g")
right.legend(loc="lower right")
figure.savefig("interpolant_and_dual.png")
