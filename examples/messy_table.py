"""From a data frame with text, dates and missing values to a shipped file, as in the tutorial.

The cars are those of E. Ramos and D. Donoho (1983), as the package vega_datasets ships them.
"""

import rkbs
from rkbs.estimators import RKBSRegressor
from sklearn.model_selection import train_test_split
from vega_datasets import local_data

cars = local_data.cars().dropna(subset="Miles_per_Gallon")
cars["Make"] = cars.pop("Name").str.split().str[0]
y = cars.pop("Miles_per_Gallon")
X, X_test, y, y_test = train_test_split(cars, y, random_state=0)

model = RKBSRegressor().fit(X, y)
low, high = model.predict_interval(X_test, coverage=0.9).T
print(f"R^2 {model.score(X_test, y_test):.2f}, covered {y_test.between(low, high).mean():.0%}")
print(dict(zip(X.columns, model.feature_importances_.round(2).tolist(), strict=True)))
rkbs.plot.effects(model, X)[0].figure.savefig("messy_table.png", dpi=120)

model.function_.save("cars.npz")
f = rkbs.load("cars.npz")
car = dict(X_test.iloc[0]) | {"Make": "tesla", "Horsepower": None}
print(f"{f}: {f(car):.1f} miles to the gallon, within {f.interval(car).round(1)}")
