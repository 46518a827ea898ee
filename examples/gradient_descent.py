"""How far a network trained by gradient descent is from the least norm that fits as it does."""

import matplotlib.pyplot as plt
import numpy as np
import rkbs

rng = np.random.default_rng(0)
X = rng.standard_normal((30, 2))
y = np.sin(2 * X[:, 0]) + X[:, 1] ** 2 / 2
space = rkbs.Space(inputs=2)


def descend(size: float, units: int = 200, steps: int = 10_000) -> rkbs.Expansion:
    """Gradient descent with momentum and no weight decay, from weights of the given size."""
    U = np.column_stack([X, np.ones(len(X))])
    weights = size * rng.standard_normal((units, 4))  # w1, w2, b and v of each unit
    velocity, bias = np.zeros_like(weights), 0.0
    for _ in range(steps):
        H = np.maximum(U @ weights[:, :3].T, 0)
        error = (H @ weights[:, 3] + bias - y) / len(y)
        inner = (np.outer(error, weights[:, 3]) * (H > 0)).T @ U
        velocity = 0.95 * velocity - 0.01 * np.column_stack([inner, H.T @ error])
        weights, bias = weights + velocity, bias - 0.01 * error.sum()
    layers = [(weights[:, :2], weights[:, 2]), (weights[None, :, 3], [bias])]
    return rkbs.Expansion.from_layers(space, layers, intercept=True)


sizes, ratios = (0.003, 0.01, 0.03, 0.1, 0.3, 0.6), []
for size in sizes:
    trained = descend(size)
    least = rkbs.interpolate(space, X, trained(X), intercept=True, tol=1e-4)
    ratios.append(trained.total_variation / least.objective)
    print(f"initial size {size}: norm {trained.total_variation:.1f}, least {least.objective:.1f}")

figure, ax = plt.subplots(figsize=(5.5, 3.6), layout="constrained")
ax.semilogx(sizes, ratios, "o-", label="gradient descent")
ax.axhline(1, color="grey", linestyle="dotted", label="proved minimum")
ax.set(xlabel="size of the initial weights", ylabel="norm / least norm with the same values")
ax.legend()
figure.savefig("gradient_descent.png")
