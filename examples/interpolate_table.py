"""The minimum-norm network that interpolates a real table: the diabetes data of Efron et al."""

import numpy as np
import rkbs
from sklearn.datasets import load_diabetes

X, y = load_diabetes(return_X_y=True, scaled=False)
X, y = X[:150], y[:150]
X, y = (X - X.mean(axis=0)) / X.std(axis=0), (y - y.mean()) / y.std()

solution = rkbs.interpolate(rkbs.Space(inputs=10, widths=(1,), activation="relu"), X, y)
print(solution)
print(f"Largest residual: {np.abs(solution.function(X) - y).max():.1e}")
