"""The least norm that interpolates one data set, as the atoms grow deeper and wider."""

import matplotlib.pyplot as plt
import numpy as np
import rkbs

X = np.random.default_rng(0).standard_normal((25, 2))
y = np.exp(-np.sum(X**2, axis=1))
widths = (1, 2, 3, 4)

figure, axes = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
for ax, activation in zip(axes, ("relu", "tanh"), strict=True):
    for depth in (1, 2, 3):
        norms, f = [], None
        for width in widths:  # a narrower solution lies in the wider space, and starts its solve
            space = rkbs.Space(2, 1, (width,) * depth, activation, rkbs.Gaussian(scale=2))
            f = rkbs.interpolate(space, X, y, start=f, tol=0.03).function
            norms.append(f.total_variation)
        print(activation, depth, np.round(norms, 2))
        ax.plot(widths, norms, "o-", label=f"{depth} hidden")
    ax.set(title=activation, xlabel="width", ylabel="norm", xticks=widths)
    ax.legend()
figure.savefig("depth_and_width.png")
