"""Minimising a dear simulator in few runs: the tutorial's second part.

The simulator is the one of Forrester, Sobester and Keane (2008), whose least value is -6.0207.
"""

import matplotlib.pyplot as plt
import numpy as np
from rkbs.estimators import RKBSRegressor


def simulate(X):
    return (6 * X[:, 0] - 2) ** 2 * np.sin(12 * X[:, 0] - 4)


grid = np.linspace(0, 1, 1001)[:, None]
X = np.array([[0.0], [0.13], [0.27], [0.41], [0.52], [0.63], [0.92], [1.0]])
y, model = simulate(X), RKBSRegressor(warm_start=True)
figure, axes = plt.subplots(2, 3, figsize=(12, 6), sharex=True, sharey=True, layout="constrained")
for ax in axes.flat:
    mean, std = model.fit(X, y).predict(grid, return_std=True)
    new = grid[[np.argmin(mean - 2 * std)]]  # low, or too little known to rule out

    ax.fill_between(grid[:, 0], *model.predict_interval(grid).T, alpha=0.3, label="90% interval")
    ax.plot(grid, mean, label="prediction")
    ax.plot(grid, simulate(grid), "k:", label="simulator")
    ax.plot(X, y, "ko", label="runs")
    ax.axvline(new[0, 0], color="C3", label="next run")
    ax.set(title=f"{len(X)} runs, least {y.min():.4f}", ylim=(-15, 20))
    X, y = np.vstack([X, new]), np.append(y, simulate(new))

print(f"least {y.min():.4f} at x = {X[y.argmin(), 0]:.3f}, after {len(X)} runs")
axes[0, 0].legend()
figure.savefig("surrogate.png", dpi=120)
