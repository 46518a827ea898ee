"""Fit a real table, save the model, and optimise over it. docs/tutorial.md walks through this."""

import numpy as np
import rkbs
from rkbs.estimators import RKBSRegressor
from scipy.optimize import minimize
from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split

table = load_diabetes(scaled=False)
X, X_test, y, y_test = train_test_split(table.data, table.target, random_state=0)
model = RKBSRegressor().fit(X, y)
print(f"R^2 on held-out rows: {model.score(X_test, y_test):.2f}")
rkbs.plot.path(model).figure.savefig("surrogate.png")

model.function_.save("diabetes.npz")
f = rkbs.load("diabetes.npz")

# Vary body mass index and blood pressure within their usual ranges, and hold the rest.
row, free = X_test[0], [2, 3]
low, high = np.quantile(X[:, free], [0.1, 0.9], axis=0)


def value_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
    x = row.copy()
    x[free] = values
    return float(f(x)), f.jacobian(x)[0, free]


best = minimize(value_and_gradient, row[free], jac=True, bounds=np.column_stack([low, high]))
print(f"Predicted {f(row):.0f} at {row[free]}, and {best.fun:.0f} at {best.x.round(1)}")
