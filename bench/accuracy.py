"""The estimators' defaults against tuned peers, over five random splits of each table.

Every fit runs on one thread, and as many run at once as there are cores.
"""

import time
import warnings
from statistics import geometric_mean
from typing import Any

import numpy as np
from joblib import Parallel, delayed, parallel_config
from measure import Setup, markdown
from problems import Array, table
from rkbs.estimators import RKBSClassifier, RKBSRegressor
from sklearn import datasets
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import (
    ExtraTreesRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern, WhiteKernel
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.multioutput import MultiOutputRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

TABLES = ("yacht", "energy", "concrete", "airfoil", "wine_red")
LABELLED = ("breast_cancer", "wine", "digits")


def regressors(inputs: int) -> dict[str, Any]:
    mlp = MLPRegressor(hidden_layer_sizes=(64, 64), solver="lbfgs", max_iter=500, random_state=0)
    grid = {"alpha": np.logspace(-6, 0, 7), "gamma": np.logspace(-2, 0, 5)}
    search: dict[str, Any] = {"scoring": "neg_mean_squared_error"}
    peers = {
        "MLP, CV": GridSearchCV(mlp, {"alpha": [0.01, 0.1, 1, 10]}, **search),
        "GP": GaussianProcessRegressor(1.0 * Matern(np.ones(inputs), nu=2.5) + WhiteKernel(0.1)),
        "kernel ridge, CV": GridSearchCV(KernelRidge(kernel="rbf"), grid, **search),
        "boosting": MultiOutputRegressor(
            HistGradientBoostingRegressor(max_iter=300, random_state=0)
        ),
        "extra trees": ExtraTreesRegressor(random_state=0),
    }
    return {"rkbs": RKBSRegressor()} | {
        name: TransformedTargetRegressor(
            make_pipeline(StandardScaler(), peer), transformer=StandardScaler()
        )
        for name, peer in peers.items()
    }


def classifiers() -> dict[str, Any]:
    mlp = MLPClassifier(hidden_layer_sizes=(64, 64), solver="lbfgs", max_iter=500, random_state=0)
    svc = GridSearchCV(SVC(), {"C": [0.1, 1, 10, 100]})
    peers = {
        "MLP, CV": GridSearchCV(mlp, {"alpha": [0.01, 0.1, 1, 10]}, scoring="neg_log_loss"),
        "SVC, CV": CalibratedClassifierCV(svc, ensemble=False),
        "logistic": LogisticRegression(max_iter=1000),
        "boosting": HistGradientBoostingClassifier(random_state=0),
    }
    return {"rkbs": RKBSClassifier()} | {
        name: make_pipeline(StandardScaler(), peer) for name, peer in peers.items()
    }


def scored(model: Any, X: Array, Y: Array, seed: int) -> tuple[float, float]:
    """Test RMSE, or log loss for labels, and the seconds of the fit."""
    labels = Y.ndim == 1
    X, X_test, Y, Y_test = train_test_split(
        X, Y, test_size=0.2, random_state=seed, stratify=Y if labels else None
    )
    began = time.monotonic()
    with warnings.catch_warnings(action="ignore"):
        model.fit(X, Y)
    spent = time.monotonic() - began
    if labels:
        return log_loss(Y_test, model.predict_proba(X_test)), spent
    return float(np.sqrt(np.mean((model.predict(X_test) - Y_test) ** 2))), spent


def compare(tables: dict[str, tuple[Array, Array, dict[str, Any]]], splits: int) -> str:
    with parallel_config(backend="loky", inner_max_num_threads=1):
        results = Parallel(-1, batch_size=1)(
            delayed(scored)(model, X, Y, seed)
            for X, Y, models in tables.values()
            for model in models.values()
            for seed in range(splits)
        )
    names = list(next(iter(tables.values()))[2])
    means = np.reshape(results, (len(tables), len(names), splits, 2)).mean(axis=2)
    rows = [
        (name, *(f"{error:.3g} ({spent:.1f})" for error, spent in row))
        for name, row in zip(tables, means, strict=True)
    ]
    relative = means[:, :, 0] / means[:, 1:, 0].min(axis=1, keepdims=True)
    totals = zip(map(geometric_mean, relative.T), means[:, :, 1].sum(axis=0), strict=True)
    rows.append(("over the best peer", *(f"{ratio:.2f} ({spent:.1f})" for ratio, spent in totals)))
    return markdown(["table", *names], rows)


def run(setup: Setup) -> str:
    tables = {name: table(setup.data, name) for name in (*TABLES, "kin8nm")}
    X, Y = tables.pop("kin8nm")
    quick = {
        name: model
        for name, model in regressors(8).items()
        if name not in ("GP", "kernel ridge, CV")
    }
    labelled = {name: getattr(datasets, f"load_{name}")(return_X_y=True) for name in LABELLED}
    return "\n".join(
        [
            compare({name: (X, Y, regressors(X.shape[1])) for name, (X, Y) in tables.items()}, 5),
            compare({"kin8nm": (X, Y, quick)}, 1),
            compare({name: (X, y, classifiers()) for name, (X, y) in labelled.items()}, 5),
        ]
    )
