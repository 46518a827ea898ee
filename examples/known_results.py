"""Results from other papers, as norms of this space.

With one hidden ReLU layer and an intercept, the norm is 2e times the sum of |v| |(w, b)|, which is
what weight decay charges.

- Savarese, Evron, Soudry and Srebro (COLT 2019): if biases are free, a function of one input costs
  the total change of its slope, or the sum of its two end slopes if that is more. Joining the dots
  is then among the cheapest interpolants.
- Boursier and Flammarion (NeurIPS 2023): if biases count, a change of slope at x costs
  sqrt(1 + x^2) times as much. The cheapest interpolant is then unique, and has few kinks.
- Parity on the cube of 4, 6 and 8 inputs costs far less than its number of corners suggests.
- Ongie, Willett, Soudry and Srebro (ICLR 2020) separate depths by their norms. A pyramid costs one
  hidden layer ever more as the grid gets finer, and two layers the same.
"""

import itertools

import matplotlib.pyplot as plt
import numpy as np
import rkbs

UNIT = 2 * np.e
figure, (line, cube, depth) = plt.subplots(1, 3, figsize=(13, 3.8), layout="constrained")

x = np.array([-2.0, -1.4, -0.6, 0.1, 0.7, 1.5, 2.1])
y = np.array([1.2, 0.3, -0.2, 0.0, 0.9, 1.1, 0.4])
slopes, grid = np.diff(y) / np.diff(x), np.linspace(-2.4, 2.5, 600)
print(f"joining the dots changes the slope by {np.abs(np.diff(slopes)).sum():.4f}")
weights = {"free": rkbs.Gaussian(1, bias_scale=1000), "penalised": rkbs.Gaussian(1)}
for (biases, weight), style in zip(weights.items(), ("-", "--"), strict=True):
    solution = rkbs.interpolate(rkbs.Space(1, weight=weight), x, y, intercept=True, tol=1e-5)
    print(f"{biases} biases: {solution.objective / UNIT:.4f}")
    line.plot(grid, solution.function(grid), style, label=f"{biases} biases")
line.plot(x, y, "ko")
line.set(title="Interpolants of least norm", xlabel="x", ylabel="f(x)")
line.legend()

sizes, norms = (4, 6, 8), []
for inputs in sizes:
    X = np.array(list(itertools.product((-1, 1), repeat=inputs)))
    solution = rkbs.interpolate(rkbs.Space(inputs), X, X.prod(axis=1), intercept=True, tol=1e-3)
    norms.append(solution.objective / UNIT)
    print(f"parity of {inputs}: {norms[-1]:.3f}")
cube.plot(sizes, norms, "o-")
cube.set(title="Parity", xlabel="inputs", ylabel="norm / 2e", xticks=sizes, ylim=0)

sides = (5, 9, 13, 17)
for widths in ((1,), (4, 1)):
    norms = []
    for side in sides:
        X = np.array(list(itertools.product(np.linspace(-2, 2, side), repeat=2)))
        pyramid = np.maximum(0, 1 - np.abs(X).sum(axis=1))
        norms.append(
            rkbs.interpolate(rkbs.Space(2, 1, widths), X, pyramid, intercept=True).objective
        )
    print(f"pyramid, widths {widths}: {np.round(norms, 1)}")
    depth.plot(sides, norms, "o-", label=f"widths {widths}")
depth.set(title="A pyramid", xlabel="points along each side", ylabel="norm", xticks=sides, ylim=0)
depth.legend()
figure.savefig("known_results.png", dpi=120)
