"""scikit-learn estimators. They need the extra: pip install ".[estimators]"."""

from ._classifier import RKBSClassifier
from ._regressor import RKBSRegressor

__all__ = ["RKBSClassifier", "RKBSRegressor"]
